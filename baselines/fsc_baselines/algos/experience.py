"""What one actor saw and did in a rollout, collapsed to its distinct information states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fsc_baselines.algos.rollout import Rollout
from fsc_baselines.numbering import distinct
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.sampling import Draws
from fsc_wrappers.spaces import Arrays


class Experience(NamedTuple):
    """A *visit* is one agent's state at one step. Those of the rollout's steps come first."""

    discrete: np.ndarray  # this and `values`: each distinct state, as `InputEncoder.join` gives it
    values: np.ndarray
    states: np.ndarray  # for each visit, its distinct state
    times: np.ndarray  # and its step of the episode
    next_visits: np.ndarray  # (steps, copies, agents): the visit that each step led to
    samples: slice | np.ndarray  # the visits in which an agent acted
    masks: np.ndarray | None  # this and `draws`: a row for each of `samples`
    draws: Draws


class RolloutBuffer:
    """Acts for an actor's agents, whose `positions` and `names` are given, and records it."""

    def __init__(self, actor: NeuralActor, positions: list[int], names: list[object]) -> None:
        self._actor = actor
        self._positions = positions
        self._names = names
        self._visits: list[tuple[np.ndarray, np.ndarray]] = []
        self._masks: list[np.ndarray | None] = []
        self._draws: list[Draws] = []

    def _visit(self, states: Arrays) -> tuple[np.ndarray, np.ndarray]:
        self._visits.append(visit := self._actor.encoder.join(states))
        if visit[1].size and not np.isfinite(visit[1]).all():
            agent = self._names[np.isfinite(visit[1]).all(axis=1).argmin() % len(self._names)]
            raise ValueError(f"agent {agent!r}: the environment gave a NaN or infinite observation")
        return visit

    def act(self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator) -> Arrays:
        """`Actor.act`, for the next step of the rollout."""
        self._masks.append(masks)
        self._draws.append(self._actor.draw(*self._visit(states), masks, rng))
        return self._actor.parts.actions(self._draws[-1])

    def finish(self, rollout: Rollout, last: Arrays, cut: Mapping[int, Arrays]) -> Experience:
        """The experience, given the `last` states and the actor's part of `cut_states`."""
        acted = rollout.acted.take(self._positions, axis=2)
        steps, copies, agents = acted.shape
        self._visit(last)
        next_visits = np.arange(copies * agents, (steps + 1) * copies * agents).reshape(acted.shape)
        times, count = [rollout.times.repeat(agents)], (steps + 1) * copies * agents
        for t, states in cut.items():
            is_cut = rollout.is_cut[t].take(self._positions, axis=1)
            if added := int(is_cut.sum()):
                self._visit(tuple([x[is_cut] for x in states]))
                times.append(rollout.times[t, is_cut.nonzero()[0]] + 1)
                next_visits[t][is_cut], count = np.arange(count, count + added), count + added
        discrete, values = map(np.concatenate, zip(*self._visits))
        numbers = np.arange(count)
        if not values.shape[1]:
            rows, numbers = distinct(discrete)
            discrete, values = discrete.take(rows, axis=0), values[: len(rows)]

        samples = slice(acted.size) if acted.all() else np.flatnonzero(acted)
        draws = Draws._make(np.concatenate(parts)[samples] for parts in zip(*self._draws))
        masks = None
        if any(given is not None for given in self._masks):
            free = np.ones((copies * agents, self._actor.parts.logits), bool)
            masks = np.concatenate([free if x is None else x for x in self._masks])[samples]
        return Experience(
            discrete, values, numbers, np.concatenate(times), next_visits, samples, masks, draws
        )
