"""Learned memories: what they reach, and how soon beside sb3-contrib's RecurrentPPO.

    python benchmarks/learned_memory.py [SECTION ...]

The section `files` reads tiger.95.pomdp and cheese.95.pomdp from the folder in $FSC_PROBLEMS.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecNormalize
from threadpoolctl import threadpool_limits

import common
import fsc_baselines
import fsc_wrappers as fsc
import peer
from common import SEEDS, ours, ratio, reaches, report, seconds_to
from side_by_side import main

EPISODES = 1000  # behind a claim that a return is reached
POINT_BASED_VALUES = {"tiger.95": 19.37136, "cheese.95": 3.48621}
learned = partial(ours, memory="learned")

# The peer runs on our batched games, the fastest that there are. On MATiger its window of 1 holds
# what a learned memory reads at each step.
RECURRENT = {
    "tmaze": {"options": {"window": 0, "length": 10}, "n_steps": 11, "ent_coef": 0.1},
    "matiger": {
        "options": {"window": 1},
        "n_steps": 10,
        "ent_coef": 0.3,
        "gae_lambda": 0.3,
        "gamma": 0.9,
    },
}


class Recorder(peer.Recorder):
    def _on_step(self):
        infos = self.locals["infos"][:: self._agents]
        self._episodes += [(x["episode"]["r"], x["episode"]["l"]) for x in infos if "episode" in x]
        return self._goes_on


def recurrent_ppo(game, seed, seconds, is_enough=None, **changes):
    settings = {"copies": 128, "units": 32, "learning_rate": 5e-3, "n_epochs": 4}
    settings |= RECURRENT[game] | changes
    venv = fsc.make_sb3(game, num_envs=settings.pop("copies"), **settings.pop("options"))
    units = settings.pop("units")
    torch.set_num_threads(1)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(venv, norm_obs=False),
        batch_size=venv.num_envs * settings["n_steps"] // 2,
        policy_kwargs={"lstm_hidden_size": units, "net_arch": [units]},
        seed=seed,
        device="cpu",
        **settings,
    )
    recorder = Recorder(len(venv.possible_agents), seconds, is_enough)
    model.learn(10**12, callback=recorder)
    return recorder.curve


def long_cues():
    """The optimum is 1, and chance is 0.5. At most 8 states, and 5 CPU seconds."""
    for game in ("cue", "tmaze"):
        for length in (10, 20):
            run = partial(ours, game, env_kwargs={"length": length})
            automata = [run(memory="learned", seed=s, cpu_seconds=5)[1].mean_return for s in SEEDS]
            windows = [run(seed=s, cpu_seconds=2)[1].mean_return for s in SEEDS]
            report(f"{game}, length {length}", learned=automata, window_2=windows)


def matiger():
    """32 states and 40 CPU seconds, and the time to the return that the peer has by then."""
    settings = {"memory_states": 32, "cpu_seconds": 40, "eval_episodes": 400_000}
    runs = [learned("matiger", seed=seed, **settings) for seed in SEEDS]
    report("matiger: return", learned=[result.mean_return for _, result in runs])
    curves = [recurrent_ppo("matiger", seed, 40) for seed in SEEDS]
    ends = [common.recent_return(curve, EPISODES) for curve in curves]
    target = sorted(ends)[len(ends) // 2]
    theirs = [seconds_to(curve, target, EPISODES) for curve in curves]
    own = [seconds_to(curve, target, EPISODES) for curve, _ in runs]
    report("matiger: seconds", to=target, ours=own, peer=theirs, ratio=ratio(theirs, own))


def tmaze():
    """CPU seconds to 0.9, with 40 allowed."""
    is_enough, theirs, own = reaches(0.9, EPISODES), [], []
    for seed in SEEDS:
        theirs.append(seconds_to(recurrent_ppo("tmaze", seed, 40, is_enough), 0.9, EPISODES))
        curve, _ = learned("tmaze", is_enough, env_kwargs={"length": 10}, seed=seed, cpu_seconds=40)
        own.append(seconds_to(curve, 0.9, EPISODES))
    report("tmaze, length 10: seconds to 0.9", ours=own, peer=theirs, ratio=ratio(theirs, own))


def files():
    """Exact values after 10 CPU seconds of learning and 2 of polishing."""
    if "FSC_PROBLEMS" not in os.environ:
        print("files: left out, as FSC_PROBLEMS is not set", file=sys.stderr)
        return
    for name, best in POINT_BASED_VALUES.items():
        path = Path(os.environ["FSC_PROBLEMS"], f"{name}.pomdp")

        def polish(result, path=path):
            with tempfile.TemporaryDirectory() as out:
                polished = fsc_baselines.solve(path, start=result.out, cpu_seconds=2, out=out)
            return fsc_baselines.evaluate(result.out, gap_seconds=0).value, polished.value

        pairs = [learned(path, then=polish, seed=seed, cpu_seconds=10)[1] for seed in SEEDS]
        before, after = map(list, zip(*pairs))
        report(name, learned=before, polished=after, worst_share=min(after) / best)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(__doc__, long_cues, matiger, tmaze, files)
