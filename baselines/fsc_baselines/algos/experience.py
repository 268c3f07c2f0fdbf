"""What one actor saw and did in a rollout, collapsed to its distinct information states."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fsc_baselines.algos.rollout import Rollout
from fsc_baselines.networks.design import Encoder
from fsc_baselines.networks.features import Rows
from fsc_baselines.numbering import distinct
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.sampling import Draws
from fsc_baselines.tensors import take_rows
from fsc_wrappers.spaces import Arrays, namespace

_MOST_COMPARED = 2**11  # cells of a stack of grids; larger ones seldom repeat

Views = Sequence[Arrays]  # the actor's states, and then a central critic's if there is one


class Visited(NamedTuple):
    """The states that one network read."""

    rows: Rows  # each distinct one, as its encoder's `join` gives it
    states: np.ndarray  # for each visit, its row


class Experience(NamedTuple):
    """A *visit* is one agent's state at one step. Those of the rollout's steps come first."""

    visited: list[Visited]  # by the actor, and then by a central critic if there is one
    times: np.ndarray  # for each visit, its step of the episode
    next_visits: np.ndarray  # (steps, copies, agents): the visit that each step led to
    samples: slice | np.ndarray  # the visits in which an agent acted by its policy
    masks: np.ndarray | None  # this and `draws`: a row for each of `samples`
    draws: Draws


class RolloutBuffer:
    """Acts for an actor's agents, whose `positions` and `names` are given, and records it.

    A `random_share` of the actions are drawn uniformly, and are no samples of the policy.
    """

    def __init__(
        self,
        actor: NeuralActor,
        encoders: Sequence[Encoder],
        positions: list[int],
        names: list[object],
        random_share: float = 0.0,
    ) -> None:
        self._actor = actor
        self._encoders = encoders
        self._positions = positions
        self._names = names
        self._random_share = random_share
        self._is_random: list[np.ndarray] = []
        self._visits: list[list[Rows]] = []
        self._masks: list[np.ndarray | None] = []
        self._draws: list[Draws] = []

    def _visit(self, views: Views) -> Rows:
        self._visits.append(visit := [x.join(own) for x, own in zip(self._encoders, views)])
        for _, values, *images in visit:
            for array in (values, *[x for x in images if x.is_floating_point()]):
                # The sum is quick, and may overflow. Only NaN and infinity times 0 are not 0.
                if array.shape[-1] and not math.isfinite(array.sum()) and (array * 0).sum() != 0:
                    row = int(((array * 0).reshape(len(array), -1).sum(1) != 0).nonzero()[0][0])
                    agent = self._names[row % len(self._names)]
                    raise ValueError(
                        f"agent {agent!r}: the environment gave a NaN or infinite observation"
                    )
        return visit[0]

    def act(self, views: Views, masks: np.ndarray | None, rng: np.random.Generator) -> Arrays:
        """`Actor.act`, for the next step of the rollout."""
        self._masks.append(masks := self._actor.parts.masks(masks))
        self._draws.append(self._actor.draw(self._visit(views), masks, rng, views[0][0]))
        actions = self._actor.parts.actions(self._draws[-1])
        if not self._random_share:
            return actions
        self._is_random.append(is_random := rng.random(len(actions[0])) < self._random_share)
        uniform = self._actor.parts.uniform(len(is_random), masks, rng)
        return tuple([np.where(is_random[:, None], *pair) for pair in zip(uniform, actions)])

    def finish(self, rollout: Rollout, last: Views, cut: Mapping[int, Views]) -> Experience:
        """The experience, given the `last` states and the actor's part of `cut_states`."""
        acted = rollout.acted.take(self._positions, axis=2)
        steps, copies, agents = acted.shape
        self._visit(last)
        next_visits = np.arange(copies * agents, (steps + 1) * copies * agents).reshape(acted.shape)
        times, count = [rollout.times.repeat(agents)], (steps + 1) * copies * agents
        for t, views in cut.items():
            is_cut = rollout.is_cut[t].take(self._positions, axis=1)
            if added := int(is_cut.sum()):
                self._visit([tuple([x[is_cut] for x in states]) for states in views])
                times.append(rollout.times[t, is_cut.nonzero()[0]] + 1)
                next_visits[t][is_cut], count = np.arange(count, count + added), count + added
        visited = [_collapsed(_joined(visits)) for visits in zip(*self._visits)]
        self._visits.clear()

        if self._is_random:
            acted = acted & ~np.reshape(self._is_random, acted.shape)
        samples = slice(acted.size) if acted.all() else np.flatnonzero(acted)
        draws = Draws._make(take_rows(x, samples) for x in _joined(self._draws))
        masks = None
        if any(given is not None for given in self._masks):
            free = np.ones((copies * agents, self._actor.parts.logits), bool)
            masks = np.concatenate([free if x is None else x for x in self._masks])[samples]
        return Experience(visited, np.concatenate(times), next_visits, samples, masks, draws)


def _joined(steps: Sequence[Rows]) -> Rows:
    return tuple([namespace(parts[0]).concat(parts, 0) for parts in zip(*steps)])


def _collapsed(rows: Rows) -> Visited:
    discrete, values, *images = rows
    are_grids = all(
        x.is_cpu and not x.is_floating_point() and x[0].numel() <= _MOST_COMPARED for x in images
    )
    if values.shape[1] or not are_grids or not isinstance(discrete, np.ndarray):
        return Visited(rows, np.arange(len(discrete)))
    firsts, numbers = distinct(discrete, *[x.reshape(len(x), -1).numpy() for x in images])
    return Visited(tuple([take_rows(x, firsts) for x in rows]), numbers)
