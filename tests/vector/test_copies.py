"""`make_vec` over games of agents, in this process and on workers."""

from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import aec_to_parallel
from pettingzoo.utils.wrappers import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

import fsc_wrappers as fsc
from support import small_envs
from support.drivers import ENCODINGS, Parallel
from support.naive import plain
from support.scripted import ScriptedParallel, Turns, constant_script
from support.vectors import Drifting, last_of

FIVE = spaces.Discrete(5)


def run(envs, seed, steps=12):
    results = [plain(envs.reset(seed=seed))]
    for t in range(steps):
        actions = np.arange(t, t + envs.num_envs) % 2
        results.append(plain(envs.step(dict.fromkeys(envs.possible_agents, actions))))
    return results


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_only_the_copy_that_ended_restarts(encoding):
    scripts = [
        constant_script("ab", FIVE, FIVE, range(n + 1), actions=[{"a": 1, "b": 2}] * n)
        for n in (2, 4)
    ]
    options = {"encoding": encoding, "delay": 2, "clock": 3, "share": "both"}
    alone = [plain(Parallel(script, **options).play()) for script in scripts]
    waiting = iter(scripts)
    envs = fsc.make_vec(lambda: ScriptedParallel(next(waiting)), 2, **options)
    envs.reset()
    for t in range(1, 9):
        seen, _, terminated, _, infos = envs.step({"a": [1, 1], "b": [2, 2]})
        assert infos["ended"].tolist() == terminated["a"].tolist() == [t % 2 == 0, t % 4 == 0]
        for row, length in enumerate((2, 4)):
            assert last_of(seen, row) == alone[row][t % length]
            if t % length == 0:
                assert last_of(infos["final_obs"], row) == alone[row][length]


@pytest.mark.parametrize("game", ["matiger", "lbf"])
def test_a_batched_games_windows_follow_its_own_copies(game):
    envs = fsc.make_vec(game, 5, window=1, horizon=4, reward="mean", encoding="dict")
    rng, last = np.random.default_rng(0), envs.reset(seed=0)[0]
    steps = np.zeros(5, int)
    for _ in range(60):
        actions = {agent: rng.integers(envs.action_space(agent).n, size=5) for agent in "01"}
        seen, _, terminated, truncated, infos = envs.step(actions)
        steps += 1
        assert truncated["0"].tolist() == (steps == 4).tolist()
        assert infos["ended"].tolist() == (terminated["0"] | truncated["0"]).tolist()
        reached = infos.get("final_obs", seen)["0"]
        assert reached["local/action"][:, 0].tolist() == actions["0"].tolist()
        assert reached["local/observation/1"][:, 0].tolist() == last["0"]["observation/1"].tolist()
        assert (
            reached["shared/1/observation/1"][:, 0].tolist() == last["1"]["observation/1"].tolist()
        )
        is_empty = seen["0"]["local/action"][:, 0] == envs.action_space("0").n
        assert is_empty.tolist() == infos["ended"].tolist()
        last, steps = seen, steps * ~infos["ended"]


@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("source", ["lbf", Drifting])
def test_copies_and_episodes_differ_but_two_runs_match(source, encoding):
    envs = fsc.make_vec(source, 6, horizon=3, encoding=encoding)
    starts = [envs.reset(seed=7)[0], envs.reset()[0], envs.reset(seed=8)[0]]
    rows = [tuple(str(last_of(start, row)) for row in range(6)) for start in starts]
    assert len(set(rows)) == 3
    assert all(len(set(copies)) > 3 for copies in rows)
    assert run(envs, 7) == run(fsc.make_vec(source, 6, horizon=3, encoding=encoding), 7)
    assert run(envs, 7) == run(envs, 7) != run(envs, 8)


@pytest.mark.parametrize("workers", [1, 2, 9])
def test_workers_change_nothing(workers):
    options = {"leaves": True, "reward": "mean", "share": "both"}
    envs = fsc.make_vec(Drifting, 5, workers=workers, **options)
    assert run(envs, 3) == run(fsc.make_vec(Drifting, 5, **options), 3)
    assert envs.render() == ["drifting"] * 5
    envs.close()


