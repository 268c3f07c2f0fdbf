"""Our default learner on standard benchmarks, beside tuned peers. Run it with `taskset -c 0`.

Set BENCHMARL_PYTHON to the interpreter of the venv that `peer_mappo.py` describes.
"""

import json
import os
import statistics
import subprocess
from pathlib import Path

import fsc_baselines
import fsc_wrappers as fsc
from common import SEEDS, ours, ratio, reaches, recent_return, report, seconds_to, speed
from fsc_baselines.report.paper.standard import BENCHMARKS
from peer_ippo import Peer
from side_by_side import main

TICTACTOE = "pettingzoo.classic.tictactoe.tictactoe:env"
PISTONBALL = "pettingzoo.butterfly.pistonball.pistonball:parallel_env"


def _race(figure, curves, episodes, env, seeds, **settings):
    """Our time to the median of the peer's last returns, beside the peer's whole budget."""
    finals = [recent_return(curve, episodes) for curve in curves]
    target, stops = statistics.median(finals), [curve[-1]["cpu_seconds"] for curve in curves]
    runs = [
        ours(env, reaches(target, episodes), seed=seed, eval_episodes=1, **settings)[0]
        for seed in seeds
    ]
    own = [seconds_to(curve, target, episodes) for curve in runs]
    report(
        figure,
        peer_return=finals,
        peer_first_there=[seconds_to(curve, target, episodes) for curve in curves],
        peer_speed=[*map(speed, curves)],
        our_return=[recent_return(curve, episodes) for curve in runs],
        our_seconds=own,
        our_speed=[*map(speed, runs)],
        sooner=ratio(stops, own),
    )


def _jaxmarl(name, seeds, windows):
    env = fsc.make_env(f"jaxmarl:{name}")
    peer = Peer(env)
    curves = [peer.train(seed, 20) for seed in seeds]
    for window in windows:
        _race(f"{name}, window {window}", curves, 2500, env, seeds, cpu_seconds=50, window=window)


def _vmas(name, seeds):
    command = [os.environ["BENCHMARL_PYTHON"], Path(__file__).with_name("peer_mappo.py"), name]
    printed = [subprocess.check_output([*command, str(seed), "60"]) for seed in seeds]
    peers = [json.loads(text.splitlines()[-1]) for text in printed]
    kwargs = peers[0]["env_kwargs"]
    task = {"horizon": kwargs.pop("max_steps"), "env_kwargs": kwargs}
    _race(name, [x["curve"] for x in peers], 384, f"vmas:{name}", seeds, cpu_seconds=40, **task)


def _foraging(name, seeds):
    """The two agents' returns add up to the team's."""
    runs = [ours(name, seed=seed, cpu_seconds=120, eval_episodes=400)[1] for seed in seeds]
    report(name, team_return=[2 * x.mean_return for x in runs], steps=[x.steps for x in runs])


def spread():
    """JaxMARL's simple_spread: the return that compiled IPPO has after 20 s."""
    _jaxmarl("MPE_simple_spread_v3", SEEDS, windows=(2, 0))


def vmas():
    """VMAS: the return that BenchMARL's MAPPO has after 60 s."""
    for name in ("navigation", "balance"):
        _vmas(name, SEEDS)


def foraging():
    """lbforaging's cooperative task with sight 2, after 120 s."""
    _foraging(BENCHMARKS["foraging"].env, SEEDS)


def warehouse():
    """RWARE tiny-2ag on Jumanji, after 10M steps."""
    env = fsc.make_env(BENCHMARKS["warehouse"].env)
    runs = [ours(env, seed=seed, total_timesteps=10**7)[1] for seed in SEEDS[:3]]
    report("warehouse", score=[x.mean_return for x in runs], seconds=[x.cpu_seconds for x in runs])


def tictactoe():
    """Self-play for 60 s, and then 2,000 games against a random player."""

    def match(result):
        return fsc_baselines.evaluate(result.out, opponent="random", episodes=2000)

    matches = [ours(TICTACTOE, then=match, seed=seed, cpu_seconds=60)[1] for seed in SEEDS]
    report("tictactoe", lost=[x.loss_rate for x in matches], won=[x.win_rate for x in matches])


def pistonball():
    """Pistonball from images: the first and the last returns of 120 s of training."""
    runs = [ours(PISTONBALL, seed=seed, cpu_seconds=120, eval_episodes=1)[0] for seed in SEEDS]
    report(
        "pistonball",
        first=[recent_return(curve[::-1], 10) for curve in runs],
        last=[recent_return(curve, 10) for curve in runs],
        steps=[curve[-1]["steps"] for curve in runs],
    )


def unseen():
    """Tasks of the same families on which no default was tuned."""
    _jaxmarl("MPE_simple_reference_v3", SEEDS[:3], windows=(2,))
    _vmas("sampling", SEEDS[:3])
    _foraging("Foraging-8x8-2p-2f-coop-v3", SEEDS[:1])


if __name__ == "__main__":
    main(__doc__, spread, vmas, foraging, warehouse, tictactoe, pistonball, unseen)
