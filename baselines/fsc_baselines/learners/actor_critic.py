"""One network's learning: from its experience to its next weights."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from fsc_baselines.learners.critic import Critic
from fsc_baselines.learners.maths import advantages
from fsc_baselines.learners.natural_step import Moves, States, natural_step
from fsc_baselines.learners.rollout import Experience
from fsc_baselines.learners.settings import Training
from fsc_baselines.learners.snapshots import Arrays, under, within
from fsc_baselines.learners.task import Task
from fsc_baselines.policies.inputs import Inputs
from fsc_baselines.policies.neural import NeuralActor
from fsc_wrappers.memory.group import Group

_FISHER_SAMPLES = 384  # at least; a 32nd of a large batch
_TARGET_LAMBDA = 0.9  # of the critic's targets
_MOST_FITS = 32  # minibatches of the critic in one iteration


def default_hidden(group: Group) -> tuple[int, ...]:
    """One small layer does best on one-hot inputs; real-valued ones need two."""
    return (48,) if group.layout.is_discrete else (64, 64)


class ActorCritic:
    """An actor, its critic, and the running statistics of their inputs."""

    def __init__(
        self, group: Group, task: Task, settings: Training, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self._rng = rng
        # Where rewards lie far ahead, the critic needs more work and deserves less trust.
        longest = task.longest or math.inf
        self._least_fits = 2 if longest <= 10 else 16
        self._gae_lambda = min(max(1 - 5 / longest, 0.5), 0.9)
        if settings.gae_lambda is not None:
            self._gae_lambda = settings.gae_lambda
        hidden = settings.hidden or default_hidden(group)
        self.actor = NeuralActor(group, hidden, settings.device)
        self.actor.weights = self.actor.network.initial(rng)
        self.critic = Critic(self.actor.reader, hidden, task.horizon, settings.critic_rate, rng)
        self._sums = np.zeros((3, self.actor.reader.numbers))  # of 1, x and x squared

    def learn(self, batch: Experience, progress: float) -> dict[str, float | str]:
        """Fit the critic and update the actor, with that share of the budget spent."""
        if not batch.acted.any():
            return {"skipped": "the agent never acted"}
        samples = slice(batch.acted.size) if batch.acted.all() else np.flatnonzero(batch.acted)
        visited = batch.states[samples]
        if batch.numbers.shape[1]:
            self._rescale(batch.numbers[samples])
        inputs = self.actor.reader.inputs(batch.symbols, batch.numbers)
        basis = self.critic.time_basis(batch.times)

        values, errors = self._estimate(batch, inputs, basis, _TARGET_LAMBDA)
        targets = (values + errors)[samples]
        updates = min(max(len(visited) // 1024, self._least_fits), _MOST_FITS)
        self.critic.fit(inputs, visited, basis[:, samples], targets, updates, self._rng)
        values, errors = self._estimate(batch, inputs, basis, self._gae_lambda)
        gains = errors[samples]
        if self._settings.step_size is None:
            spread = gains.std()
            gains = (gains - gains.mean()) / spread if spread > 0 else gains

        masks = None if batch.masks is None else self._tensor(batch.masks.T)
        counts = np.bincount(visited, minlength=len(batch.symbols))
        states = States(inputs, masks, self._tensor((counts / len(visited)).astype(np.float32)))
        moves = self._moves(batch, samples, gains / len(visited))
        fisher_states = self._fisher_sample(states, visited)
        # Steps shrink over the last fifth of the budget, so the run does not end on a noisy one.
        left, settings = max(1 - progress, 0), self._settings
        settings = replace(settings, target_kl=settings.target_kl * min(0.1 + 4.5 * left, 1))
        entropy_weight = settings.entropy * left**2
        update = natural_step(self.actor, states, moves, fisher_states, entropy_weight, settings)
        self.actor.weights = update.weights
        unexplained = (targets - values[samples]).var() / (targets.var() or 1)
        return {
            "kl": update.kl,
            "entropy": update.entropy,
            "explained_variance": float(1 - unexplained),
            "skipped": update.skipped,
        }

    def _estimate(
        self, batch: Experience, inputs: Inputs, basis: np.ndarray, gae_lambda: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The value and the advantage at each step of each stream, flattened."""
        visits = self.critic.values(inputs, batch.states, basis)
        values = visits[: batch.rewards.size].reshape(batch.rewards.shape)
        errors = advantages(
            batch.rewards,
            values,
            visits[batch.reached],
            batch.discounts,
            batch.continues,
            gae_lambda,
        )
        return values.ravel(), errors.ravel()

    def _moves(self, batch: Experience, samples: slice | np.ndarray, gains: np.ndarray) -> Moves:
        """Samples of one action in one state are merged, which leaves the update as it is."""
        states = batch.states[samples]
        choices, numbers = (draws[:, samples] for draws in batch.draws)
        if len(choices) == 1 and not len(numbers) and len(batch.symbols) < len(states):
            totals = np.bincount(states * (count := int(choices.max()) + 1) + choices[0], gains)
            pairs = np.flatnonzero(totals)
            states, chosen = np.divmod(pairs, count)
            choices, gains = chosen[None], totals[pairs]
        return Moves._make(map(self._tensor, (states, choices, numbers, gains.astype(np.float32))))

    def _fisher_sample(self, states: States, visited: np.ndarray) -> States:
        if len(states.shares) <= _FISHER_SAMPLES:
            return states
        size = max(_FISHER_SAMPLES, len(visited) // 32)
        picks, counts = np.unique(self._rng.choice(visited, size), return_counts=True)
        rows = self._tensor(picks)
        masks = None if states.masks is None else states.masks[:, rows]
        return States(
            states.inputs.take(rows),
            masks,
            self._tensor(np.float32(1 / size) * counts.astype(np.float32)),
        )

    def _rescale(self, numbers: np.ndarray) -> None:
        """Standardise Box inputs by all seen so far; the networks go on computing the same."""
        reader, is_first = self.actor.reader, not self._sums.any()
        self._sums[0] += len(numbers)
        self._sums[1] += numbers.sum(axis=0, dtype=np.float64)
        self._sums[2] += np.einsum("kx,kx->x", numbers, numbers, dtype=np.float64)
        mean, square = self._sums[1:] / self._sums[0]
        variance = square - mean**2
        is_constant = variance <= 1e-10 * square
        scale = np.sqrt(np.where(is_constant, np.maximum(square, 1), variance)).astype(np.float32)
        mean = mean.astype(np.float32)
        if not is_first:  # until the first update the last layers are zero, and ignore the inputs
            stretch, shift = scale / reader.scale, (mean - reader.mean) / reader.scale
            for owner in (self.actor, self.critic):
                matrix, bias = owner.network.layers(owner.weights)[0]
                bias += self._tensor(shift) @ matrix[: reader.numbers]
                matrix[: reader.numbers] *= self._tensor(stretch)[:, None]
        reader.mean, reader.scale = mean, scale

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.actor.reader.device)

    def arrays(self) -> Arrays:
        parts = under("actor", self.actor.arrays()) | under("critic", self.critic.arrays())
        return {"sums": self._sums, **parts}

    def restore(self, arrays: Arrays) -> None:
        self._sums = arrays["sums"].copy()
        self.actor.restore(within("actor", arrays))
        self.critic.restore(within("critic", arrays))
