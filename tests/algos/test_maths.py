"""Advantages, conjugate gradient and the line search against their definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fsc_baselines.algos.advantages import advantages
from fsc_baselines.algos.rollout import Rollout
from fsc_baselines.algos.trpo import conjugate_gradient, line_search
from fsc_baselines.numbering import distinct
from fsc_baselines.sampling import draw

quick = settings(derandomize=True, max_examples=40, deadline=None)
seeds = st.integers(0, 2**32)


@quick
@given(seeds, st.integers(1, 8), st.floats(0, 1))
def test_advantages_are_the_weighted_sum_of_td_errors(seed, steps, gae_lambda):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, steps, 2, 1))
    continues = rng.random(rewards.shape) < 0.7
    is_cut = ~continues & (rng.random(rewards.shape) < 0.5)
    discounts = 0.9 * (continues | is_cut)
    rollout = Rollout(rewards, np.ones_like(is_cut), continues, is_cut, continues, None, {}, None)
    errors = rewards + discounts * next_values - values
    found = advantages(rollout, values, next_values, 0.9, gae_lambda)
    for t, stream in np.ndindex(steps, 2):
        expected = 0.0
        for k in range(t, steps):
            expected += (0.9 * gae_lambda) ** (k - t) * errors[k, stream]
            if not continues[k, stream]:
                break
        assert found[t, stream] == pytest.approx(expected)


def test_an_agent_that_left_is_credited_with_its_teams_rewards_and_then_its_teams_value():
    acted = np.array([[[1, 1, 1]], [[0, 1, 1]], [[0, 1, 1]]], bool)  # agent 2 is an opponent
    acts_next, never = acted[[1, 2, 2]], np.zeros_like(acted)
    rewards = np.array([1.0, 2.0, 4.0])[:, None, None].repeat(3, axis=2)
    rollout = Rollout(rewards, acted, acts_next, never, ~never, None, {}, np.array([0, 0, 1]))
    values = np.broadcast_to([3.0, 80.0, -500.0], rewards.shape)
    found = advantages(rollout, values, values, 0.5, 0.0)
    assert found[0, 0].tolist() == [1 + 2 / 2 + 4 / 4 + 80 / 8 - 3, 1 - 80 / 2, 1 + 500 / 2]


@quick
@given(seeds, st.integers(1, 6))
def test_conjugate_gradient_solves_a_positive_system(seed, size):
    rng = np.random.default_rng(seed)
    root, target = torch.tensor(rng.normal(size=(size, size))), torch.tensor(rng.normal(size=size))
    matrix = root @ root.T + torch.eye(size)
    found = conjugate_gradient(matrix.mv, target, 2 * size)
    assert torch.allclose(found, torch.linalg.solve(matrix, target), atol=1e-5)


@pytest.mark.parametrize("curvature", [0.0, -1.0, float("nan")])
def test_conjugate_gradient_stays_put_without_positive_curvature(curvature):
    assert conjugate_gradient(lambda x: curvature * x, torch.ones(3), 5).tolist() == [0, 0, 0]


def test_line_search_shrinks_into_the_trust_region_or_gives_up():
    assert 0.0025 < line_search(lambda x: (x, x * x), 1.0, 0.01) <= 0.01
    assert line_search(lambda x: (-x, 0.0), 1.0, 0.01) is None
    assert line_search(lambda x: (x, float("nan")), 1.0, 0.01) is None


@quick
@given(seeds, st.integers(1, 40), st.sampled_from([1, 127, 128, 256, 2**16, 2**40]))
def test_distinct_rows_match_numpy(seed, width, scale):
    rows = np.random.default_rng(seed).integers(-1, 2, (200, width)) * scale
    firsts, inverse = distinct(rows)
    assert len(firsts) == len(np.unique(rows, axis=0))
    assert (rows[firsts][inverse] == rows).all()


def test_draws_follow_the_weights_and_never_hit_a_zero():
    weights = np.float32([0, 0.2, 0, 0.8, 0])[None].repeat(20_000, axis=0)
    counts = np.bincount(draw(weights, np.random.default_rng(0)), minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[1] == pytest.approx(4000, abs=250)
