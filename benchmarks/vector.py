"""`make_sb3` and `make_vec`, in microseconds for one joint step of one copy, resets included."""

import time
import tracemalloc
from functools import partial
from itertools import cycle

import gymnasium
import numpy as np
import supersuit
from mpe2 import simple_spread_v4

import fsc_wrappers as fsc
from peer import GAMES, TUNED, environment_stack, vectorise
from side_by_side import compare, main, microseconds, report

BURST = 50  # steps in one timed call: whole episodes of every game here


def player(env, actions):
    """Plays BURST steps, with `actions(rng)` drawn beforehand."""
    rng = np.random.default_rng(0)
    drawn = cycle([actions(rng) for _ in range(97)])
    env.reset()

    def play():
        for _ in range(BURST):
            env.step(next(drawn))

    return play


def rows_player(venv):
    return player(venv, lambda rng: rng.integers(venv.action_space.n, size=venv.num_envs))


def agents_player(envs):
    counts = {agent: envs.action_space(agent).n for agent in envs.possible_agents}
    return player(
        envs, lambda rng: {a: rng.integers(n, size=envs.num_envs) for a, n in counts.items()}
    )


def race(section, case, copies, rivals, **timing):
    times = {name: x / BURST / copies for name, x in microseconds(rivals, **timing).items()}
    speed_up = min(x for name, x in times.items() if name != "ours") / times["ours"]
    compare(section, f"{case}, {copies} copies", times, speed_up=speed_up)


def sb3_games():
    """make_sb3 on the bundled games, beside the peer's stack. Target: a speed-up of 20."""
    for game in ("matiger", "mabc", "lbf"):
        for copies in (16, TUNED[game].copies, 128):
            stacks = {
                "ours": fsc.make_sb3(game, copies),
                "supersuit": environment_stack(game, copies),
            }
            race("sb3_games", game, copies, {name: rows_player(x) for name, x in stacks.items()})


def spread_stack(copies):
    """SuperSuit's own stack of three frames, which is less than ours keeps."""
    return vectorise(supersuit.frame_stack_v1(simple_spread_v4.parallel_env(), 3), copies, 0)


def sb3_outside():
    """make_sb3 on real posggym and mpe2 environments. Target: a speed-up of 2."""
    for game in ("matiger", "mabc", "lbf"):
        name, settings = GAMES[game]
        ours = fsc.make_sb3(f"posggym:{name}", 16, reward="sum", **settings)
        stacks = {"ours": ours, "supersuit": environment_stack(game, 16)}
        race("sb3_outside", name, 16, {name: rows_player(x) for name, x in stacks.items()})
    stacks = {
        "ours": fsc.make_sb3(simple_spread_v4.parallel_env, 16, share="observations"),
        "supersuit": spread_stack(16),
    }
    race(
        "sb3_outside", "simple_spread_v4", 16, {name: rows_player(x) for name, x in stacks.items()}
    )


def workers():
    """Two workers beside none, by the wall clock, so it needs two idle cores."""
    for case, source in {
        "simple_spread_v4": simple_spread_v4.parallel_env,
        "LevelBasedForaging-v3": "posggym:LevelBasedForaging-v3",
    }.items():
        stacks = {
            "ours": fsc.make_sb3(source, 16, workers=2),
            "no workers": fsc.make_sb3(source, 16),
        }
        rivals = {name: rows_player(x) for name, x in stacks.items()}
        race("workers", case, 16, rivals, clock=time.perf_counter)
        stacks["ours"].close()


def gymnasium_source():
    """make_vec on CartPole, beside Gymnasium's vector of frame stacks."""
    for copies in (4, 64):
        stack = partial(gymnasium.wrappers.FrameStackObservation, stack_size=3)
        stacks = {
            "ours": fsc.make_vec("CartPole-v1", copies),
            "gymnasium": gymnasium.make_vec("CartPole-v1", copies, "sync", wrappers=[stack]),
        }
        actions = partial(np.random.Generator.integers, low=2, size=copies)
        race(
            "gymnasium_source",
            "CartPole-v1",
            copies,
            {n: player(x, actions) for n, x in stacks.items()},
        )


def scaling():
    """make_vec at ten times the copies, window or agents; the time for each should not grow."""
    cases = [
        ("matiger", n, {"encoding": x}) for x in ("flat", "dict", "index") for n in (100, 10_000)
    ]
    cases += [("matiger", 1000, {"window": n}) for n in (2, 20)]
    cases += [("lbf", n, {}) for n in (100, 1000)]
    pooled = {"pool": "mean", "agent_id": False, "horizon": 10}
    cases += [("congestion", 100, {"num_agents": n, **pooled}) for n in (20, 200)]
    for game, copies, settings in cases:
        tracemalloc.start()
        envs = fsc.make_vec(game, copies, **settings)
        envs.reset(seed=0)
        for _ in range(10):
            envs.step(dict.fromkeys(envs.possible_agents, np.zeros(copies, np.int64)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        spent = microseconds({"ours": agents_player(envs)})["ours"] / BURST / copies
        case = ", ".join([game, f"{copies} copies", *(f"{k} {x}" for k, x in settings.items())])
        report("scaling", case, ours_us=spent, peak_bytes_per_copy=peak // copies)


if __name__ == "__main__":
    main(__doc__, sb3_games, sb3_outside, workers, gymnasium_source, scaling)
