"""Upper bounds on the value of a partially observed problem, from a graph of beliefs.

A belief that is not expanded takes the value it would have if its state were revealed. Expanding
the beliefs that the optimistic plan reaches can only lower that, so the bound is sound whenever
the work stops, and exact once the plan reaches no more of them.

Beliefs that nearly agree share a node. That is sound too: values are convex, so a belief b is
worth at most the value of its part l * c that lies along a known belief c, plus that of the rest,
b - l * c, with its state revealed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fsc_baselines.exact.model.graph import check_fits
from fsc_baselines.numbering import Numbering
from fsc_wrappers.games import entries_of

_BATCH = 1_200_000  # action values of successors, listed at a time
_MAX_NUMBERS = 20_000_000  # kept in the graph
_COARSER = ((0.1, 1e-4), (0.01, 1e-6))  # (grain, floor): coarser graphs get deeper in the same time
_NEGLIGIBLE = 1e-10  # a discounted chance of reaching a belief


class Successors(NamedTuple):
    """The outcomes of some state-action pairs. `pair` is the position of each, and is sorted."""

    pair: np.ndarray
    observation: np.ndarray
    state: np.ndarray
    probability: np.ndarray


class Beliefs(NamedTuple):
    """Sparse rows of weights over states, each row in order of state."""

    offsets: np.ndarray
    state: np.ndarray
    weight: np.ndarray

    @property
    def row(self) -> np.ndarray:
        """The row of each entry."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum, within each row, an array that has a value for each entry."""
        return np.asarray(np.add.reduceat(values, self.offsets[:-1]))

    def normalised(self) -> Beliefs:
        """Each row scaled to sum to 1."""
        return self._replace(weight=self.weight / self.sums(self.weight)[self.row])

    def pick(self, rows: np.ndarray) -> Beliefs:
        """Some of the rows."""
        _, entry = entries_of(rows, self.offsets, limit=None)
        offsets = np.append(0, (self.offsets[rows + 1] - self.offsets[rows]).cumsum())
        return Beliefs(offsets, self.state[entry], self.weight[entry])


