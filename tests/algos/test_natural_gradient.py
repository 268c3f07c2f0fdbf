"""The update against an explicit Fisher matrix, built by autograd and torch.distributions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import fsc_wrappers as fsc
from fsc_baselines import Training
from fsc_baselines.algos.trpo import BARRIER, Samples, States, fisher_product, natural_step
from fsc_baselines.networks.design import Design
from fsc_baselines.networks.distribution import sample
from fsc_baselines.networks.one_hot import sum_rows
from fsc_baselines.policies.neural import NeuralActor

SEEN = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))])
MIXED = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Box(-1, 1, (2,))])
COUNT = 12


class Problem:
    """A random module and batch, with the same policy written out on one-hot inputs.

    `hidden` gives our own network, and None a module that the library has never seen.
    """

    def __init__(self, action_space, hidden, *, masked=False, count=COUNT):
        rng, self.hidden = np.random.default_rng(0), hidden
        memory = fsc.JointMemory({"a": SEEN}, {"a": action_space}, fsc.Options(window=0))
        actor = NeuralActor(memory.of("a"), Design(hidden or (1,), False, False, False))
        self.parts, self.module = actor.parts, actor.network
        seen, values = rng.integers(3, size=(count, 1)), np.float32(rng.random((count, 2)))
        self.flat = torch.tensor(np.hstack([np.eye(4)[seen[:, 0] + 1], values]))
        inputs = actor.encoder(*actor.encoder.join((seen, values)))
        if hidden is None:
            layers = (
                nn.Linear(6, 3),
                nn.LayerNorm(3),
                nn.Tanh(),
                nn.Linear(3, self.parts.outputs),
            )
            self.module, inputs = nn.Sequential(*layers), self.flat.float()
        start = torch.tensor(rng.normal(0, 0.4, len(self.weights())), dtype=torch.float32)
        vector_to_parameters(start, self.module.parameters())
        self.start = self.weights()
        self.masks = torch.ones((count, self.parts.logits), dtype=bool)
        self.masks[::2, 0] = not masked
        self.states = States(
            inputs, self.masks if masked else None, torch.full((count,), 1 / count)
        )
        draws = sample(self.parts, self.module(inputs).detach(), self.masks, rng)
        gains = torch.tensor(rng.normal(size=count) / count, dtype=torch.float32)
        self.batch = Samples(self.states, *draws, gains)

    def weights(self):
        return parameters_to_vector(self.module.parameters()).detach().double()

    def outputs(self, weights):
        named = dict(self.module.named_parameters())
        parts = weights.split([x.numel() for x in named.values()])
        parts = [part.view(x.shape) for part, x in zip(parts, named.values())]
        if self.hidden is None:
            return torch.func.functional_call(self.module, dict(zip(named, parts)), self.flat)
        one_hots, values, bias, *rest = parts
        outputs = self.flat @ torch.cat([one_hots, values]) + bias
        for matrix, bias in zip(rest[::2], rest[1::2]):
            outputs = outputs.relu() @ matrix.T + bias
        return outputs

    def distributions(self, weights):
        sizes = [self.parts.logits, *[self.parts.gaussians] * 2]
        logits, means, log_stds = self.outputs(weights).split(sizes, dim=1)
        logits = logits.masked_fill(~self.masks, -1e4)
        parts = [Categorical(logits=logits[:, columns]) for columns in self.parts.slices]
        return parts + [Normal(m, (s - 0.5).exp()) for m, s in zip(means.T, log_stds.T)]

    def kl(self, weights):
        pairs = zip(self.distributions(self.start), self.distributions(weights))
        return sum(kl_divergence(p, q).mean() for p, q in pairs)

    def objective(self, weights, entropy_weight):
        parts, categoricals = self.distributions(weights), len(self.parts.slices)
        draws = [*self.batch.choices.T, *self.batch.numbers.T.double()]
        logs = sum(part.log_prob(x) for part, x in zip(parts, draws))
        entropy = sum(part.entropy().mean() for part in parts[:categoricals])
        logits = torch.cat([part.logits for part in parts[:categoricals]], 1)
        bonus = entropy + BARRIER * (logits * self.masks).mean() * categoricals
        return logs @ self.batch.advantages.double() + entropy_weight * bonus

    def fisher(self):
        return torch.autograd.functional.hessian(self.kl, self.start)

    def step(self, entropy_weight=0.0, **settings):
        arguments = (self.batch, self.states, entropy_weight, Training(**settings))
        return natural_step(self.module, self.parts, *arguments)


CASES = pytest.mark.parametrize(
    ("action_space", "hidden", "masked"),
    [
        (spaces.Discrete(3), (4,), False),
        (spaces.Discrete(3), (4, 3), True),
        (MIXED, (3, 3, 3), True),
        (MIXED, None, True),
    ],
)


@CASES
def test_fisher_products_equal_the_explicit_matrix(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    product = fisher_product(problem.module, problem.parts, problem.states, 0.0)
    columns = torch.stack([product(unit) for unit in torch.eye(len(problem.start))])
    assert torch.allclose(columns.double(), problem.fisher(), atol=1e-5)


@CASES
def test_an_npg_step_is_the_inverse_fisher_matrix_times_the_gradient(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    weights = problem.weights().requires_grad_()
    (gradient,) = torch.autograd.grad(problem.objective(weights, 0.3), weights)
    expected = torch.linalg.solve(problem.fisher() + 0.01 * torch.eye(len(weights)), gradient)
    problem.step(0.3, algo="npg", step_size=0.5, cg_steps=100, damping=0.01)
    assert torch.allclose((problem.weights() - weights) / 0.5, expected, atol=2e-3)


@CASES
def test_a_trpo_step_gains_and_fills_its_trust_region(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    update = problem.step(target_kl=0.02)
    assert 0.005 < update.kl <= 0.02
    assert update.kl == pytest.approx(float(problem.kl(problem.weights())), abs=1e-5)
    assert problem.objective(problem.weights(), 0.0) > problem.objective(problem.start, 0.0)


@pytest.mark.parametrize("algo", ["trpo", "npg"])
@pytest.mark.parametrize(("gain", "reason"), [(0.0, "zero"), (float("nan"), "not finite")])
def test_a_skipped_update_keeps_the_weights_and_says_why(algo, gain, reason):
    problem = Problem(MIXED, (4,))
    problem.batch.advantages.fill_(gain)
    assert reason in problem.step(algo=algo).skipped
    assert torch.equal(problem.weights(), problem.start)


def test_a_step_that_overflows_is_taken_back():
    problem = Problem(MIXED, (4,))
    assert "step is not finite" in problem.step(algo="npg", step_size=1e30).skipped
    assert torch.equal(problem.weights(), problem.start)


def test_zero_curvature_skips_the_update():
    problem = Problem(spaces.Discrete(3), (4,))
    problem.states.shares.zero_()
    assert "curvature" in problem.step(damping=0.0).skipped
    assert torch.equal(problem.weights(), problem.start)


def test_a_batch_of_one_sample_leaves_the_weights_finite():
    problem = Problem(MIXED, (4,), count=1)
    problem.step()
    assert problem.weights().isfinite().all()


def test_off_the_cpu_the_first_layer_needs_no_bags_and_no_atomic_sums():
    """Those are missing on MPS, or not deterministic on CUDA. The meta device stands for both."""
    matrix = torch.zeros(5, 4, device="meta", requires_grad=True)
    with torch.profiler.profile() as profile:
        total = sum_rows(matrix, torch.zeros((7, 2), dtype=torch.int32, device="meta"))
        total.sum().backward()
    names = {event.name for event in profile.events()}
    assert (total.shape, matrix.grad.shape) == ((7, 4), (5, 4))
    assert "aten::embedding_dense_backward" in names
    assert not any("embedding_bag" in name for name in names)
