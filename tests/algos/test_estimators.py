"""The discount and the GAE weight follow what is measured."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

import fsc_baselines
from fsc_baselines.algos.estimators import Estimators, _least_squares
from fsc_baselines.runs.folder import RunFolder


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 7))
def test_the_mix_is_that_of_scipys_non_negative_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    columns, target = rng.normal(size=(40, size)), rng.normal(size=40)
    found = _least_squares(columns.T @ columns, columns.T @ target)
    assert found == pytest.approx(nnls(columns, target)[0], abs=0.01)


def mixed(signals, noises):
    """The estimators after many batches in which each candidate has this signal and noise."""
    estimators, rng = Estimators(0.99, True, None), np.random.default_rng(0)
    for _ in range(30):
        estimators.measure(signals + np.array(noises)[:, None] * rng.normal(size=(2, 7, 200)), 1000)
    return estimators


def test_a_short_horizon_is_used_where_it_is_right_and_quiet_and_dropped_where_it_is_wrong():
    truth, noises = np.random.default_rng(1).normal(size=200), [0.1, 3, 3, 3, 3, 3, 3]
    assert mixed(np.tile(truth, (7, 1)), noises).gamma < 0.3
    assert mixed(np.outer([-1, -1, -1, -1, 1, 1, 1], truth), noises).gamma == pytest.approx(0.99)


class Guess(gymnasium.Env):
    """Pays for naming the number shown `lag` steps later, under much noise. It lasts 60 steps."""

    observation_space, action_space = spaces.Discrete(16), spaces.Discrete(4)

    def __init__(self, lag):
        self._lag = lag

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._due, self._step, self._shown = [0.0] * self._lag, 0, 0
        return 0, {}

    def step(self, action):
        self._due.append(float(action == self._shown % 4))
        self._step, self._shown = self._step + 1, int(self.np_random.integers(16))
        reward = self._due.pop(0) + self.np_random.normal()
        return self._shown, reward, self._step == 60, False, {}


def test_the_discount_is_shorter_where_rewards_follow_at_once(tmp_path):
    def run(name, lag, **settings):
        out = tmp_path / name
        settings |= {"window": 0, "total_timesteps": 12_000, "env_kwargs": {"lag": lag}}
        rows = RunFolder(fsc_baselines.train(Guess, out=out, **settings).out).metrics()
        return [np.mean([row[x] for row in rows if x in row]) for x in ("return", "gamma")]

    (soon, short), (_, long) = run("soon", 0), run("late", 4)
    assert short < 0.85 < long
    fixed, gamma = run("fixed", 0, gamma=0.99, gae_lambda=0.9)
    assert gamma == pytest.approx(0.99)
    assert soon > fixed + 2
