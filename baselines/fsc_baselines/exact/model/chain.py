"""Exact values and advantages of a joint policy, on the Markov chain of a game and its memories."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.model import kernels
from fsc_baselines.exact.model.factorisation import factorise
from fsc_baselines.exact.model.graph import Graph, check_fits

# For each agent, probabilities of shape (information states, actions).
PolicyTables = Sequence[np.ndarray]

MAX_KEPT = 60_000_000  # masses kept from the forward pass over a horizon
_TOLERANCE = 1e-13
_EMPTY = np.zeros(0)


@dataclass(frozen=True)
class PolicyEvaluation:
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
class WarmStart:
    """The previous policy's solution, from which a search evaluates the next one approximately.

    An endless chain then makes just one sweep each way, from its last solution. With `optimism`
    k, a choice is worth log E[exp(k Q)] / k over everyone's actions, so an agent gives more weight
    to the chance that the others do their part. That leads out of safe but poor conventions.
    """

    optimism: float = 0.0
    mass: np.ndarray | None = None
    values: dict[int, np.ndarray] = field(default_factory=dict)


class StepRange(NamedTuple):
    """The index ranges that cover all that can be reached at one time step."""

    blocks: tuple[int, int]
    nodes: slice
    cells: tuple[int, int]
    afterstates: tuple[int, int]


class Chain:
    """The Markov chain of a game and a memory, which evaluates joint policies exactly.

    The joint transition matrix is never formed: a step applies one agent's policy at a time.
    `sweeps` counts those of an endless chain's exact solutions, and `check_time` comes before each.
    """

    def __init__(self, graph: Graph, discount: float, *, deferred: bool | None = None) -> None:
        self.graph = graph
        self.discount = discount
        self.horizon = graph.horizon
        self.factors = factors = factorise(graph, deferred)
        self.agents = range(len(graph.shapes))
        self.is_common = bool((graph.rewards == graph.rewards[:, :1]).all())
        rewards = graph.rewards[:, :1] if self.is_common else graph.rewards
        self.rewards = np.ascontiguousarray(rewards[graph.afterstate_branch].T)
        self._ends = np.cumsum([0, *map(math.prod, graph.shapes)]).tolist()
        self._cells = np.zeros(len(factors.to_afterstates.offsets) - 1)
        self._afterstates = np.zeros(len(graph.afterstate_branch))
        self._start = np.zeros(len(factors.policy_offsets))
        kernels.propagate(*factors.to_nodes, 0, 1, np.ones(1), 1.0, self._start)
        self.whole = self._span(0, len(self._start))
        self.spans = self._unroll(graph.horizon or 0)
        self.sweeps = 0
        self.check_time: Callable[[], None] = lambda: None

    @property
    def cost(self) -> float:
        """About how many seconds a warm-started evaluation takes, modelled and not measured."""
        spans = self.spans or [self.whole]
        passes = sum(span.nodes.stop - span.nodes.start for span in spans) / len(self._start)
        work = (passes * self.factors.cost + 10_000 * len(spans)) * (1 + len(self.rewards))
        return 1e-9 * (work + 30 * self._ends[-1] + 50_000 * len(self.agents))

    def uniform(self) -> list[np.ndarray]:
        """The policy that picks every action with the same probability."""
        return [np.full(shape, 1 / shape[1]) for shape in self.graph.shapes]

    def values(self, policy: PolicyTables) -> np.ndarray:
        """Each agent's expected discounted return."""
        return self.evaluate(policy, agents=()).values

    def total(self, policy: PolicyTables, payoffs: np.ndarray) -> float:
        """The expected discounted sum of `payoffs[state, joint action]`, such as a potential."""
        _, flow, _ = self._forward(self.flatten(policy), None, keep=False)
        rows = self.graph.afterstate_branch // self.graph.row_branches
        return float(flow @ np.append(payoffs, 0.0)[rows])

    def visits(self, mass: np.ndarray) -> list[np.ndarray]:
        """Each agent's D, from the `mass` of an evaluation."""
        visits = self._visits(mass)
        parts = np.split(visits, self._ends[1:-1])
        return [part[::choices] for part, (_, choices) in zip(parts, self.graph.shapes)]

    def evaluate(
        self,
        policy: PolicyTables,
        agents: Sequence[int] | None = None,
        warm_start: WarmStart | None = None,
    ) -> PolicyEvaluation:
        """The values, and the advantages of `agents`; by default, of everyone."""
        agents = self.agents if agents is None else agents
        flat = self.flatten(policy)
        mass, flow, masses = self._forward(flat, warm_start, keep=bool(agents))
        evaluation = PolicyEvaluation(
            np.resize(self.rewards @ flow, len(self.agents)), {}, {}, {}, mass
        )
        visits = self._visits(mass) if agents else _EMPTY
        gradients: dict[int, np.ndarray] = {}
        for agent in agents:
            reward = 0 if self.is_common else agent
            if reward not in gradients:
                gradients[reward] = self._backward(flat, reward, mass, masses, warm_start)
            own, shape = slice(*self._ends[agent : agent + 2]), self.graph.shapes[agent]
            q = np.zeros(math.prod(shape))
            # Near underflow the ratio is noise, so such states count as unvisited.
            np.divide(gradients[reward][own], visits[own], out=q, where=visits[own] > 1e-290)
            if warm_start and warm_start.optimism:
                q = np.log(np.maximum(q, 1e-290)) / warm_start.optimism
            evaluation.visits[agent] = visits[own][:: shape[1]]
            evaluation.q[agent] = q = q.reshape(shape)
            evaluation.advantages[agent] = q - np.einsum("hu,hu->h", policy[agent], q)[:, None]
        return evaluation

    def _visits(self, mass: np.ndarray) -> np.ndarray:
        """D for each entry of the flat policy."""
        factors, visits = self.factors, np.zeros(self._ends[-1])
        kernels.visit(
            factors.policy_offsets,
            factors.widths,
            factors.starts,
            factors.observation_probability,
            mass,
            visits,
        )
        return visits

    def flatten(self, policy: PolicyTables) -> np.ndarray:
        """All the agents' tables end to end, as the kernels read them."""
        shapes = [table.shape for table in policy]
        if shapes != self.graph.shapes:
            raise ValueError(f"the policy's tables have shapes {shapes}, not {self.graph.shapes}")
        return np.concatenate(policy, axis=None, dtype=np.float64)

    def _span(self, first: int, last: int) -> StepRange:
        starts = self.factors.starts
        blocks = (int(starts.searchsorted(first, "right")) - 1, int(starts.searchsorted(last)))
        size = int(self.factors.widths.prod())
        cells = (blocks[0] * size, blocks[1] * size)
        nodes = slice(int(starts[blocks[0]]), int(starts[blocks[1]]))
        return StepRange(blocks, nodes, cells, self.factors.to_afterstates.reach(*cells))

    def _unroll(self, horizon: int) -> list[StepRange]:
        following = cache(
            lambda afterstates: self._span(*self.factors.to_nodes.reach(*afterstates))
        )
        spans, afterstates, kept = [], (0, 1), 0
        for _ in range(horizon):
            spans.append(following(afterstates))
            afterstates = spans[-1].afterstates
            kept += spans[-1].nodes.stop - spans[-1].nodes.start
            check_fits("joint states over all its steps", kept, MAX_KEPT)
        return spans

    def _step_forward(
        self, flat: np.ndarray, span: StepRange, mass: np.ndarray, out: np.ndarray
    ) -> None:
        """Move `mass` to the afterstates, and add it, discounted, to the nodes in `out`."""
        factors = self.factors
        blocks = (flat, factors.policy_offsets, factors.widths, factors.starts, *span.blocks)
        kernels.act(*blocks, mass, self._cells)
        self._afterstates[slice(*span.afterstates)] = 0
        kernels.propagate(*factors.to_afterstates, *span.cells, self._cells, 1.0, self._afterstates)
        kernels.propagate(
            *factors.to_nodes, *span.afterstates, self._afterstates, self.discount, out
        )

    def _step_backward(
        self,
        flat: np.ndarray,
        span: StepRange,
        reward: int,
        mass: np.ndarray,
        values: np.ndarray,
        gradient: np.ndarray = _EMPTY,
        optimism: float = 0.0,
    ) -> None:
        """Replace the nodes' `values` by those of one step earlier."""
        factors, rewards = self.factors, self.rewards[reward]
        kernels.expect(
            *factors.to_nodes, *span.afterstates, values, self.discount, rewards, self._afterstates
        )
        if optimism:
            afterstates = self._afterstates[slice(*span.afterstates)]
            top = afterstates.max()
            afterstates -= top
            afterstates *= optimism
            np.exp(np.maximum(afterstates, -500.0, out=afterstates), out=afterstates)
        kernels.expect(
            *factors.to_afterstates, *span.cells, self._afterstates, 1.0, _EMPTY, self._cells
        )
        blocks = (flat, factors.policy_offsets, factors.widths, factors.starts, *span.blocks)
        kernels.back_up(*blocks, mass, self._cells, values, gradient, bool(optimism))
        if optimism:
            values[span.nodes] = np.log(values[span.nodes]) / optimism + top

    def _forward(
        self, flat: np.ndarray, warm_start: WarmStart | None, *, keep: bool
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The discounted visits to nodes and afterstates, and to the nodes at each step."""
        if self.horizon is None:
            return self._solve_mass(flat, warm_start), self._afterstates, []
        total, flow = np.zeros_like(self._start), np.zeros_like(self._afterstates)
        mass, following, masses = self._start.copy(), np.zeros_like(total), []
        for span in self.spans:
            self._step_forward(flat, span, mass, following)
            flow[slice(*span.afterstates)] += self._afterstates[slice(*span.afterstates)]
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
        warm_start: WarmStart | None,
    ) -> np.ndarray:
        """The derivative of one reward's value by the flat policy, which is D times Q."""
        gradient, values = np.zeros_like(flat), np.zeros_like(mass)
        optimism = warm_start.optimism if warm_start else 0.0
        if self.horizon is None:
            if warm_start is None:
                self._solve_values(flat, reward, mass, values)
            else:
                values = warm_start.values.setdefault(reward, values)
            self._step_backward(flat, self.whole, reward, mass, values, gradient, optimism)
            return gradient
        mass = np.zeros_like(mass)
        for span, kept in zip(self.spans[::-1], masses[::-1]):
            mass[span.nodes] = kept
            self._step_backward(flat, span, reward, mass, values, gradient, optimism)
        return gradient

    # Plain sweeps keep every mass positive, and so Q a true average even where D is 1e-100.
    # A Krylov solver would leave noise there, which the natural gradient does not damp.

    @property
    def enough_sweeps(self) -> int:
        """The number of steps after which the discount falls below the tolerance."""
        return 2 + int(math.log(_TOLERANCE) / math.log(max(self.discount, 1e-9)))

    def _sweep(self) -> Iterator[None]:
        for _ in range(self.enough_sweeps):
            self.check_time()
            self.sweeps += 1
            yield

    def _solve_mass(self, flat: np.ndarray, warm_start: WarmStart | None) -> np.ndarray:
        # Starting with the right total, sweeps converge as fast as the chain mixes.
        mass = self._start / (1 - self.discount)
        if warm_start is not None:
            old, warm_start.mass = (
                mass if warm_start.mass is None else warm_start.mass,
                self._start.copy(),
            )
            self._step_forward(flat, self.whole, old, warm_start.mass)
            return warm_start.mass
        for _ in self._sweep():
            old, mass = mass, self._start.copy()
            self._step_forward(flat, self.whole, old, mass)
            if np.abs(mass - old).sum() < _TOLERANCE:
                break
        return mass

    def _solve_values(
        self, flat: np.ndarray, reward: int, mass: np.ndarray, values: np.ndarray
    ) -> None:
        scale = np.abs(self.rewards[reward]).max()
        for _ in self._sweep():
            old = values.copy()
            self._step_backward(flat, self.whole, reward, mass, values)
            change = values - old
            if np.ptp(change) <= _TOLERANCE * scale:
                break
        values += change.mean() * self.discount / (1 - self.discount)  # the rest of the series
