"""One agent alone, in Python and in ONNX, acts as it does in the wrapped environment."""

import json
import subprocess
import sys
from collections import deque

import numpy as np
import pytest
import torch
from gymnasium import spaces

import fsc_wrappers as fsc
from fsc_baselines import Policy, load, solve, train
from fsc_baselines.networks.design import Design
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.policies.policy import without_torch
from fsc_baselines.runs.policy_file import save_policy
from support.optional import optional
from support.walkers import Walkers

SPREAD = "mpe2.simple_spread_v4:parallel_env"
NEAR = fsc.Radius(1.0, "world.agents.state.p_pos")
PARITY = fsc.Automaton(np.indices((2, 2)).sum(axis=0) % 2, hears_self=True)
CASES = {
    "windows": ("matiger", {}, {}),
    "signals": ("dectiger", {"horizon": 8}, {"signals": 3, "share": "both", "clock": 3}),
    "automata": (
        "mabc",
        {},
        {"local": fsc.Automaton([[0, 1], [1, 0]]), "shared": PARITY, "delay": 2},
    ),
    "rewards": ("matiger", {}, {"share": "none", "remember_rewards": True}),
    "line": ("congestion", {"num_agents": 3}, {"neighbours": {"0": ["1"], "1": ["0", "2"]}}),
    "nearest": (SPREAD, {"N": 4}, {"neighbours": NEAR, "max_neighbours": 2}),
    "range": (SPREAD, {"continuous_actions": True}, {"neighbours": NEAR, "pool": "mean"}),
    "kinds": ("mpe2.simple_adversary_v3:parallel_env", {}, {"share": "both"}),
    "summaries": ("matiger", {}, {"local": [fsc.Counts(), fsc.OutcomeCounts(), fsc.Outcomes()]}),
}


def random_policy(memory):
    """Networks whose every weight is random, so that each input sways the action."""
    actors, rng = {}, np.random.default_rng(0)
    for agent in memory.agents:
        actors[agent] = actor = NeuralActor(memory.of(agent), Design((16, 8)), rng=rng)
        for weights in actor.network.parameters():
            weights.data += torch.tensor(rng.normal(0, 0.4, weights.shape)).float()
    return Policy(memory, actors)


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    source, kwargs, options = CASES[request.param]
    save_policy(random_policy(fsc.make(source, **kwargs, **options).memory), tmp_path / "policy")
    return load(tmp_path / "policy"), lambda: fsc.make_env(source, **kwargs)


def wrapped_episode(policy, make, seed):
    env, steps = policy.wrap(make()), []
    observations = env.reset(seed=seed)[0]
    while env.agents and len(steps) < 12:
        actions = policy.act(observations, greedy=True)
        steps.append(env.memory.spaces.bare_actions(actions))
        observations = env.step(actions)[0]
    return steps


def episode_apart(policy, make, seed, robots):
    """The test is the radio: it delays messages, and passes on those that were sent in range."""
    env, steps, agents = make(), [], policy.memory.agents
    observations, rewards = env.reset(seed=seed)[0], dict.fromkeys(agents)
    on_air = deque([{agent: {} for agent in agents}] * policy.options["delay"])
    for robot in robots.values():
        robot.reset()
    while env.agents and len(steps) < 12:
        inboxes, heard = on_air.popleft(), dict.fromkeys(agents, agents)
        if policy.options["neighbours"] == NEAR:
            lists = NEAR.nearest(NEAR.locate(env, agents))
            heard = {x: [agents[at] for at in row if at >= 0] for x, row in zip(agents, lists)}
        each = {
            x: robot.step(observations[x], inboxes[x], greedy=True, reward=rewards[x])
            for x, robot in robots.items()
        }
        sent = json.loads(json.dumps({x: message for x, (_, message) in each.items()}))
        on_air.append({x: {sender: sent[sender] for sender in heard[x]} for x in agents})
        steps.append({x: action for x, (action, _) in each.items()})
        observations, rewards, *_ = env.step(steps[-1])
    return steps


def test_controllers_play_the_episodes_of_the_wrapped_policy(case):
    policy, make = case
    robots = {agent: policy.controller(agent) for agent in policy.memory.agents}
    wanted = [wrapped_episode(policy, make, seed) for seed in range(3)]
    np.testing.assert_equal([episode_apart(policy, make, x, robots) for x in range(3)], wanted)
    assert len({str(actions) for steps in wanted for actions in steps}) > 1


@pytest.mark.parametrize("name", CASES)
def test_an_mlp_acts_without_torch_as_it_does_with_it(name):
    source, kwargs, options = CASES[name]
    env = fsc.make_batched(source, 16, **kwargs, **options)
    policy = random_policy(env.memory)
    actors = {x: without_torch(own, env.memory.of(x)) for x, own in policy.actors.items()}
    plain, _ = Policy(env.memory, actors, seed=0), policy.seed(0)
    env.reset(0)
    for _ in range(4):
        actions, found = (x.act_batch(env.state, env.action_masks()) for x in (policy, plain))
        for ours, theirs in zip(sum(found, ()), sum(actions, ())):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
        env.step(actions)


class Exported:
    """Runs a model as docs/deploying.md describes it, with a controller's interface."""

    def __init__(self, controller, path):
        controller.export(path)
        self.session = optional("onnxruntime").InferenceSession(path)
        self.own, self.agents = controller.memory.spaces, controller.joint.agents
        self.position = controller.position

    def reset(self):
        self.inputs = {
            x.name: np.zeros(x.shape, {"float": "f4", "double": "f8", "int64": "i8"}[x.type[7:-1]])
            for x in self.session.get_inputs()
        }

    def step(self, observation, inbox, greedy, reward):
        inputs = self.inputs
        inputs["observation"][:] = np.hstack(self.own.read([observation], [None]))
        if "reward" in inputs:
            inputs["reward"][:] = reward or 0
        if "inbox" in inputs:
            inputs["senders"][:] = -1
            for place, (sender, message) in enumerate(inbox.items()):
                inputs["senders"][place] = row = self.agents.index(sender)
                inputs["inbox"][row, : len(message)] = message
        action, inputs["state"], *message = self.session.run(None, inputs)
        action = action if self.own.action.numeric else int(action[0])
        return action, message[0].tolist() if message else None