def filter_beliefs(
    beliefs: Beliefs, actions: int, follow: Callable[[np.ndarray, np.ndarray], Successors]
) -> tuple[np.ndarray, np.ndarray, Beliefs]:
    """Bayes' rule, unnormalised, for each belief, action and possible observation.

    Returns `belief * actions + action`, in order, then the observations and the new beliefs.
    """
    pairs = np.arange((len(beliefs.offsets) - 1) * actions)
    pair, entry = entries_of(pairs // actions, beliefs.offsets, limit=None)
    after = follow(beliefs.state[entry], pair % actions)
    weight = beliefs.weight[entry][after.pair] * after.probability
    is_possible = weight > 0
    edges, cells = Numbering(2), Numbering(2)
    edge = edges.add(pair[after.pair[is_possible]], after.observation[is_possible])
    weight = np.bincount(cells.add(edge, after.state[is_possible]), weight[is_possible])
    edge, state = cells.rows.T
    order = (edge * (state.max() + 1) + state).argsort()
    offsets = np.append(0, np.bincount(edge).cumsum())
    return edges.rows[:, 0], edges.rows[:, 1], Beliefs(offsets, state[order], weight[order])


class BeliefModel(ABC):
    """A POMDP, as the belief graph reads it. Action 0 in state `start` begins the episode."""

    actions: int
    start: int
    branching: float  # about how many successors a state-action pair has
    rewards: np.ndarray  # (states, actions)
    horizon: int | None
    discount: float

    @abstractmethod
    def follow(self, states: np.ndarray, actions: np.ndarray) -> Successors:
        """The outcomes of each pair of a state and an action."""

    @abstractmethod
    def revealed(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Upper bounds on Q, of shape (len(states), actions), if the state is fully observed."""

    def choose(
        self,
        offsets: np.ndarray,
        observations: np.ndarray,
        values: np.ndarray,
        is_stale: np.ndarray,
    ) -> np.ndarray:
        """The best action after each observation, given `values[edge, action]`.

        An edge is a belief, an action and the observation that followed. `offsets` groups the
        edges by belief and action. A group is stale if its values changed; others may be skipped.
        """
        return np.asarray(values.argmax(axis=1))


@dataclass
class _Expansion:
    """Beliefs that were expanded together. A pair is one of them with an action."""

    nodes: np.ndarray
    rewards: np.ndarray  # (pairs,)
    discount: float
    pair: np.ndarray  # this and the rest: by edge
    observation: np.ndarray
    child: np.ndarray
    share: np.ndarray  # the weight that lies along the child's belief
    revealed: np.ndarray  # (edges, actions)
    values: np.ndarray
    chosen: np.ndarray


class BeliefGraph:
    """Beliefs merge if they agree to a factor of about 1 + `grain`, above a weight of `floor`."""

    def __init__(self, model: BeliefModel, *, grain: float = 1e-9, floor: float = 1e-12) -> None:
        self._model = model
        self._grain = grain
        self._floor = floor
        self._keys = Numbering(2)
        self._keys.add(np.array([-1]), np.array([0]))
        self._beliefs = Beliefs(np.array([0, 1]), np.array([model.start]), np.ones(1))
        self._steps = np.array([-1])
        self._is_open = np.array([False])
        self._revealed = np.zeros((1, model.actions))
        self._reductions = np.zeros(
            (1, model.actions)
        )  # how far expanding has lowered those values
        self._batches: list[_Expansion] = []
        self._numbers = 0
        self._expand(np.array([0]))
        self.is_exact = False

    def bound(self, out_of_time: Callable[[], bool], enough: float = -np.inf) -> float:
        """Expand until `out_of_time()`, or the bound is exact or down to `enough`."""
        while (bound := self._value_iteration(out_of_time)) > enough:
            reach = self._reach() * self._is_open
            order = reach.argsort()[::-1][: np.count_nonzero(reach > _NEGLIGIBLE)]
            self.is_exact = not len(order)
            if self.is_exact or out_of_time() or self._numbers > _MAX_NUMBERS:
                break
            model = self._model
            sizes = np.diff(self._beliefs.offsets)[order] * model.actions**2 * model.branching
            if sizes[0] > _MAX_NUMBERS:
                break
            self._expand(order[: 1 + sizes[1:].cumsum().searchsorted(_BATCH)])
        return bound

    def _expand(self, nodes: np.ndarray) -> None:
        model, beliefs = self._model, self._beliefs.pick(nodes)
        actions, discount = (model.actions, model.discount) if nodes[0] else (1, 1.0)
        pair, observation, children = filter_beliefs(beliefs, actions, model.follow)
        if not nodes[0]:
            check_fits("first action values", len(children.state) * model.actions, _MAX_NUMBERS)
        steps = (self._steps[nodes] + 1)[pair // actions] * (model.horizon is not None)
        revealed = self._reveal(children, steps)
        child, share = self._merge(children, steps)
        state_rewards = model.rewards[beliefs.state, :actions]
        rewards = beliefs.sums(state_rewards * beliefs.weight[:, None]).ravel()
        values, chosen = np.full_like(revealed, np.nan), np.zeros(len(pair), np.int64)
        self._batches.append(
            _Expansion(
                nodes, rewards, discount, pair, observation, child, share, revealed, values, chosen
            )
        )
        self._is_open[nodes] = False
        self._numbers += 2 * revealed.size + 5 * len(pair)

    def _reveal(self, beliefs: Beliefs, steps: np.ndarray) -> np.ndarray:
        values = self._model.revealed(beliefs.state, steps[beliefs.row])
        return beliefs.sums(values * beliefs.weight[:, None])

    def _merge(self, beliefs: Beliefs, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find or add each belief's node. Also returns the weight l that lies along the node's."""
        row = beliefs.row
        ratio = beliefs.weight / np.maximum.reduceat(beliefs.weight, beliefs.offsets[:-1])[row]
        kept = ratio >= self._floor
        offsets = np.append(0, np.bincount(row[kept]).cumsum())
        beliefs = Beliefs(offsets, beliefs.state[kept], beliefs.weight[kept])
        levels = np.rint(np.log(ratio[kept]) / self._grain).astype(np.int64)
        known = len(self._keys)
        nodes = self._keys.add(steps, beliefs.sums(_mix(_mix(beliefs.state) + levels)))
        distinct, firsts = np.unique(nodes, return_index=True)
        if len(firsts := firsts[distinct >= known]):
            self._append(beliefs.pick(firsts).normalised(), steps[firsts])
        along = self._beliefs.pick(nodes)
        if not (np.array_equal(along.offsets, offsets) and (along.state == beliefs.state).all()):
            return nodes, np.zeros(len(nodes))  # two hashes collided
        return nodes, np.minimum.reduceat(beliefs.weight / along.weight, offsets[:-1])

    def _append(self, new: Beliefs, steps: np.ndarray) -> None:
        old, revealed = self._beliefs, self._reveal(new, steps)
        new = new._replace(offsets=new.offsets[1:] + old.offsets[-1])
        self._beliefs = Beliefs._make(map(np.append, old, new))
        self._steps = np.append(self._steps, steps)
        self._is_open = np.append(self._is_open, steps + 1 != (self._model.horizon or 0))
        self._revealed = np.vstack([self._revealed, revealed])
        self._reductions = np.vstack([self._reductions, np.zeros_like(revealed)])
        self._numbers += 2 * (len(new.state) + revealed.size)

    def _value_iteration(self, out_of_time: Callable[[], bool]) -> float:
        """Back up the values, latest beliefs first. They only fall, and stay upper bounds."""
        tolerance = 1e-12 * float(np.abs(self._revealed).max())
        while True:
            fall = 0.0
            for batch in self._batches[:0:-1]:
                reductions = self._revealed[batch.nodes] - self._back_up(batch)
                reductions = np.maximum(reductions, self._reductions[batch.nodes])
                fall = max(fall, float((reductions - self._reductions[batch.nodes]).max()))
                self._reductions[batch.nodes] = reductions
            if fall <= tolerance or out_of_time():
                return float(self._back_up(self._batches[0])[0, 0])

    def _back_up(self, batch: _Expansion) -> np.ndarray:
        values = batch.revealed - batch.share[:, None] * self._reductions[batch.child]
        pairs = len(batch.rewards)
        is_stale = np.bincount(batch.pair, (values != batch.values).any(axis=1), pairs) > 0
        if is_stale.any():
            offsets = batch.pair.searchsorted(np.arange(pairs + 1))
            chosen = self._model.choose(offsets, batch.observation, values, is_stale)
            batch.values, batch.chosen = (
                values,
                np.where(is_stale[batch.pair], chosen, batch.chosen),
            )
        ahead = np.bincount(batch.pair, values[np.arange(len(values)), batch.chosen], pairs)
        return np.asarray(batch.rewards + batch.discount * ahead).reshape(len(batch.nodes), -1)

    def _reach(self) -> np.ndarray:
        """The discounted probability of reaching each belief under the optimistic plan."""
        actions, size = self._model.actions, self._reductions.size
        parts = [
            (
                batch.share * batch.discount,
                batch.child * actions + batch.chosen,
                batch.nodes[batch.pair // actions] * actions + batch.pair % actions,
            )
            for batch in self._batches
        ]
        weights, targets, sources = map(np.concatenate, zip(*parts))
        flows = sparse.coo_array((weights, (targets, sources)), (size, size))
        flow, total = np.eye(1, size)[0], np.zeros(size)
        while flow.sum() > _NEGLIGIBLE:
            flow = flows @ flow
            is_new = (flow > 0) & (total == 0)
            total += flow
            if not is_new.any():
                break
        return np.asarray(total.reshape(-1, actions).sum(axis=1))


def _mix(numbers: np.ndarray) -> np.ndarray:
    mixed = (numbers + 1) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 31)) * 0x1CE4E5B9BF58476D
    return np.asarray(mixed ^ (mixed >> 29))


def tightest_bound(
    model: BeliefModel, deadline: Callable[[float], bool], enough: float = -np.inf
) -> tuple[float, bool]:
    """The lowest bound of a fine graph and of coarser ones, and whether it is exact.

    `deadline(share)` says whether that share of the time is spent.
    """
    fine = BeliefGraph(model)
    bound = fine.bound(lambda: deadline(0.15), enough)
    for grain, floor in _COARSER:
        if fine.is_exact or bound <= enough or deadline(1):
            return bound, fine.is_exact
        coarse = BeliefGraph(model, grain=grain, floor=floor)
        bound = min(bound, coarse.bound(lambda: deadline(1), enough))
    return min(bound, fine.bound(lambda: deadline(1), enough)), fine.is_exact