def test_after_a_restart_the_mask_is_the_new_episodes_and_the_final_info_the_old_ones():
    envs = fsc.make_vec(Drifting, 8)
    envs.reset(seed=0, options={"length": 2})
    actions = dict.fromkeys("ab", np.zeros(8, int))
    assert envs.step(actions)[4]["action_mask"]["a"].tolist() == [[0, 1]] * 8
    infos = envs.step(actions)[4]
    assert infos["action_mask"]["a"].tolist() == [[1, 0]] * 8
    assert [x["a"]["action_mask"].tolist() for x in infos["final_info"]] == [[0, 1]] * 8


def test_one_environment_is_no_two_copies():
    env = Drifting()
    with pytest.raises(ValueError, match="a new environment each time"):
        fsc.make_vec(lambda: env, 2)


def test_a_step_that_failed_midway_cannot_be_continued():
    envs = fsc.make_vec(Drifting, 2, fault="raise")
    envs.reset()
    with pytest.raises(ZeroDivisionError):
        envs.step({"a": [0, 1], "b": [0, 0]})
    with pytest.raises(RuntimeError, match="call reset"):
        envs.step({"a": [0, 0], "b": [0, 0]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_envs": 10**9}, "copies fit"),
        ({"workers": -1}, "workers must be at least 0"),
        ({"autoreset_mode": "NextStep"}, "restart in the same step"),
        ({"windw": 1}, "'windw' is neither a memory option"),
    ],
)
def test_faulty_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fsc.make_vec("matiger", **arguments)


def test_sb3_is_refused_a_turn_based_game():
    with pytest.raises(TypeError, match="turn-based"):
        fsc.make_sb3(Turns, 2, turns="aab")


def cycling(turns):
    env = Turns(turns)
    env.metadata["is_parallelizable"], env.render_mode = True, None
    return aec_to_parallel(OrderEnforcingWrapper(AssertOutOfBoundsWrapper(env)))


def test_a_cycle_of_turns_gives_what_pettingzoos_conversion_gives():
    one, envs = fsc.wrap(cycling("ababab")), fsc.make_vec(cycling, 1, turns="ababab")
    assert last_of(envs.reset()[0], 0) == plain(one.reset()[0])
    for _ in range(3):
        seen, *outcome, infos = envs.step({"a": [1], "b": [2]})
        ours = [last_of(x, 0) for x in (infos.get("final_obs", seen), *outcome)]
        assert ours == plain(one.step({"a": 1, "b": 2})[:4])
    envs = fsc.make_vec(cycling, 1, turns="aab")
    envs.reset()
    with pytest.raises(AssertionError, match="expected agent b got agent a"):
        envs.step({"a": [1], "b": [2]})


def test_one_copy_draws_fresh_and_fair_outcomes():
    env, counts, steps = fsc.make_game("matiger", horizon=None), Counter(), 20_000
    env.reset(seed=0)
    tiger = env.state()[0]
    right = [env.step({"0": 2, "1": 2})[0]["0"][0] == tiger for _ in range(steps)]
    assert np.mean(right) == pytest.approx(0.85, abs=0.01)
    for lag in (1, 32, 64):
        assert abs(np.corrcoef(right[lag:], right[:-lag])[0, 1]) < 0.03
    for _ in range(4000):
        env.reset()
        counts[env.state()[0]] += 1
    assert counts[0] == pytest.approx(2000, abs=130)


def test_one_copy_repeats_itself_for_a_seed_whatever_came_before():
    env = fsc.make_game("matiger")

    def episode(seed):
        return [env.reset(seed=seed)] + [env.step({"0": 2, "1": t % 3}) for t in range(10)]

    assert episode(1) != episode(2)
    assert episode(1) == episode(1)
    env.reset()
    with pytest.raises(ValueError, match="agent '1': action is outside"):
        env.step({"0": 2, "1": 3})


def test_copies_that_write_into_one_buffer_each_keep_their_own_observation():
    buffer = np.zeros(1, np.float32)

    class Pooled(small_envs.Counter):
        def reset(self, *, seed=None, options=None):
            buffer[:] = 0
            return buffer, {}

        def step(self, action):
            buffer[:] = action
            return buffer, 0.0, False, False, {}

    envs = fsc.make_vec(Pooled, 3, window=0)
    envs.reset(seed=0)
    assert envs.step(np.array([1, 0, 1]))[0].tolist() == [[1], [0], [1]]
