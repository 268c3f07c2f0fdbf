"""Times the sampled learners beside their peers, on one thread. Prints a JSON line for each figure.

    python benchmarks/training.py [SECTION ...]

Every figure is over the five seeds of `common.SEEDS`, unless it lists fewer values.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial

import torch
from mpe2 import simple_spread_v4
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3.common.evaluation import evaluate_policy
from threadpoolctl import threadpool_limits

import common
import fsc_baselines
import fsc_wrappers as fsc
import peer
from common import SEEDS, ours, ratio, reaches, report, seconds_to, speed
from side_by_side import main

FSC = [sys.executable, "-m", "fsc_baselines.cli"]
EPISODES = 1000  # behind a claim that a MATiger return is reached
SPREAD = "mpe2.simple_spread_v4:parallel_env"
SPREAD_TUNING = peer.Tuning(
    copies=16,
    normalise=True,
    trpo={
        "n_steps": 50,
        "batch_size": 400,
        "target_kl": 0.02,
        "gamma": 0.9,
        "n_critic_updates": 5,
        "policy_kwargs": {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU},
    },
)


def on_posggym(game, result):
    env_id, settings = peer.GAMES[game]
    kwargs = {name: x for name, x in settings.items() if name != "max_episode_steps"}
    reward = "individual" if game == "mabc" else "sum"
    return fsc_baselines.evaluate(
        result.out, env=f"posggym:{env_id}", env_kwargs=kwargs, reward=reward, episodes=20_000
    )


def games():
    """Throughput with learning, and the final policy's score on the real posggym."""
    for game, seconds in (("matiger", 20), ("mabc", 5), ("lbf", 10)):
        theirs, own, scores = [], [], []
        for seed in SEEDS:
            theirs.append(speed(peer.train(game, seed, 3)))
            curve, score = ours(
                game, then=partial(on_posggym, game), seed=seed, cpu_seconds=seconds
            )
            own.append(speed(curve))
            scores.append(score)
        report(f"{game}: steps per CPU second", ours=own, peer=theirs, ratio=ratio(own, theirs))
        returns, lengths = [x.mean_return for x in scores], [x.length for x in scores]
        report(f"{game}: on posggym after {seconds} s", returns=returns, lengths=lengths)
    score = partial(on_posggym, "matiger")
    reactive = [ours("matiger", then=score, window=0, seed=s, cpu_seconds=2)[1] for s in SEEDS]
    report("matiger, reactive: on posggym after 2 s", returns=[x.mean_return for x in reactive])


