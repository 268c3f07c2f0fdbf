"""Rows of a Gymnasium vector that end, and are reset, at different times."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

import fsc_wrappers as fsc
from support.drivers import ENCODINGS, Gym
from support.naive import plain
from support.scripted import ScriptedGym, constant_script

SPACE = spaces.Dict({"observation": spaces.Discrete(5), "action_mask": spaces.MultiBinary(2)})
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def script_of(steps):
    values = [{"observation": t, "action_mask": np.int8([not t, t > 0])} for t in range(steps + 1)]
    return constant_script("a", SPACE, spaces.Discrete(2), values, actions=[{"a": 1}] * steps)


def build(mode, **options):
    """Rows that end at steps 2 and 4, and each one's episode as a lone wrapper sees it."""
    scripts = [script_of(2), script_of(4)]
    inner = SyncVectorEnv([partial(ScriptedGym, x) for x in scripts], autoreset_mode=mode)
    alone = [[plain(seen["a"]) for seen in Gym(x, **options).play()] for x in scripts]
    return fsc.wrap(inner, **options), *alone


def rows(envs, batch):
    assert envs.observation_space.contains(batch)
    return plain(list(iterate(envs.observation_space, batch)))


@every_encoding
def test_next_step_mode_records_no_move_at_a_reset(encoding):
    envs, short, long = build(AutoresetMode.NEXT_STEP, encoding=encoding, clock=4)
    seen = [rows(envs, envs.reset(seed=0)[0])]
    for t in range(1, 9):
        actions = np.where([t % 3 == 0, t % 5 == 0], 99, 1)  # anything goes to a row being reset
        seen.append(rows(envs, envs.step(actions)[0]))
    assert seen == [[short[t % 3], long[t % 5]] for t in range(9)]


@every_encoding
def test_same_step_mode_wraps_the_final_observation(encoding):
    envs, short, long = build(AutoresetMode.SAME_STEP, encoding=encoding, clock=4)
    envs.reset(seed=0)
    for t in range(1, 9):
        batch, *_, infos = envs.step(np.ones(2, int))
        assert rows(envs, batch) == [short[t % 2], long[t % 4]]
        finals = list(infos.get("final_obs", [None, None]))
        assert plain(finals) == [None if t % 2 else short[2], None if t % 4 else long[4]]
        assert all(x is None or envs.single_observation_space.contains(x) for x in finals)


@every_encoding
@pytest.mark.parametrize("mode", [AutoresetMode.DISABLED, AutoresetMode.NEXT_STEP])
def test_a_partial_reset_restarts_only_its_rows(encoding, mode):
    envs, short, long = build(mode, encoding=encoding)
    envs.reset(seed=0)
    for _ in range(2):
        envs.step(np.ones(2, int))
    if mode is AutoresetMode.DISABLED:
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.step(np.ones(2, int))
    first = envs.reset(options={"reset_mask": np.array([True, False])})[0]
    assert rows(envs, first) == [short[0], long[2]]
    assert rows(envs, envs.step(np.ones(2, int))[0]) == [short[1], long[3]]
    midway = envs.reset(options={"reset_mask": np.array([False, True])})[0]
    assert rows(envs, midway) == [short[1], long[0]]


@pytest.mark.parametrize("kind", ["sync", "async", "vector_entry_point"])
def test_real_vectors_of_each_kind(kind):
    bare, inner = (gymnasium.make_vec("CartPole-v1", 2, vectorization_mode=kind) for _ in range(2))
    envs = fsc.wrap(inner, window=1, encoding="dict")
    envs.reset(seed=3)
    last, ended = bare.reset(seed=3)[0], np.zeros(2, bool)
    for _ in range(30):
        expected, _, terminated, truncated, _ = bare.step(np.array([0, 1]))
        seen = envs.step(np.array([0, 1]))[0]
        np.testing.assert_array_equal(seen["observation"], expected)
        np.testing.assert_array_equal(seen["local/observation"][:, 0], last * ~ended[:, None])
        assert seen["local/action"][:, 0].tolist() == np.where(ended, 2, [0, 1]).tolist()
        last, ended = expected, terminated | truncated
    bare.close()
    envs.close()
    assert inner.closed == bare.closed


def test_a_vector_that_ignores_the_reset_mask_is_refused():
    envs = fsc.wrap(gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point"))
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="ignored reset_mask"):
        envs.reset(options={"reset_mask": np.array([True, False])})


class Undeclared(gymnasium.vector.VectorEnv):
    """Restarts within the step, and does not say so."""

    def __init__(self):
        inner = build(AutoresetMode.SAME_STEP)[0].env
        self.reset, self.step, self.num_envs = inner.reset, inner.step, 2
        self.single_observation_space, self.single_action_space = SPACE, spaces.Discrete(2)


def test_an_undeclared_same_step_reset_is_refused():
    envs = fsc.wrap(Undeclared())
    envs.reset()
    envs.step(np.ones(2, int))
    with pytest.raises(ValueError, match="restarts rows within step"):
        envs.step(np.ones(2, int))
