"""Policy iteration on deterministic controllers, for an endless game with a common reward.

Annealing leaves rarely visited entries poorly trained. This improves them, one agent at a time: it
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

from fsc_baselines.exact.model.graph import Graph
from fsc_baselines.exact.search.controllers import ControllerTables

MAX_STATES = 40_000  # a reduced state and a node of each agent
_MAX_CHANGES = 40
_TRIES = 3  # changes tried for one agent before moving on
_MIN_GAIN = 1e-6  # of the largest reward: a gain not worth a try


class _ControllerChain(NamedTuple):
    """Controllers, their discounted transition matrix over all states, and what they reach."""

    controllers: list[ControllerTables]
    shape: tuple[int, ...]
    matrix: sparse.csr_array
    rewards: np.ndarray
    reached: np.ndarray
    mass: np.ndarray  # of each state reached
    value: float


class Refiner:
    """Improves controllers on `graph`, that of the game with no memory. `work` is modelled time."""

    def __init__(self, graph: Graph, discount: float) -> None:
        self._graph = graph
        self._after = graph.after[..., 0]  # with no memory, no row is split by its reward
        self._discount = discount
        self._counts = graph.tables.action_counts
        afterstates = np.arange(len(graph.afterstate_branch))
        owner, reduced_states, probabilities = graph.outcomes(afterstates)
        self._outcomes = sparse.csr_array(
            (probabilities, (owner, reduced_states)), (len(afterstates), len(graph.after))
        )
        self._rewards = graph.rewards[graph.afterstate_branch, 0]
        self._min_gain = _MIN_GAIN * float(np.abs(self._rewards).max())
        self._max_states = MAX_STATES * 4 / max(4, self._outcomes.nnz / len(afterstates))
        self.work = 0.0

    def fits(self, controllers: list[ControllerTables]) -> bool:
        """Whether some controllers of one phase are small enough to refine."""
        return math.prod(self._shape(controllers)) <= self._max_states

    def refine(
        self, controllers: list[ControllerTables], out_of_time: Callable[[], bool]
    ) -> tuple[list[ControllerTables], float]:
        """Controllers of one phase that are at least as good, and their exact value."""
        chain, agent, idle, changes = self._build_chain(controllers), 0, 0, 0
        values = self._values(chain)
        while idle < len(controllers) and changes < _MAX_CHANGES and not out_of_time():
            idle += 1
            for changed in self._changes(chain, values, agent):
                trial = [*chain.controllers[:agent], changed, *chain.controllers[agent + 1 :]]
                if (
                    self.fits(trial)
                    and (tried := self._build_chain(trial)).value > chain.value + 1e-9
                ):
                    chain, values, idle, changes = tried, self._values(tried), 0, changes + 1
                    break
            agent = (agent + 1) % len(controllers)
        refined = []
        for agent, controller in enumerate(chain.controllers):
            # Every state reached counts, even if rounding has left it no mass.
            mass = np.maximum(chain.mass, 1e-300)
            visits = np.bincount(self._entries(chain, agent), mass, controller.actions.size)
            refined.append(controller._replace(visits=visits.reshape(controller.actions.shape)))
        return refined, chain.value

    def _shape(self, controllers: list[ControllerTables]) -> tuple[int, ...]:
        return (len(self._graph.after), *(each.actions.shape[1] for each in controllers))

    def _decisions(
        self, controllers: list[ControllerTables], states: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """In each state, the reduced state, and each agent's action and next node."""
        reduced_states, *nodes = np.unravel_index(states, self._shape(controllers))
        entries = list(
            zip(controllers, nodes, self._graph.reduced_state_observations[reduced_states].T)
        )
        actions = [each.actions[0, node, observation] for each, node, observation in entries]
        return (
            reduced_states,
            actions,
            [each.next_node[0, node, observation] for each, node, observation in entries],
        )

    def _entries(self, chain: _ControllerChain, agent: int) -> np.ndarray:
        """In each state reached, the entry of an agent's tables."""
        reduced_states, *nodes = np.unravel_index(chain.reached, chain.shape)
        observation = self._graph.reduced_state_observations[reduced_states, agent]
        return np.asarray(nodes[agent] * self._graph.tables.observation_counts[agent] + observation)

    def _build_chain(self, controllers: list[ControllerTables]) -> _ControllerChain:
        shape = self._shape(controllers)
        size = math.prod(shape)
        reduced_states, actions, next_node = self._decisions(controllers, np.arange(size))
        # One more state stands for the start, afterstate 0 with every agent at node 0.
        afterstates = np.append(
            self._after[reduced_states, np.ravel_multi_index(actions, self._counts)], 0
        )
        nodes = np.append(np.ravel_multi_index(next_node, shape[1:]), 0)
        rows = self._outcomes[afterstates]
        columns = rows.indices * (size // shape[0]) + nodes.repeat(np.diff(rows.indptr))
        matrix = sparse.csr_array((rows.data, columns, rows.indptr), (size + 1, size + 1))
        order = breadth_first_order(matrix, size, return_predecessors=False)
        inner, reached = matrix[order][:, order[1:]], order[1:]
        system = sparse.eye_array(len(reached), format="csr") - self._discount * inner[1:]
        mass = np.atleast_1d(spsolve(system.T, inner[:1].toarray()[0]))
        rewards = self._rewards[afterstates]
        self.work += 1e-3 + 1e-7 * size + 1e-8 * matrix.nnz + 1e-9 * inner.nnz**1.6
        value = float(mass @ rewards[reached])
        return _ControllerChain(
            controllers, shape, self._discount * matrix, rewards, reached, mass, value
        )

    def _values(self, chain: _ControllerChain) -> np.ndarray:
        """Each state's value, up to a constant and closely enough to propose changes."""
        values = chain.rewards
        for _ in range(100):
            for _ in range(10):
                old, values = values, chain.rewards + chain.matrix @ values
            self.work += 1e-4 + 2e-8 * chain.matrix.nnz
            if np.ptp(values - old) <= self._min_gain:
                break
        return np.asarray(values[:-1].reshape(chain.shape))

    def _advantages(self, chain: _ControllerChain, values: np.ndarray, agent: int) -> np.ndarray:
        """In each state reached, the advantage of each action and next node of one agent."""
        reduced_states, actions, next_node = self._decisions(chain.controllers, chain.reached)
        own = (np.arange(len(reduced_states)), actions[agent], next_node.pop(agent))
        by_own_node = np.moveaxis(values, agent + 1, -1)
        q = np.empty((len(reduced_states), self._counts[agent], chain.shape[agent + 1]))
        for action in range(q.shape[1]):
            actions[agent] = np.full(len(reduced_states), action)
            afterstates = self._after[reduced_states, np.ravel_multi_index(actions, self._counts)]
            rows = self._outcomes[afterstates]
            others = (nodes.repeat(np.diff(rows.indptr)) for nodes in next_node)
            ahead = by_own_node[(rows.indices, *others)] * rows.data[:, None]
            q[:, action] = self._discount * np.add.reduceat(ahead, rows.indptr[:-1])
            q[:, action] += self._rewards[afterstates, None]
        self.work += 1e-3 + 2e-8 * q.size
        return np.asarray(q.reshape(len(q), -1) - q[own][:, None])

    def _changes(
        self, chain: _ControllerChain, values: np.ndarray, agent: int
    ) -> Iterator[ControllerTables]:
        """The changes to one agent's controller with the largest first-order gains."""
        controller, advantages = chain.controllers[agent], self._advantages(chain, values, agent)
        _, nodes, observations = controller.actions.shape
        entries, size = self._entries(chain, agent), nodes * observations
        flows = chain.matrix[chain.reached][:, chain.reached].tocoo()
        by_edge = sparse.csr_array(
            (
                chain.mass[flows.row] * flows.data,
                (entries[flows.row] * observations + entries[flows.col] % observations, flows.col),
            ),
            (size * observations, len(entries)),
        )
        copied = (by_edge @ advantages).reshape(size, observations, -1)
        states = np.arange(len(entries))
        changed = (
            sparse.csr_array((chain.mass, (entries, states)), (size, len(entries))) @ advantages
        )
        # A copy costs a node, so a tie goes to the plain change.
        estimates = np.append(changed.max(axis=1), 0.99 * copied.max(axis=2).sum(axis=1))
        for best in estimates.argsort()[::-1][:_TRIES]:
            if estimates[best] <= self._min_gain:
                return
            tables = np.stack([controller.actions[0], controller.next_node[0]])
            node, observation = divmod(best % size, observations)
            if best < size:
                tables[:, node, observation] = divmod(changed[best].argmax(), nodes)
            else:
                gain = copied[best - size]
                better = np.divmod(gain.argmax(axis=1), nodes)
                copy = np.where(
                    gain.max(axis=1) > 0, better, tables[:, tables[1, node, observation]]
                )
                tables = np.concatenate([tables, copy[:, None]], axis=1)
                tables[1, node, observation] = nodes
            yield ControllerTables(tables[:1], tables[1:], np.ones(tables[:1].shape))
