"""The update against an explicit Fisher matrix, built by autograd and torch.distributions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal, kl_divergence

from fsc_baselines import Training
from fsc_baselines.learners.natural_step import BARRIER, Moves, States, fisher_product, natural_step
from fsc_baselines.policies.neural import NeuralActor
from fsc_wrappers import Options
from fsc_wrappers.memory.team import Team

SEEN = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))])
MIXED = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Box(-1, 1, (2,))])
COUNT = 12


class Problem:
    """A random actor and batch, with the same policy written out on one-hot inputs."""

    def __init__(self, action_space, hidden, *, masked=False, count=COUNT):
        rng = np.random.default_rng(0)
        group = Team({"a": SEEN}, {"a": action_space}, Options(window=0)).groups[0]
        self.actor = actor = NeuralActor(group, hidden)
        actor.weights = torch.tensor(rng.normal(0, 0.4, actor.network.size), dtype=torch.float32)
        symbols, numbers = rng.integers(3, size=(count, 1)), np.float32(rng.random((count, 2)))
        self.flat = torch.tensor(np.hstack([numbers, np.eye(4)[symbols[:, 0] + 1]]))
        self.counts, self.gaussians = actor.distribution.counts, actor.distribution.gaussians
        self.masks = torch.ones((sum(self.counts), count), dtype=bool)
        self.masks[0, ::2] = not masked
        inputs = actor.reader.inputs(*actor.reader.split((symbols, numbers)))
        shares = torch.full((count,), 1 / count)
        self.states = States(inputs, self.masks if masked else None, shares)
        draws = actor.distribution.sample(
            actor.parameters(inputs, self.masks.T.numpy()), rng, False
        )
        gains = torch.tensor(rng.normal(size=count) / count, dtype=torch.float32)
        self.moves = Moves(torch.arange(count), *map(torch.from_numpy, draws), gains)

    def parts(self, weights):
        hidden = self.flat
        for matrix, bias in self.actor.network.layers(weights):
            outputs = hidden @ matrix + bias
            hidden = outputs.relu()
        logits, means, log_stds = outputs.split([sum(self.counts), *[self.gaussians] * 2], dim=1)
        logits = logits.masked_fill(~self.masks.T, -1e4)
        parts = [Categorical(logits=part) for part in logits.split(self.counts, dim=1)]
        return parts + [Normal(m, (s - 0.5).exp()) for m, s in zip(means.T, log_stds.T)]

    def kl(self, weights):
        old = self.parts(self.actor.weights.double())
        return sum(kl_divergence(p, q).mean() for p, q in zip(old, self.parts(weights)))

    def objective(self, weights, entropy_weight):
        draws = [*self.moves.choices, *self.moves.numbers.double()]
        logs = sum(part.log_prob(x) for part, x in zip(self.parts(weights), draws))
        entropy = sum(part.entropy().mean() for part in self.parts(weights))
        logits = torch.cat([part.logits for part in self.parts(weights)[: len(self.counts)]], 1)
        barrier = (logits * self.masks.T).mean() * len(self.counts)
        return logs @ self.moves.advantages.double() + entropy_weight * (
            entropy + BARRIER * barrier
        )

    def fisher(self):
        return torch.autograd.functional.hessian(self.kl, self.actor.weights.double())

    def step(self, entropy_weight=0.0, **settings):
        arguments = (self.states, self.moves, self.states, entropy_weight, Training(**settings))
        return natural_step(self.actor, *arguments)


CASES = pytest.mark.parametrize(
    ("action_space", "hidden", "masked"),
    [
        (spaces.Discrete(3), (4,), False),
        (spaces.Discrete(3), (4, 3), True),
        (MIXED, (3, 3, 3), True),
    ],
)


@CASES
def test_fisher_products_equal_the_explicit_matrix(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    product = fisher_product(problem.actor, problem.states, 0.0)
    columns = torch.stack([product(unit) for unit in torch.eye(problem.actor.network.size)])
    assert torch.allclose(columns.double(), problem.fisher(), atol=1e-5)


@CASES
def test_an_npg_step_is_the_inverse_fisher_matrix_times_the_gradient(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    weights = problem.actor.weights.double().requires_grad_()
    (gradient,) = torch.autograd.grad(problem.objective(weights, 0.3), weights)
    expected = torch.linalg.solve(problem.fisher() + 0.01 * torch.eye(len(weights)), gradient)
    update = problem.step(0.3, algo="npg", step_size=0.5, cg_steps=100, damping=0.01)
    assert torch.allclose((update.weights - weights) / 0.5, expected, atol=2e-3)


@CASES
def test_a_trpo_step_gains_and_fills_its_trust_region(action_space, hidden, masked):
    problem = Problem(action_space, hidden, masked=masked)
    update = problem.step(target_kl=0.02)
    old, new = problem.actor.weights.double(), update.weights.double()
    assert 0.005 < update.kl <= 0.02
    assert update.kl == pytest.approx(float(problem.kl(new)), abs=1e-5)
    assert problem.objective(new, 0.0) > problem.objective(old, 0.0)


@pytest.mark.parametrize("algo", ["trpo", "npg"])
@pytest.mark.parametrize(("gain", "reason"), [(0.0, "zero"), (float("nan"), "not finite")])
def test_a_skipped_update_keeps_the_weights_and_says_why(algo, gain, reason):
    problem = Problem(MIXED, (4,))
    problem.moves.advantages.fill_(gain)
    update = problem.step(algo=algo)
    assert reason in update.skipped
    assert torch.equal(update.weights, problem.actor.weights)


def test_zero_curvature_skips_the_update():
    problem = Problem(spaces.Discrete(3), (4,))
    problem.states.shares.zero_()
    update = problem.step(damping=0.0)
    assert "curvature" in update.skipped
    assert torch.equal(update.weights, problem.actor.weights)


def test_a_batch_of_one_sample_leaves_the_weights_finite():
    assert Problem(MIXED, (4,), count=1).step().weights.isfinite().all()
