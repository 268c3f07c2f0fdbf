"""One actor's learning: from its experience to its next weights."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from fsc_baselines.algos.adam import Adam
from fsc_baselines.algos.critic import Critic
from fsc_baselines.algos.estimators import HEADS, Estimators, last_layer_gradients, unit_spread
from fsc_baselines.algos.experience import Experience
from fsc_baselines.algos.ppo import clipped_step
from fsc_baselines.algos.preconditioner import Preconditioner
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.standardise import Standardiser
from fsc_baselines.algos.task import Task
from fsc_baselines.algos.trpo import Samples, States, Update, natural_step
from fsc_baselines.networks.design import Design, Network
from fsc_baselines.networks.distribution import ActionDistribution
from fsc_baselines.networks.inputs import InputEncoder
from fsc_baselines.numbering import distinct
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.sampling import LOG_STD_OFFSET
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_baselines.tensors import as_tensor, take_rows
from fsc_wrappers import AgentMemory
from fsc_wrappers.memory import Layout

_FISHER_SAMPLES = 768  # at least; a 32nd of a large batch
_MINIBATCH = 512, 1024  # the critic's least and most; in between, it sees half the samples
_MOST_NUMBERS = 2**21  # in either, which are smaller where states are as large as images
_MOST_FITS = 16  # minibatches in one iteration
_THOROUGH_PASSES, _MOST_THOROUGH = 2, 512  # over the steps, for up to so many inputs
_SCALING_SAMPLES = 1024  # of a batch, from which the inputs are standardised


class ActorCritic:
    """An actor and its critic. `load` gives them a batch, on which the other methods work.

    `central` is the layout of what a central critic reads; None gives it the actor's inputs.
    """

    def __init__(
        self,
        memory: AgentMemory,
        design: Design,
        central: Layout | None,
        task: Task,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        # Where rewards lie far ahead, the critic needs more work.
        self._least_fits = 2 if task.longest and task.longest <= 10 else _MOST_FITS
        self.actor = NeuralActor(memory, design, settings.device, rng)
        self.encoders = [self.actor.encoder]
        if central is not None:
            design = Design(design.hidden or (64, 64))
            self.encoders.append(design.encoder(central, settings.device))
        self._most_rows = max(_MOST_NUMBERS // max(x.numbers for x in self.encoders), 128)
        self.critic = Critic(
            self.encoders[-1], design, task.horizon or task.longest, settings.critic_rate, rng
        )
        actor, critic = self.actor.network, self.critic.network
        readers: list[list[Network]] = [[actor], [critic]] if central else [[actor, critic]]
        self.standardisers = list(map(Standardiser, self.encoders, readers))
        self._own_readers = readers[0]
        self._preconditioner = Preconditioner(*_box_inputs(self.actor, memory.layout))
        # Where copies are stepped one by one, a step costs far more than fitting it twice.
        self._is_thorough = bool(
            self.encoders[-1].values
            and self.encoders[-1].numbers <= _MOST_THOROUGH
            and not task.env.env.is_vectorised
        )
        self._spreads: Any = actor.last.spreads if task.anneals_std else None
        if self._spreads is not None:
            self._spreads.requires_grad_(False)
        self.estimators = Estimators(
            task.gamma, settings.gamma is None, settings.gae_lambda, task.estimators
        )
        self._optimiser = Adam(self.actor.network, (0.9, 0.99)) if settings.algo == "ppo" else None

    def set_std(self, std: float) -> None:
        """Give the Gaussians that standard deviation, if the task anneals it."""
        if self._spreads is not None:
            self._spreads.data.fill_(math.log(std) - LOG_STD_OFFSET)

    def load(self, batch: Experience) -> None:
        self._batch, self._inputs = batch, []
        self._visited = [x.states[batch.samples] for x in batch.visited]
        for scaler, encoder, (rows, _), visited in zip(
            self.standardisers, self.encoders, batch.visited, self._visited
        ):
            if encoder.values:
                if len(visited) > _SCALING_SAMPLES:
                    visited = visited[self._rng.integers(len(visited), size=_SCALING_SAMPLES)]
                scaler.update(*[take_rows(x, visited) for x in rows[:2]])
            self._inputs.append(encoder(*rows))
        self._basis = self.critic.time_basis(batch.times)
        self._preconditioner.update(self._inputs[0], batch, self._rng)

    def _preconditioned(self) -> AbstractContextManager[None]:
        return self._preconditioner.applied(self._own_readers)

    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of the states acted in, and of those reached: (heads, *rollout's shape)."""
        visits = self.critic.values(self._inputs[-1], self._batch.visited[-1].states, self._basis)
        ahead = self._batch.next_visits
        return visits[:, : ahead.size].reshape(HEADS, *ahead.shape), visits.take(ahead, axis=1)

    def fit_critic(self, targets: np.ndarray) -> None:
        """Move the critic towards `targets`, of shape (heads, samples)."""
        count = targets.shape[1]
        updates = min(max(count // (2 * _MINIBATCH[1]), self._least_fits), _MOST_FITS)
        size = int(np.clip(count // (2 * updates), *_MINIBATCH))
        if self._is_thorough:
            steps = self._batch.next_visits[..., 0].size
            updates = max(updates, _THOROUGH_PASSES * steps // size)
        shape = updates, min(size, count, self._most_rows)
        # The heads in use get the most care, and the objective's is always the yardstick.
        emphasis = np.bincount(self.estimators.heads, self.estimators.weights) + 0.1
        emphasis[-1] += 0.5
        inputs, basis = self._inputs[-1], self._basis[self._batch.samples]
        with self._preconditioned():
            self.critic.fit(inputs, self._visited[-1], basis, targets, emphasis, shape, self._rng)

    def choose_estimators(self, advantages: np.ndarray) -> None:
        """Mix the estimators anew, given each one's advantages: (candidates, samples)."""
        count, (steps, copies, agents) = advantages.shape[1], self._batch.next_visits.shape
        visits = np.arange(steps * copies * agents)[self._batch.samples]
        # The copies are independent. A single one is cut in time.
        halves = visits // agents % copies % 2 if copies > 1 else 2 * np.arange(count) // count
        firsts, rows = self._merged(halves)
        sums = np.array([np.bincount(rows, x) for x in unit_spread(advantages)]) * (2 / count)
        gains = np.array([sums * (halves[firsts] == half) for half in (0, 1)], np.float32)
        network, samples = self.actor.network, self._samples(firsts, np.bincount(rows) / count)
        with torch.no_grad():
            features = network.features(samples.states.inputs)
            outputs = network.last(features).requires_grad_()
        finished = network.finish(outputs, samples.states.inputs)
        policy = ActionDistribution(self.actor.parts, finished, samples.states.masks)
        (scores,) = torch.autograd.grad(policy.log_prob(*samples[1:3]).sum(), outputs)
        gradients = last_layer_gradients(
            features, scores, samples.states.shares, self._tensor(gains).flatten(0, 1)
        )
        if np.isfinite(gradients).all():
            self.estimators.measure(gradients.reshape(2, len(advantages), -1), count)

    def improve_actor(self, advantages: np.ndarray, settings: Training) -> Update:
        """Update the policy, given the advantage of each sample."""
        with self._preconditioned():
            return self._step(advantages, settings)

    def _step(self, advantages: np.ndarray, settings: Training) -> Update:
        count, network, parts = len(advantages), self.actor.network, self.actor.parts
        if self._optimiser is not None:  # clipping treats each sample by its own sign
            batch = self._samples(np.arange(count), np.full(count, 1 / count), advantages / count)
            return clipped_step(
                network, parts, batch, self._optimiser, settings.entropy, settings, self._rng
            )
        firsts, rows = self._merged()
        batch = self._samples(
            firsts, np.bincount(rows) / count, np.bincount(rows, advantages / count)
        )
        fisher_states = batch.states
        if len(firsts) > (least := min(_FISHER_SAMPLES, self._most_rows)):
            size = max(least, count // 32)
            counts = np.bincount(rows[self._rng.integers(count, size=size)])
            picked = np.flatnonzero(counts)
            fisher_states = self._samples(firsts[picked], counts[picked] / size).states
        return natural_step(network, parts, batch, fisher_states, settings.entropy, settings)

    def _merged(self, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`distinct` for samples of one action in one state. Merging them changes no gradient."""
        visited, (choices, numbers), masks = self._visited[0], self._batch.draws, self._batch.masks
        if numbers.shape[1] or len(self._batch.visited[0].rows[0]) >= 0.8 * len(visited):
            return np.arange(len(visited)), np.arange(len(visited))
        return distinct(visited, choices, *columns, *([] if masks is None else [masks]))

    def _samples(self, chosen: np.ndarray, shares: np.ndarray, gains: Any = None) -> Samples:
        rows, masks = self._visited[0][chosen], self._batch.masks
        is_prefix = len(rows) == rows[-1] + 1 and (np.diff(rows) == 1).all()  # needs no copy
        states = States(
            self._inputs[0].take(slice(len(rows)) if is_prefix else self._tensor(rows)),
            None if masks is None else self._tensor(masks[chosen]),
            self._tensor(shares.astype(np.float32)),
        )
        choices, numbers = (self._tensor(take_rows(x, chosen)) for x in self._batch.draws)
        gains = states.shares if gains is None else self._tensor(gains.astype(np.float32))
        return Samples(states, choices, numbers, gains)

    def _tensor(self, array: Any) -> torch.Tensor:
        return as_tensor(array, self.actor.encoder.device)

    def snapshot(self) -> Snapshot:
        arrays = under("actor", self.actor.snapshot()) | under("critic", self.critic.snapshot())
        arrays |= under("estimators", self.estimators.snapshot())
        arrays |= under("preconditioner", self._preconditioner.snapshot())
        arrays |= under("adam", self._optimiser.snapshot() if self._optimiser else {})
        for name, scaler in zip(("inputs", "central"), self.standardisers):
            arrays |= under(name, scaler.snapshot())
        return arrays

    def restore(self, arrays: Snapshot) -> None:
        self.actor.restore(within("actor", arrays))
        self.critic.restore(within("critic", arrays))
        if measured := within("estimators", arrays):  # a migrated run has yet to measure
            self.estimators.restore(measured)
        if measured := within("preconditioner", arrays):
            self._preconditioner.restore(measured)
        if self._optimiser is not None:
            self._optimiser.restore(within("adam", arrays))
        for name, scaler in zip(("inputs", "central"), self.standardisers):
            scaler.restore(within(name, arrays))


def _box_inputs(actor: NeuralActor, layout: Layout) -> tuple[int, int]:
    """How many Box values our own first layer reads, and how many are the observation's."""
    if not isinstance(encoder := actor.encoder, InputEncoder):
        return 0, 0
    leaves = (leaf for block, leaf, _ in encoder.leaves() if block is layout.blocks[0])
    return encoder.values, sum(leaf.width for leaf in leaves if not leaf.is_discrete)
