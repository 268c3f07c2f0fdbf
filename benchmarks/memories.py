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
        env, seed = f"popgym-{name}Easy-v0", SEEDS[0]
        episodes = 4000 if name == "MineSweeper" else 960  # whose returns vary most
        result = ours(env, memory=memory, seed=seed, cpu_seconds=seconds, eval_episodes=episodes)[1]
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
    """`--memory auto` for 120 s on MATiger with both shared. The optimum is 28.778."""
    settings = {"memory": "auto", "share": "both", "cpu_seconds": 120, "eval_episodes": 200_000}
    results = [ours("matiger", seed=seed, **settings)[1] for seed in SEEDS[2:]]
    report("matiger", score=[x.mean_return for x in results], information=results[0].information)


def minigrid():
    """`--memory learned` on MiniGrid's Memory task, for 1M steps. Nothing was tuned on size 9."""
    for size, seed in ((7, SEEDS[0]), (7, SEEDS[1]), (9, SEEDS[0])):
        settings = {"memory": "learned", "total_timesteps": 1_000_000, "seed": seed}
        result = ours(f"MiniGrid-MemoryS{size}-v0", **settings)[1]
        report(
            f"minigrid, size {size}",
            score=result.mean_return,
            seconds=result.cpu_seconds,
            information=result.information,
        )


if __name__ == "__main__":
    main(__doc__, auto, others, recall, matiger, minigrid)
