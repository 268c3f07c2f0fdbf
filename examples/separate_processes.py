"""Each agent is a process of its own, and talks to the others over pipes.

The parent is only the world: it hands out observations and takes in actions. The agents play the
same episodes as the policy does in the wrapped environment, and never import torch.

    python examples/separate_processes.py
"""

import itertools
import json
import multiprocessing
import sys
import tempfile

import fsc_baselines
import fsc_wrappers as fsc

EPISODES = 20


def agent_process(run, agent, world, others):
    """`world` sends an observation and whether an episode begins. `others` are pipes by agent."""
    robot = fsc_baselines.load(run).controller(agent)
    inbox = {}
    for observation, is_first in iter(world.recv, None):
        if is_first:
            robot.reset()
            inbox = {}
        action, message = robot.step(observation, inbox, greedy=True)
        for pipe in others.values():
            pipe.send_bytes(json.dumps(message).encode())
        inbox = {sender: json.loads(pipe.recv_bytes()) for sender, pipe in others.items()}
        world.send(action)
    assert "torch" not in sys.modules


def play(env, act):
    """The actions and rewards of each step of some seeded episodes."""
    steps = []
    for seed in range(EPISODES):
        observations, is_first = env.reset(seed=seed)[0], True
        while env.agents:
            actions = act(observations, is_first)
            observations, rewards, *_ = env.step(actions)
            steps.append((actions, rewards))
            is_first = False
    return steps


def main(run):
    env, context = fsc.make_game("matiger"), multiprocessing.get_context("spawn")
    links = {agent: {} for agent in env.possible_agents}
    for first, second in itertools.combinations(links, 2):
        links[first][second], links[second][first] = context.Pipe()
    pipes, processes = {}, []
    for agent, others in links.items():
        pipes[agent], end = context.Pipe()
        processes.append(context.Process(target=agent_process, args=(run, agent, end, others)))
        processes[-1].start()
        end.close()  # so that an agent's failure ends the parent's wait

    def ask_agents(observations, is_first):
        for agent, pipe in pipes.items():
            pipe.send((observations[agent], is_first))
        return {agent: pipe.recv() for agent, pipe in pipes.items()}

    apart = play(env, ask_agents)
    for pipe, process in zip(pipes.values(), processes):
        pipe.send(None)
        process.join()
        assert process.exitcode == 0

    policy = fsc_baselines.load(run)
    together = play(policy.wrap(env), lambda seen, _: policy.act(seen, greedy=True))
    assert apart == together
    mean = sum(rewards["0"] for _, rewards in apart) / EPISODES
    print(f"{len(apart)} steps, the same as with policy.wrap; return {mean:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(fsc_baselines.train("matiger", total_timesteps=500_000, out=folder).out)
