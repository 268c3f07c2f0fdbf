"""Policy iteration on deterministic controllers, for an endless game with a common reward.

Annealing settles what the agents mostly do. This mends the rare branches, one agent at a time: it
changes an entry of a table, or gives an entry a private copy of its next node, tuned to the beliefs
that arrive by that entry. A change is kept only if the exact value rises.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from fsc_baselines.exact.controllers import Controller
from fsc_baselines.exact.graph import Graph

MAX_STATES = 40_000  # a situation and a node of each agent
_MOST_CHANGES = 40
_TRIES = 3  # changes tried for one agent before moving on
_SLIGHT = 1e-6  # of the largest reward: a gain not worth a try


class _Play(NamedTuple):
    """Controllers, their discounted transition matrix over all states, and what they reach."""

    controllers: list[Controller]
    shape: tuple[int, ...]
    matrix: sparse.csr_array
    rewards: np.ndarray
    reached: np.ndarray
    mass: np.ndarray  # of each state reached
    value: float


class Refiner:
    """`graph` is that of the game with no memory. `work` counts modelled seconds."""

    def __init__(self, graph: Graph, discount: float) -> None:
        self._graph = graph
        self._after = graph.after[..., 0]  # with no memory, no row is split by its reward
        self._discount = discount
        self._counts = graph.tables.action_counts
        results = np.arange(len(graph.result_branch))
        owner, situations, chances = graph.outcomes(results)
        self._outcomes = sparse.csr_array(
            (chances, (owner, situations)), (len(results), len(graph.after))
        )
        self._rewards = graph.rewards[graph.result_branch, 0]
        self._slight = _SLIGHT * float(np.abs(self._rewards).max())
        self._most = MAX_STATES * 4 / max(4, self._outcomes.nnz / len(results))
        self.work = 0.0

    def fits(self, controllers: list[Controller]) -> bool:
        """Whether some controllers of one phase are small enough to refine."""
        return math.prod(self._shape(controllers)) <= self._most

    def refine(
        self, controllers: list[Controller], is_over: Callable[[], bool]
    ) -> tuple[list[Controller], float]:
        """Controllers of one phase that are at least as good, and their exact value."""
        play, agent, idle, changes = self._play(controllers), 0, 0, 0
        values = self._values(play)
        while idle < len(controllers) and changes < _MOST_CHANGES and not is_over():
            idle += 1
            for changed in self._changes(play, values, agent):
                trial = [*play.controllers[:agent], changed, *play.controllers[agent + 1 :]]
                if self.fits(trial) and (tried := self._play(trial)).value > play.value + 1e-9:
                    play, values, idle, changes = tried, self._values(tried), 0, changes + 1
                    break
            agent = (agent + 1) % len(controllers)
        refined = []
        for agent, controller in enumerate(play.controllers):
            # Every state reached counts, even if rounding has left it no mass.
            mass = np.maximum(play.mass, 1e-300)
            visits = np.bincount(self._entries(play, agent), mass, controller.actions.size)
            refined.append(controller._replace(visits=visits.reshape(controller.actions.shape)))
        return refined, play.value

    def _shape(self, controllers: list[Controller]) -> tuple[int, ...]:
        return (len(self._graph.after), *(each.actions.shape[1] for each in controllers))

    def _moves(
        self, controllers: list[Controller], states: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """In each state, the situation, and each agent's action and next node."""
        situations, *nodes = np.unravel_index(states, self._shape(controllers))
        entries = list(zip(controllers, nodes, self._graph.situation_observations[situations].T))
        actions = [each.actions[0, node, seen] for each, node, seen in entries]
        return situations, actions, [each.following[0, node, seen] for each, node, seen in entries]

    def _entries(self, play: _Play, agent: int) -> np.ndarray:
        """In each state reached, the entry of an agent's tables."""
        situations, *nodes = np.unravel_index(play.reached, play.shape)
        seen = self._graph.situation_observations[situations, agent]
        return np.asarray(nodes[agent] * self._graph.tables.observation_counts[agent] + seen)

    def _play(self, controllers: list[Controller]) -> _Play:
        shape = self._shape(controllers)
        size = math.prod(shape)
        situations, actions, following = self._moves(controllers, np.arange(size))
        # One more state stands for the start, which is result 0 with every agent at node 0.
        results = np.append(self._after[situations, np.ravel_multi_index(actions, self._counts)], 0)
        nodes = np.append(np.ravel_multi_index(following, shape[1:]), 0)
        rows = self._outcomes[results]
        columns = rows.indices * (size // shape[0]) + nodes.repeat(np.diff(rows.indptr))
        matrix = sparse.csr_array((rows.data, columns, rows.indptr), (size + 1, size + 1))
        order = breadth_first_order(matrix, size, return_predecessors=False)
        inner, reached = matrix[order][:, order[1:]], order[1:]
        system = sparse.eye_array(len(reached), format="csr") - self._discount * inner[1:]
        mass = np.atleast_1d(spsolve(system.T, inner[:1].toarray()[0]))
        rewards = self._rewards[results]
        self.work += 1e-3 + 1e-7 * size + 1e-8 * matrix.nnz + 1e-9 * inner.nnz**1.6
        value = float(mass @ rewards[reached])
        return _Play(controllers, shape, self._discount * matrix, rewards, reached, mass, value)

    def _values(self, play: _Play) -> np.ndarray:
        """Each state's value, up to a constant and closely enough to propose changes."""
        values = play.rewards
        for _ in range(100):
            for _ in range(10):
                old, values = values, play.rewards + play.matrix @ values
            self.work += 1e-4 + 2e-8 * play.matrix.nnz
            if np.ptp(values - old) <= self._slight:
                break
        return np.asarray(values[:-1].reshape(play.shape))

    def _gains(self, play: _Play, values: np.ndarray, agent: int) -> np.ndarray:
        """In each state reached, the advantage of each action and next node of one agent."""
        situations, actions, following = self._moves(play.controllers, play.reached)
        own = (np.arange(len(situations)), actions[agent], following.pop(agent))
        by_own_node = np.moveaxis(values, agent + 1, -1)
        q = np.empty((len(situations), self._counts[agent], play.shape[agent + 1]))
        for action in range(q.shape[1]):
            actions[agent] = np.full(len(situations), action)
            results = self._after[situations, np.ravel_multi_index(actions, self._counts)]
            rows = self._outcomes[results]
            others = (nodes.repeat(np.diff(rows.indptr)) for nodes in following)
            ahead = by_own_node[(rows.indices, *others)] * rows.data[:, None]
            q[:, action] = self._discount * np.add.reduceat(ahead, rows.indptr[:-1])
            q[:, action] += self._rewards[results, None]
        self.work += 1e-3 + 2e-8 * q.size
        return np.asarray(q.reshape(len(q), -1) - q[own][:, None])

    def _changes(self, play: _Play, values: np.ndarray, agent: int) -> Iterator[Controller]:
        """The changes of one agent's controller that promise most, to first order."""
        controller, gains = play.controllers[agent], self._gains(play, values, agent)
        _, nodes, sights = controller.actions.shape
        entries, size = self._entries(play, agent), nodes * sights
        flows = play.matrix[play.reached][:, play.reached].tocoo()
        by_edge = sparse.csr_array(
            (
                play.mass[flows.row] * flows.data,
                (entries[flows.row] * sights + entries[flows.col] % sights, flows.col),
            ),
            (size * sights, len(entries)),
        )
        copied = (by_edge @ gains).reshape(size, sights, -1)
        states = np.arange(len(entries))
        changed = sparse.csr_array((play.mass, (entries, states)), (size, len(entries))) @ gains
        # A copy costs a node, so a tie goes to the plain change.
        promises = np.append(changed.max(axis=1), 0.99 * copied.max(axis=2).sum(axis=1))
        for best in promises.argsort()[::-1][:_TRIES]:
            if promises[best] <= self._slight:
                return
            tables = np.stack([controller.actions[0], controller.following[0]])
            node, seen = divmod(best % size, sights)
            if best < size:
                tables[:, node, seen] = divmod(changed[best].argmax(), nodes)
            else:
                gain = copied[best - size]
                better = np.divmod(gain.argmax(axis=1), nodes)
                copy = np.where(gain.max(axis=1) > 0, better, tables[:, tables[1, node, seen]])
                tables = np.concatenate([tables, copy[:, None]], axis=1)
                tables[1, node, seen] = nodes
            yield Controller(tables[:1], tables[1:], np.ones(tables[:1].shape))