def memory():
    """The peak resident memory of a default run, which grows with the batch up to a cap."""
    for game in ("matiger", "mabc", "lbf"):
        with tempfile.TemporaryDirectory() as out:
            # Linux's own figure: getrusage would start from this large process's peak.
            program = (
                f"import fsc_baselines; fsc_baselines.train({game!r}, out={out!r});"
                "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
            )
            kilobytes = int(subprocess.check_output([sys.executable, "-c", program]))
        report(f"{game}: peak MB in 20 s", ours=kilobytes // 1024)


def sooner():
    """CPU seconds to a MATiger return of 20, with default settings."""
    is_enough = reaches(20, EPISODES)
    theirs, own = [], []
    for seed in SEEDS:
        theirs.append(seconds_to(peer.train("matiger", seed, 40, is_enough), 20, EPISODES))
        own.append(seconds_to(ours("matiger", is_enough, seed=seed)[0], 20, EPISODES))
    report("matiger: seconds to 20", ours=own, peer=theirs, ratio=ratio(theirs, own))


def tianshou():
    """The other peer, on the same job, for up to 25 s."""
    import peer_tianshou

    for algo in ("trpo", "npg"):
        curves = [peer_tianshou.train(algo, seed, 25, reaches(20, EPISODES)) for seed in SEEDS[:3]]
        report(
            f"matiger: Tianshou's {algo}",
            steps_per_cpu_second=[speed(curve) for curve in curves],
            seconds_to_20=[seconds_to(curve, 20, EPISODES) for curve in curves],
            last_return=[common.recent_return(curve, EPISODES) for curve in curves],
        )


def long():
    """What a minute buys, and what plain NPG reaches."""
    for algo, seconds in (("trpo", 60), ("npg", 5)):
        settings = {"algo": algo, "cpu_seconds": seconds, "eval_episodes": 200_000}
        runs = [ours("matiger", seed=seed, **settings) for seed in SEEDS]
        returns, speeds = [x.mean_return for _, x in runs], [speed(curve) for curve, _ in runs]
        report(f"matiger, {algo}: after {seconds} s", returns=returns, steps_per_cpu_second=speeds)


def real_tiger():
    """Training on posggym's own MATiger."""
    theirs, own, returns = [], [], []
    settings = {"horizon": 10, "reward": "sum", "cpu_seconds": 12, "eval_episodes": 20_000}
    for seed in SEEDS:
        theirs.append(speed(peer.train("matiger", seed, 3)))
        curve, result = ours("posggym:MultiAgentTiger-v0", seed=seed, **settings)
        own.append(speed(curve))
        returns.append(result.mean_return)
    report("posggym MATiger", ours=own, peer=theirs, ratio=ratio(own, theirs), after_12_s=returns)


def outside():
    """Other people's environments, beside the uniform policy. One seed."""
    cart = "popgym:popgym-PositionOnlyCartPoleEasy-v0"
    for env, seconds, settings in (
        (SPREAD, 20, {"share": "observations"}),
        (SPREAD, 20, {"share": "observations", "env_kwargs": {"continuous_actions": True}}),
        ("mpe2.simple_speaker_listener_v4:parallel_env", 10, {"share": "observations"}),
        ("posggym:PredatorPrey-v0", 10, {"reward": "sum"}),
        (cart, 5, {}),
        (cart, 5, {"window": 0}),
    ):
        settings |= {"seed": SEEDS[0], "eval_episodes": 400}
        with tempfile.TemporaryDirectory() as out:
            # An update of this size leaves the policy as it began.
            untrained = fsc_baselines.train(
                env, out=out, total_timesteps=1, target_kl=1e-12, **settings
            )
        _, result = ours(env, cpu_seconds=seconds, **settings)
        report(
            f"{env} {settings}: after {seconds} s",
            untrained=untrained.mean_return,
            trained=result.mean_return,
            standard_error=result.return_se,
        )


class Tallied(BaseParallelWrapper):
    """Scales rewards for the peer's critic, and tells `Recorder` each episode's return."""

    def __init__(self, env, scale):
        super().__init__(env)
        self._scale, self.metadata = scale, env.metadata

    def reset(self, seed=None, options=None):
        self._return, self._steps = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._return += sum(rewards.values()) / len(rewards)
        self._steps += 1
        if not self.env.agents:
            # SuperSuit never reports a time limit, and SB3 learns better when it is told.
            infos = {agent: {"TimeLimit.truncated": cut} for agent, cut in truncations.items()}
            infos[self.possible_agents[0]]["episode_over"] = self._return, self._steps
        rewards = {agent: reward * self._scale for agent, reward in rewards.items()}
        return observations, rewards, terminations, truncations, infos


def spread_peer(seed, seconds, tuning=SPREAD_TUNING):
    return peer.learn(
        Tallied(simple_spread_v4.parallel_env(), tuning.reward_scale), tuning, seed, seconds
    )


def spread():
    """The time to the return that the peer has after 40 s. Neither side has memory."""
    curves = [spread_peer(seed, 40) for seed in SEEDS]
    ends = [common.recent_return(curve, 500) for curve in curves]
    target = sorted(ends)[len(ends) // 2]
    theirs = [seconds_to(curve, target, 500) for curve in curves]
    settings = {"window": 0, "cpu_seconds": 40, "eval_episodes": 1}
    own = [ours(SPREAD, reaches(target, 500), seed=seed, **settings)[0] for seed in SEEDS]
    own = [seconds_to(curve, target, 500) for curve in own]
    report("simple_spread: seconds", to=target, ours=own, peer=theirs, ratio=ratio(theirs, own))


def large():
    """Throughput on large inputs, and the cost of a step as agents are added."""
    big = {"size": 10, "num_agents": 4, "max_food": 8, "sight": 2}
    short = {"cpu_seconds": 3, "eval_episodes": 1}
    theirs = [speed(peer.train("lbf-large", seed, 4)) for seed in SEEDS[:3]]
    own = [speed(ours("lbf", env_kwargs=big, seed=seed, **short)[0]) for seed in SEEDS[:3]]
    report(
        "lbf 10x10, 4 agents: steps per CPU second", ours=own, peer=theirs, ratio=ratio(own, theirs)
    )
    for options in ({"pool": "mean"}, {"share": "none"}, {}):
        for agents in (2, 20, 200):
            game = {"env_kwargs": {"num_agents": agents}, "horizon": 20}
            curve, result = ours("congestion", seed=SEEDS[0], **game, **options, cpu_seconds=3)
            figures = {"microseconds_per_step": 1e6 / speed(curve), "first": curve[1].get("return")}
            report(f"congestion, {agents} agents, {options}", **figures, last=result.mean_return)
        # No other library has this game, so the peer gets our wrapped copy of it.
        env = Tallied(fsc.make("congestion", num_agents=200, horizon=20, **options), 1.0)
        tuning = peer.Tuning(1, trpo={"n_steps": 20, "batch_size": 4000})
        theirs = speed(peer.learn(env, tuning, SEEDS[0], 4))
        report(
            f"congestion, 200 agents, {options}",
            ours=speed(curve),
            peer=theirs,
            ratio=speed(curve) / theirs,
        )


def evaluation():
    """Scoring 20,000 episodes of MATiger, beside SB3's evaluate_policy on the peer's stack."""
    venv = peer.environment_stack("matiger", 32)
    model = peer.TRPO("MlpPolicy", venv, device="cpu", policy_kwargs={"net_arch": [32, 32]})
    began = time.process_time()
    evaluate_policy(model, venv, 2 * 20_000, deterministic=False, warn=False)
    theirs = time.process_time() - began

    def timed(result):
        times = []
        for env in ("matiger", "posggym:MultiAgentTiger-v0"):
            began = time.process_time()
            fsc_baselines.evaluate(result.out, env=env, episodes=20_000, exact=False)
            times.append(time.process_time() - began)
        return times

    bundled, real = ours("matiger", then=timed, total_timesteps=100_000)[1]
    report("evaluation: seconds", bundled=bundled, posggym=real, peer=theirs)


def wall_seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def start_up():
    """Wall time of whole commands."""
    for arguments in (["--help"], ["train", "--help"]):
        report(
            f"fsc {' '.join(arguments)}", seconds=[wall_seconds(*FSC, *arguments) for _ in SEEDS]
        )


def cores():
    """Wall time of a sweep of 8 runs. Needs two idle cores."""
    times = []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            flags = [
                "--seeds=8",
                "--total-timesteps=5000000",
                f"--workers={workers}",
                f"--out={out}",
            ]
            times.append(wall_seconds(*FSC, "sweep", *flags))
    report("sweep: seconds", one_core=times[0], two_cores=times[1], ratio=times[0] / times[1])


if __name__ == "__main__":
    sections = (games, memory, sooner, tianshou, long, real_tiger, outside, spread, large)
    with threadpool_limits(1):
        main(__doc__, *sections, evaluation, start_up, cores)
