"""One actor's learning: from its experience to its next weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from fsc_baselines.algos.critic import Critic
from fsc_baselines.algos.experience import Experience
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.standardise import Standardiser
from fsc_baselines.algos.task import Task
from fsc_baselines.algos.trpo import Samples, States, Update, natural_step
from fsc_baselines.numbering import distinct
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_wrappers import AgentMemory

_FISHER_SAMPLES = 384  # at least; a 32nd of a large batch
_MINIBATCH = 512, 1024  # the critic's least and most; in between, it sees half the samples
_MOST_FITS = 16  # minibatches in one iteration


class ActorCritic:
    """An actor and its critic. `load` gives them a batch, on which the other methods work."""

    def __init__(
        self,
        memory: AgentMemory,
        hidden: Sequence[int],
        task: Task,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        # Where rewards lie far ahead, the critic needs more work.
        self._least_fits = 2 if task.longest and task.longest <= 10 else 16
        self.actor = NeuralActor(memory, hidden, settings.device, rng)
        encoder = self.actor.encoder
        self.critic = Critic(encoder, hidden, task.horizon, settings.critic_rate, rng)
        layers = [self.actor.network.first, self.critic.network.first]
        self.standardiser = Standardiser(encoder, layers)

    def load(self, batch: Experience) -> None:
        self._batch, self._visited = batch, batch.states[batch.samples]
        if batch.values.shape[1]:
            self.standardiser.update(batch.discrete[batch.samples], batch.values[batch.samples])
        self._inputs = self.actor.encoder(batch.discrete, batch.values)
        self._basis = self.critic.time_basis(batch.times)

    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of the states acted in and of those reached: (steps, copies, agents)."""
        visits = self.critic.values(self._inputs, self._batch.states, self._basis)
        ahead = self._batch.next_visits
        return visits[: ahead.size].reshape(ahead.shape), visits.take(ahead)

    def fit_critic(self, targets: np.ndarray) -> None:
        """Move the critic towards `targets`, one for each sample."""
        count = len(targets)
        updates = min(max(count // (2 * _MINIBATCH[1]), self._least_fits), _MOST_FITS)
        shape = updates, min(int(np.clip(count // (2 * updates), *_MINIBATCH)), count)
        basis = self._basis[self._batch.samples]
        self.critic.fit(self._inputs, self._visited, basis, targets, shape, self._rng)

    def improve_actor(
        self, advantages: np.ndarray, entropy_weight: float, settings: Training
    ) -> Update:
        """Take one natural gradient step, given the advantage of each sample."""
        if settings.step_size is None and (spread := advantages.std()) > 0:
            advantages = (advantages - advantages.mean()) / spread
        count, masks, (choices, numbers) = len(advantages), self._batch.masks, self._batch.draws
        firsts = rows = np.arange(count)
        if not numbers.shape[1] and len(self._batch.discrete) < 0.8 * count:
            # Samples of one action in one state are merged, which leaves the update as it is.
            firsts, rows = distinct(self._visited, choices, *([] if masks is None else [masks]))

        def states(chosen: np.ndarray, shares: np.ndarray) -> States:
            return States(
                self._inputs.take(self._tensor(self._visited[chosen])),
                None if masks is None else self._tensor(masks[chosen]),
                self._tensor(shares.astype(np.float32)),
            )

        gains = np.bincount(rows, advantages / count).astype(np.float32)
        batch = Samples(
            states(firsts, np.bincount(rows) / count),
            self._tensor(choices.take(firsts, axis=0)),
            self._tensor(numbers.take(firsts, axis=0)),
            self._tensor(gains),
        )
        fisher_states = batch.states
        if len(firsts) > _FISHER_SAMPLES:
            size = max(_FISHER_SAMPLES, count // 32)
            counts = np.bincount(rows[self._rng.integers(count, size=size)])
            picked = np.flatnonzero(counts)
            fisher_states = states(firsts[picked], counts[picked] / size)
        network, parts = self.actor.network, self.actor.parts
        return natural_step(network, parts, batch, fisher_states, entropy_weight, settings)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.actor.encoder.device)

    def snapshot(self) -> Snapshot:
        parts = under("actor", self.actor.snapshot()) | under("critic", self.critic.snapshot())
        return {"moments": self.standardiser.moments, **parts}

    def restore(self, arrays: Snapshot) -> None:
        self.standardiser.moments = arrays["moments"].reshape(self.standardiser.moments.shape)
        self.actor.restore(within("actor", arrays))
        self.critic.restore(within("critic", arrays))