def check_exported(policy, make, folder):
    agents, robots = policy.memory.agents, {}
    for agent in agents:
        robots[agent] = Exported(policy.controller(agent), folder / f"{agent}.onnx")
    for seed in range(2):
        pairs = zip(
            episode_apart(policy, make, seed, robots),
            wrapped_episode(policy, make, seed),
            strict=True,
        )
        for found, wanted in pairs:
            for agent in agents:
                np.testing.assert_allclose(found[agent], wanted[agent], atol=1e-4)
    assert b"site-packages" not in (folder / f"{agents[0]}.onnx").read_bytes()


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(x, marks=[pytest.mark.slow] * (x not in ("signals", "automata", "range")))
        for x in CASES
    ],
    indirect=True,
)
def test_onnxruntime_plays_the_same_episodes(case, tmp_path):
    check_exported(*case, tmp_path)


def test_a_solved_controller_is_exported_and_samples_by_noise(tmp_path):
    solve("dectiger", horizon=4, share="none", stop_at=4.8, out=tmp_path)
    policy = load(tmp_path)
    check_exported(policy, lambda: fsc.make_game("dectiger", horizon=4), tmp_path)
    robot = Exported.__new__(Exported)
    robot.session = optional("onnxruntime").InferenceSession(tmp_path / "0.onnx")
    robot.reset()
    robot.inputs["noise"][:2] = -np.inf  # which masks those actions
    assert robot.session.run(None, robot.inputs)[0].tolist() == [2]


def test_functions_are_not_exported(tmp_path):
    share = fsc.Message(lambda seen, _: seen, spaces.Discrete(2))
    policy = random_policy(fsc.make("mabc", share=share).memory)
    with pytest.raises(ValueError, match="share is made of Python functions"):
        policy.controller("0").export(tmp_path / "x.onnx")


@pytest.mark.parametrize(
    ("inbox", "cause"),
    [
        ([{"observation": 1}], "must map senders"),
        ({"7": {"observation": 1}}, "inbox names the unknown agent '7'"),
        ({"1": 1}, r"from '1'.*keys \['observation'\]"),
        ({"1": {"observation": 1, "action": 0}}, "from '1'.*keys"),
        ({"1": {"observation": 5}}, "from '1'.*outside"),
        ({"1": {"observation": "x"}}, "from '1'.*not a number"),
    ],
)
def test_a_malformed_inbox_is_named_and_leaves_the_memory(inbox, cause):
    robot = random_policy(fsc.make("mabc").memory).controller("0")
    robot.step(0)
    before = robot._state, robot._action, robot._sent
    with pytest.raises((ValueError, TypeError), match=cause):
        robot.step(1, inbox)
    assert all(x is y for x, y in zip(before, (robot._state, robot._action, robot._sent)))


def test_a_controller_obeys_masks_and_asks_for_the_rewards_that_it_keeps():
    robot = random_policy(fsc.make("Taxi-v4", remember_rewards=True).memory).controller()
    assert robot.step(0, mask=[0, 0, 0, 1, 0, 0]) == (3, None)
    with pytest.raises(ValueError, match="reward="):
        robot.step(0)


def test_a_controller_runs_with_no_torch_and_without_the_neighbours_function(tmp_path):
    settings = {"neighbours": lambda _: {"0": ["1"]}, "max_neighbours": 1, "total_timesteps": 100}
    train(Walkers, out=tmp_path, eval_episodes=1, **settings)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'matplotlib']))\n"
        "import fsc_baselines\n"
        "robot = fsc_baselines.load(sys.argv[1]).controller('0')\n"
        "print(robot.step([1.0])[1], robot.step([2.0], {'3': {'observation': [5.0]}})[1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed == "{'observation': [1.0]} {'observation': [2.0]}\n"
    env = load(tmp_path).wrap(Walkers())
    env.reset()
    with pytest.raises(ValueError, match="pass neighbours="):
        env.step(dict.fromkeys(env.agents, 0))


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
@pytest.mark.parametrize("source", ["matiger", "Taxi-v4"])
def test_act_takes_batches(source, encoding):
    envs = fsc.make_vec(source, 5, encoding=encoding, window=1, signals=2)
    policy, (observations, infos) = random_policy(envs.memory), envs.reset(seed=0)
    for _ in range(3):
        actions = policy.act(observations, greedy=True, infos=infos)
        for row in range(5):
            one, mask = (
                fsc.spaces.map_arrays(lambda x: x[row], nest)  # noqa: B023
                for nest in (observations, {k: x for k, x in infos.items() if k == "action_mask"})
            )
            wanted = fsc.spaces.map_arrays(lambda x: x[row], actions)  # noqa: B023
            np.testing.assert_equal(policy.act(one, greedy=True, infos=mask), wanted)
        observations, *_, infos = envs.step(actions)


def test_a_convolutional_policy_says_that_it_needs_torch(tmp_path):
    optional("minigrid")
    with pytest.warns(UserWarning, match="does not read mission"):
        train("MiniGrid-Empty-5x5-v0", total_timesteps=1, num_envs=1, eval_episodes=1, out=tmp_path)
    script = "import sys, fsc_baselines as fb; sys.modules.update(torch=None); fb.load(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "has convolutions or a network of your own, so it needs torch" in done.stderr
