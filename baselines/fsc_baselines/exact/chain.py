"""Exact values and advantages of a joint policy, on the Markov chain of a game and its memories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact import kernels
from fsc_baselines.exact.graph import Graph, check_fits
from fsc_baselines.exact.layouts import lay_out

Policy = Sequence[
    np.ndarray
]  # for each agent, probabilities of shape (information states, actions)

MAX_KEPT = 60_000_000  # masses kept from the forward pass over a horizon
_TOLERANCE = 1e-13
_NOTHING = np.zeros(0)


@dataclass(frozen=True)
class Evaluation:
    """A joint policy's values, and for each agent asked about its D, Q and A.

    D(h) is the discounted number of visits to the information state h. Where it is 0, so are Q and
    A. `mass` is the discounted number of visits to each node of the chain.
    """

    values: np.ndarray
    visits: dict[int, np.ndarray]
    q: dict[int, np.ndarray]
    advantages: dict[int, np.ndarray]
    mass: np.ndarray


@dataclass
class Tracker:
    """Carries an endless chain's last solution from one policy to the next, nearby one.

    With it, `evaluate` makes only `sweeps` sweeps each way, so its results lag behind the truth.
    """

    sweeps: int
    mass: np.ndarray | None = None
    values: dict[int, np.ndarray] = field(default_factory=dict)


class _Span(NamedTuple):
    """Ranges that hold everything that can be reached at one step."""

    blocks: tuple[int, int]
    nodes: slice
    cells: tuple[int, int]
    results: tuple[int, int]


class Chain:
    """The joint transition matrix is never formed: a step applies one agent's policy at a time."""

    def __init__(self, graph: Graph, discount: float, *, deferred: bool | None = None) -> None:
        self.graph = graph
        self.discount = discount
        self.horizon = graph.horizon
        self.layout = layout = lay_out(graph, deferred)
        self.agents = range(len(graph.shapes))
        self.is_common = bool((graph.rewards == graph.rewards[:, :1]).all())
        paid = graph.rewards[:, :1] if self.is_common else graph.rewards
        self._rewards = np.ascontiguousarray(paid[graph.result_row].T)
        self._ends = np.cumsum([0, *map(math.prod, graph.shapes)]).tolist()
        self._cells = np.zeros(len(layout.to_results.offsets) - 1)
        self._results = np.zeros(len(graph.result_row))
        self._start = np.zeros(len(layout.places))
        kernels.push(*layout.to_nodes, 0, 1, np.ones(1), 1.0, self._start)
        self._whole = self._span(0, len(self._start))
        self._spans = self._unroll(graph.horizon or 0)

    def uniform(self) -> list[np.ndarray]:
        """The policy that picks every action with the same probability."""
        return [np.full(shape, 1 / shape[1]) for shape in self.graph.shapes]

    def values(self, policy: Policy) -> np.ndarray:
        """Each agent's expected discounted return."""
        return self.evaluate(policy, agents=()).values

    def total(self, policy: Policy, payoffs: np.ndarray) -> float:
        """The expected discounted sum of `payoffs[state, joint action]`, such as a potential."""
        _, flow, _ = self._forward(self._flatten(policy), None, keep=False)
        return float(flow @ np.append(payoffs, 0.0)[self.graph.result_row])

    def evaluate(
        self, policy: Policy, agents: Sequence[int] | None = None, tracker: Tracker | None = None
    ) -> Evaluation:
        """The values, and the advantages of `agents`; by default, of everyone."""
        agents = self.agents if agents is None else agents
        layout, flat = self.layout, self._flatten(policy)
        mass, flow, masses = self._forward(flat, tracker, keep=bool(agents))
        result = Evaluation(np.resize(self._rewards @ flow, len(self.agents)), {}, {}, {}, mass)
        visits = np.zeros(len(flat) if agents else 0)
        if agents:
            kernels.visit(layout.places, layout.widths, layout.starts, layout.seen, mass, visits)
        gradients: dict[int, np.ndarray] = {}
        for agent in agents:
            reward = 0 if self.is_common else agent
            if reward not in gradients:
                gradients[reward] = self._backward(flat, reward, mass, masses, tracker)
            own, shape = slice(*self._ends[agent : agent + 2]), self.graph.shapes[agent]
            q = np.zeros(math.prod(shape))
            # Near underflow the ratio is noise, so such states count as unvisited.
            np.divide(gradients[reward][own], visits[own], out=q, where=visits[own] > 1e-290)
            result.visits[agent] = visits[own][:: shape[1]]
            result.q[agent] = q = q.reshape(shape)
            result.advantages[agent] = q - np.einsum("hu,hu->h", policy[agent], q)[:, None]
        return result

    def _flatten(self, policy: Policy) -> np.ndarray:
        shapes = [table.shape for table in policy]
        if shapes != self.graph.shapes:
            raise ValueError(f"the policy's tables have shapes {shapes}, not {self.graph.shapes}")
        return np.concatenate(policy, axis=None, dtype=np.float64)

    def _span(self, first: int, last: int) -> _Span:
        starts = self.layout.starts
        blocks = (int(starts.searchsorted(first, "right")) - 1, int(starts.searchsorted(last)))
        size = int(self.layout.widths.prod())
        cells = (blocks[0] * size, blocks[1] * size)
        nodes = slice(int(starts[blocks[0]]), int(starts[blocks[1]]))
        return _Span(blocks, nodes, cells, self.layout.to_results.reach(*cells))

    def _unroll(self, horizon: int) -> list[_Span]:
        following = cache(lambda results: self._span(*self.layout.to_nodes.reach(*results)))
        spans, results, kept = [], (0, 1), 0
        for _ in range(horizon):
            spans.append(following(results))
            results = spans[-1].results
            kept += spans[-1].nodes.stop - spans[-1].nodes.start
            check_fits("joint states over all its steps", kept, MAX_KEPT)
        return spans

    def _advance(self, flat: np.ndarray, span: _Span, mass: np.ndarray, out: np.ndarray) -> None:
        """Move `mass` to the results, and add it, discounted, to the nodes in `out`."""
        layout = self.layout
        blocks = (flat, layout.places, layout.widths, layout.starts, *span.blocks)
        kernels.act(*blocks, mass, self._cells)
        self._results[slice(*span.results)] = 0
        kernels.push(*layout.to_results, *span.cells, self._cells, 1.0, self._results)
        kernels.push(*layout.to_nodes, *span.results, self._results, self.discount, out)

    def _retreat(
        self,
        flat: np.ndarray,
        span: _Span,
        reward: int,
        mass: np.ndarray,
        values: np.ndarray,
        gradient: np.ndarray,
    ) -> None:
        """Replace the nodes' `values` by those of one step earlier."""
        layout, paid = self.layout, self._rewards[reward]
        kernels.pull(*layout.to_nodes, *span.results, values, self.discount, paid, self._results)
        kernels.pull(*layout.to_results, *span.cells, self._results, 1.0, _NOTHING, self._cells)
        blocks = (flat, layout.places, layout.widths, layout.starts, *span.blocks)
        kernels.back_up(*blocks, mass, self._cells, values, gradient)

    def _forward(
        self, flat: np.ndarray, tracker: Tracker | None, *, keep: bool
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The discounted visits to nodes and to results, and to the nodes at each step."""
        if self.horizon is None:
            return self._settle_mass(flat, tracker), self._results, []
        total, flow = np.zeros_like(self._start), np.zeros_like(self._results)
        mass, following, masses = self._start.copy(), np.zeros_like(total), []
        for span in self._spans:
            self._advance(flat, span, mass, following)
            flow[slice(*span.results)] += self._results[slice(*span.results)]
            total[span.nodes] += mass[span.nodes]
            if keep:
                masses.append(mass[span.nodes].copy())
            mass[span.nodes] = 0
            mass, following = following, mass
        return total, flow, masses

    def _backward(
        self,
        flat: np.ndarray,
        reward: int,
        mass: np.ndarray,
        masses: list[np.ndarray],
        tracker: Tracker | None,
    ) -> np.ndarray:
        """The derivative of one reward's value by the flat policy, which is D times Q."""
        gradient = np.zeros_like(flat)
        if self.horizon is None:
            values = self._settle_values(flat, reward, mass, tracker)
            self._retreat(flat, self._whole, reward, mass, values, gradient)
            return gradient
        values, mass = np.zeros_like(mass), np.zeros_like(mass)
        for span, kept in zip(self._spans[::-1], masses[::-1]):
            mass[span.nodes] = kept
            self._retreat(flat, span, reward, mass, values, gradient)
        return gradient

    # Plain sweeps keep every mass positive, and so Q a true average even where D is 1e-100.
    # A Krylov solver would leave noise there, which the natural gradient does not damp.

    @property
    def _enough_sweeps(self) -> int:
        return 2 + int(math.log(_TOLERANCE) / math.log(max(self.discount, 1e-9)))

    def _settle_mass(self, flat: np.ndarray, tracker: Tracker | None) -> np.ndarray:
        # Starting with the right total, sweeps converge as fast as the chain mixes.
        mass, sweeps = self._start / (1 - self.discount), self._enough_sweeps
        if tracker is not None and tracker.mass is not None:
            mass, sweeps = tracker.mass, tracker.sweeps
        for _ in range(sweeps):
            old, mass = mass, self._start.copy()
            self._advance(flat, self._whole, old, mass)
            if sweeps > 5 and np.abs(mass - old).sum() < _TOLERANCE:
                break
        if tracker is not None:
            tracker.mass = mass
        return mass

    def _settle_values(
        self, flat: np.ndarray, reward: int, mass: np.ndarray, tracker: Tracker | None
    ) -> np.ndarray:
        if tracker is not None and reward in tracker.values:
            for _ in range(tracker.sweeps - 1):
                self._retreat(flat, self._whole, reward, mass, tracker.values[reward], _NOTHING)
            return tracker.values[reward]
        values, scale = np.zeros_like(mass), np.abs(self._rewards[reward]).max()
        for _ in range(self._enough_sweeps):
            old = values.copy()
            self._retreat(flat, self._whole, reward, mass, values, _NOTHING)
            change = values - old
            if np.ptp(change) <= _TOLERANCE * scale:
                break
        values += change.mean() * self.discount / (1 - self.discount)  # the rest of the series
        if tracker is not None:
            tracker.values[reward] = values
        return values
