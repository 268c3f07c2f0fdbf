"""The kinds of memory side by side, with default settings. Run it with `taskset -c 0`."""

from functools import partial

from common import SEEDS, ours, report
from recall import Recall
from side_by_side import main

# The best model and the GRU of Morad et al. 2023, table 3: PPO's best epoch within 15M steps.
PUBLISHED = {
    "Autoencode": (-0.283, -0.283),
    "Battleship": (-0.226, -0.320),
    "Concentration": (0.253, -0.039),
    "CountRecall": (0.509, 0.177),
    "HigherLower": (0.529, 0.529),
    "MineSweeper": (0.693, 0.693),
    "MultiarmedBandit": (0.631, 0.619),
    "NoisyPositionOnlyCartPole": (0.995, 0.995),
    "NoisyPositionOnlyPendulum": (0.894, 0.894),
    "PositionOnlyCartPole": (1.0, 1.0),
    "PositionOnlyPendulum": (0.913, 0.913),
    "RepeatFirst": (1.0, 1.0),
    "RepeatPrevious": (1.0, 1.0),
}
PROBLEMS = range(100, 120)  # the method was tuned on others


def _popgym(memory, seconds):
    for name, (best, gru) in PUBLISHED.items():
        env = f"popgym-{name}Easy-v0"
        result = ours(env, memory=memory, seed=SEEDS[0], cpu_seconds=seconds, eval_episodes=320)[1]
        report(
            f"{name}, {memory}",
            score=result.mean_return,
            error=result.return_se,
            best=best,
            gru=gru,
            steps=result.steps,
            information=result.information,
        )


def auto():
    """`--memory auto` for 120 s on each of POPGym's Easy tasks."""
    _popgym("auto", 120)


def others():
    """Window 2, `--memory learned` and `--memory gru`, for 30 s on each of them."""
    for memory in ("window", "learned", "gru"):
        _popgym(memory, 30)


def recall():
    """`--memory learned` for 15 s on random problems. 0 is chance, and 1 the optimum."""
    shares = []
    for number in PROBLEMS:
        env = partial(Recall, number)
        result = ours(env, memory="learned", seed=number, cpu_seconds=15, eval_episodes=400)[1]
        shares.append(float(env().share(result.mean_return)))
    report("recall", shares=shares, solved=sum(x >= 0.9 for x in shares))


def matiger():
    """MATiger with both shared, for 60 s. The optimum is 28.778."""
    settings = {"share": "both", "cpu_seconds": 60, "eval_episodes": 200_000, "seed": SEEDS[0]}
    for memory, clock in (("auto", None), ("learned", None), ("learned", 10), ("gru", 10)):
        result = ours("matiger", memory=memory, clock=clock, **settings)[1]
        report(f"matiger, {memory}", score=result.mean_return, information=result.information)


def minigrid():
    """MiniGrid's Memory task of size 7, for 2M steps."""
    settings = {"memory": "auto", "total_timesteps": 2_000_000, "seed": SEEDS[0]}
    result = ours("MiniGrid-MemoryS7-v0", **settings)[1]
    report("minigrid", score=result.mean_return, information=result.information)


if __name__ == "__main__":
    main(__doc__, auto, others, recall, matiger, minigrid)
