"""Point-based backups for one agent, while the others' policy graphs stay as they are."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fsc_baselines.exact.policy_graphs import kernels
from fsc_baselines.exact.policy_graphs.model import Layer, Model, Nodes, Widths
from fsc_wrappers.games import entries_of

NEGLIGIBLE = 1e-3  # an entry of a belief in an endless game, over its largest


class Beliefs(NamedTuple):
    """Unnormalised beliefs of one agent, as sparse rows over the state and the others' nodes."""

    starts: np.ndarray
    places: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> Beliefs:
        _, entries = entries_of(rows, self.starts, limit=None)
        starts = np.append(0, (self.starts[rows + 1] - self.starts[rows]).cumsum())
        return Beliefs(starts, self.places[entries], self.weights[entries])

    def extended(self, more: Beliefs) -> Beliefs:
        starts = np.append(self.starts, self.starts[-1] + more.starts[1:])
        return Beliefs(starts, *map(np.concatenate, zip(self[1:], more[1:])))

    @property
    def totals(self) -> np.ndarray:
        """Each one's mass."""
        sums = np.add.reduceat(np.append(self.weights, 0.0), self.starts[:-1])
        return np.where(self.starts[1:] > self.starts[:-1], sums, 0.0)

    def normalised(self) -> Beliefs:
        return self._replace(weights=self.weights / self.totals.repeat(np.diff(self.starts)))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """A place from each of some normalised beliefs."""
        points = np.arange(len(self.starts) - 1) + rng.random(len(self.starts) - 1)
        return np.asarray(self.places.take(self.weights.cumsum().searchsorted(points), mode="clip"))


class Outlook(NamedTuple):
    """What follows some beliefs: the next `beliefs` by action and observation, and the rewards."""

    beliefs: Beliefs
    rewards: np.ndarray  # (beliefs, actions)

    def rows(self, actions: np.ndarray) -> np.ndarray:
        """Those of the next beliefs, given an action for each one: (beliefs, observations)."""
        observations = (len(self.beliefs.starts) - 1) // self.rewards.size
        pairs = np.arange(len(actions)) * self.rewards.shape[1] + actions
        return np.asarray(pairs[:, None] * observations + np.arange(observations))


def draw_heavy(weights: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` distinct places of some weight, the heavier more likely and sooner."""
    order = (weights * rng.exponential(size=len(weights))).argsort()[::-1]
    return order[: min(np.count_nonzero(weights), most)]


class View:
    """The POMDP that one agent faces at a layer, where the others' nodes are hidden state."""

    def __init__(self, model: Model, layer: Layer, after: Widths, agent: int) -> None:
        self._model = model
        self._agent = agent
        self._others = model.joint(layer, after, without=agent)
        self._width = math.prod(after) // after[agent]

    def beliefs(self, mass: np.ndarray, least: float = 0.0) -> Beliefs:
        """That of each of the agent's nodes, without the entries up to `least`."""
        rows = np.moveaxis(mass, self._agent + 1, 0).reshape(mass.shape[self._agent + 1], -1)
        kept = np.flatnonzero(rows > least)
        starts = kept.searchsorted(np.arange(len(rows) + 1) * rows.shape[1])
        return Beliefs(starts, kept % rows.shape[1], rows.ravel()[kept])

    def outlook(self, beliefs: Beliefs, least: float = 0.0) -> Outlook:
        """What each action leads to, without entries below that share of their belief's largest."""
        model, agent = self._model, self._agent
        own = np.arange(model.tables.action_counts[agent]) * model.strides[agent]
        seen = model.observations[agent], model.tables.observation_counts[agent]
        model.count(6e4 + len(beliefs.places) * len(own) * (8 * model.branching + 8))
        *after, rewards = kernels.successors(
            model.rules, *self._others, self._width, own, *seen, *beliefs, least
        )
        return Outlook(Beliefs(*after), rewards)

    def observed_actions(self) -> np.ndarray:
        """In an endless game, the best action in each hidden state for an agent that sees it."""
        size, discount = len(self._model.rewards) * self._width, self._model.discount
        certain = Beliefs(np.arange(size + 1), np.arange(size), np.ones(size))
        (starts, places, weights), rewards = self.outlook(certain)
        by_action = starts[:: (len(starts) - 1) // rewards.size]
        matrix, q = sparse.csr_array((weights, places, by_action), (rewards.size, size)), rewards
        matrix.sum_duplicates()
        for _ in range(int(min(3 / (1 - discount), 200))):
            self._model.count(matrix.nnz + 10 * q.size)
            q = rewards + discount * (matrix @ q.max(axis=1)).reshape(q.shape)
        return np.asarray(q.argmax(axis=1))

    def own_last(self, values: np.ndarray) -> np.ndarray:
        """A layer's values, with a row for each hidden state and a column for each own node."""
        moved = np.moveaxis(values, self._agent + 1, -1)
        return np.ascontiguousarray(moved).reshape(-1, moved.shape[-1])

    def best_nodes(
        self, beliefs: Beliefs, values: np.ndarray, margin: float = 0.0
    ) -> tuple[np.ndarray, ...]:
        """Each belief's first node within `margin` of the best `own_last` value, and its value."""
        self._model.count((len(beliefs.places) + 3 * len(beliefs.starts)) * values.shape[1] / 5)
        return tuple(kernels.best_nodes(*beliefs, values, margin))

    def back_up(
        self, outlook: Outlook, after: np.ndarray, margin: float
    ) -> tuple[Nodes, np.ndarray]:
        """The best new node for each belief, and its value, given the next `own_last` values.

        An edge is -1 if its observation cannot come.
        """
        shape = (*outlook.rewards.shape, self._model.tables.observation_counts[self._agent])
        edges, ahead = (x.reshape(shape) for x in self.best_nodes(outlook.beliefs, after, margin))
        q = outlook.rewards + self._model.discount * ahead.sum(axis=2)
        chosen = np.arange(len(q)), q.argmax(axis=1)
        return Nodes(chosen[1], edges[chosen]), q[chosen]

    def worth(self, outlook: Outlook, nodes: Nodes, after: np.ndarray) -> np.ndarray:
        """The value of a given node at each belief, in the terms of `back_up`."""
        rows = outlook.rows(nodes.actions)
        starts, places, weights = outlook.beliefs.take(rows.ravel())
        reached = after[places, nodes.edges.ravel().repeat(np.diff(starts))]
        ahead = Beliefs(starts[:: rows.shape[1]], places, weights * reached).totals
        rewards = outlook.rewards[np.arange(len(rows)), nodes.actions]
        return np.asarray(rewards + self._model.discount * ahead)
