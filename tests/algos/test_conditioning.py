"""Whitening for a fitted memory, the policy's preconditioner, and coupled exploration."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fsc_wrappers as fsc
from fsc_baselines import train
from fsc_baselines.algos.experience import Experience, Visited
from fsc_baselines.algos.exploration import CommonNumbers
from fsc_baselines.algos.learned_memory.whitening import Whitening
from fsc_baselines.algos.preconditioner import Preconditioner
from fsc_baselines.networks.inputs import InputEncoder, Inputs
from fsc_baselines.networks.mlp import InputLayer
from fsc_baselines.runs.files import read_arrays
from fsc_baselines.runs.folder import RunFolder


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 5, 1100]))
def test_folded_weights_compute_what_the_layer_did_on_whitened_vectors(seed, width):
    rng = np.random.default_rng(seed)
    vectors = np.float32(rng.normal(size=(50, width)) * rng.uniform(0, 9, width) + 3)
    whitening, weights = Whitening(vectors), rng.normal(size=(width, 4))
    folded = (vectors - whitening.mean) @ whitening.folded(weights)
    assert folded == pytest.approx(whitening(vectors) @ weights, abs=1e-3)
    assert (whitening(vectors) ** 2).sum(axis=1).mean() == pytest.approx(1, rel=1e-3)


def test_a_cue_in_one_cell_is_as_plain_as_a_wall_in_forty():
    wall, cue = np.random.default_rng(0).integers(2, size=(2, 400))
    vectors = np.float32(np.column_stack([*[3 * wall] * 40, 3 * wall + cue]))
    mapped = Whitening(vectors)(vectors)
    gaps = [np.linalg.norm(mapped[x == 0].mean(0) - mapped[x == 1].mean(0)) for x in (wall, cue)]
    assert gaps[1] == pytest.approx(gaps[0], rel=0.1)


def test_a_step_in_a_basis_is_the_preconditioned_gradient_step():
    memory = fsc.make("CartPole-v1", window=0).memory
    layer = InputLayer(InputEncoder(memory.groups[0].layout), 3)
    generator = torch.Generator().manual_seed(0)
    start, basis, values = (torch.randn(x, generator=generator) for x in [(4, 3), (4, 4), (9, 4)])
    layer.values.data = start.clone()
    with layer.moving_in(basis):
        loss = layer(Inputs(torch.zeros(9, 0), values)).square().sum() / 2
        layer.values.data -= 0.1 * torch.autograd.grad(loss, layer.values)[0]
    expected = start - 0.1 * basis @ basis.T @ values.T @ values @ start
    assert layer.values.detach() == pytest.approx(expected, abs=1e-4)


def test_the_basis_brings_out_a_velocity_and_not_noise_of_the_same_size():
    """The inputs are a position, the last one, and the position again with noise."""
    rng, (steps, copies) = np.random.default_rng(0), (12, 2000)
    speeds, times = 0.05 * rng.normal(size=copies), np.arange(steps + 1)
    places = rng.normal(size=copies) + times[:, None] * speeds
    noisy = places + 0.05 * rng.normal(size=places.shape)
    values = torch.from_numpy(np.stack([places, places - speeds, noisy], -1).reshape(-1, 3))
    visits = np.arange(places.size)
    following = visits[copies:].reshape(steps, copies, 1)
    batch = Experience([Visited((), visits)], times.repeat(copies), following, None, None, None)
    preconditioner = Preconditioner(inputs=3, observed=1)
    preconditioner.update(Inputs(None, values), batch, rng)
    velocity, noise = np.linalg.norm([[0, 1, 0], [0, 0, 1]] @ preconditioner._basis, axis=1)
    assert velocity > 10 > 2 > noise


def test_a_preconditioned_run_resumes_with_its_moments(tmp_path):
    def moments():
        arrays = read_arrays(tmp_path / "checkpoint.safetensors")[1]
        return arrays["0/preconditioner/batches"].item(), arrays["0/preconditioner/moments"]

    train("Pendulum-v1", total_timesteps=2048, eval_episodes=1, out=tmp_path)
    before = moments()
    train(out=tmp_path, resume=True)  # the budget is spent
    np.testing.assert_equal(moments(), before)
    train(out=tmp_path, resume=True, total_timesteps=3072)
    assert (before[0], moments()[0]) == (2, 3)


def test_teammates_share_their_numbers_in_the_given_share_of_the_copies():
    rng = np.random.default_rng(0)
    numbers = CommonNumbers(rng, agents=3, share=0.25).random(24).reshape(8, 3)
    assert [len(set(row)) for row in numbers] == [1, 1, 3, 3, 3, 3, 3, 3]
    assert rng.random() == np.random.default_rng(0).random(25)[-1]  # so a checkpoint holds both


def test_auto_narrows_gaussians_by_its_schedule(tmp_path):
    train("Pendulum-v1", memory="auto", total_timesteps=40_000, eval_episodes=1, out=tmp_path)
    rows = [x for x in RunFolder(tmp_path).metrics() if "entropy" in x]
    stds = np.exp([x["entropy"] for x in rows]) / np.sqrt(2 * np.pi * np.e)
    began = np.array([0] + [x["steps"] for x in rows[:-1]])
    assert stds == pytest.approx(0.05 + 0.75 * (1 - began / 40_000), rel=1e-3)
