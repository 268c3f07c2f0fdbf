"""Advantages, conjugate gradient and the line search against their definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fsc_baselines.learners.maths import advantages, conjugate_gradient, line_search
from fsc_baselines.policies.distinct import distinct, row_keys
from fsc_baselines.policies.table import draw

quick = settings(derandomize=True, max_examples=40, deadline=None)
seeds = st.integers(0, 2**32)


@quick
@given(seeds, st.integers(1, 8), st.floats(0, 1))
def test_advantages_are_the_weighted_sum_of_td_errors(seed, steps, gae_lambda):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, steps, 2))
    continues = rng.random((steps, 2)) < 0.7
    discounts = 0.9 * (continues | (rng.random((steps, 2)) < 0.5))
    errors = rewards + discounts * next_values - values
    found = advantages(rewards, values, next_values, discounts, continues, gae_lambda)
    for t, stream in np.ndindex(steps, 2):
        expected = 0.0
        for k in range(t, steps):
            expected += (0.9 * gae_lambda) ** (k - t) * errors[k, stream]
            if not continues[k, stream]:
                break
        assert found[t, stream] == pytest.approx(expected)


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
    step, kl = line_search(lambda x: (x, x * x), 1.0, 0.01)
    assert 0.05 < step <= 0.1
    assert kl == step * step
    assert line_search(lambda x: (-x, 0.0), 1.0, 0.01) is None
    assert line_search(lambda x: (x, float("nan")), 1.0, 0.01) is None


@quick
@given(seeds, st.integers(1, 40))
def test_distinct_rows_match_numpy(seed, width):
    rows = np.random.default_rng(seed).integers(-1, 2, (200, width), dtype=np.int32)
    firsts, inverse = distinct(row_keys(rows))
    assert len(firsts) == len(np.unique(rows, axis=0))
    assert (rows[firsts][inverse] == rows).all()


def test_draws_follow_the_weights_and_never_hit_a_zero():
    weights = np.float32([0, 0.2, 0, 0.8, 0])[:, None].repeat(20_000, axis=1)
    counts = np.bincount(draw(weights, np.random.default_rng(0)), minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[1] == pytest.approx(4000, abs=250)
