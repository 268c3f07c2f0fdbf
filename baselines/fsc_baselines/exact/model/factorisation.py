"""Two ways to factorise a chain's transition matrix for the kernels, and the choice between them.

*Observed*: a node is a joint state with its observations drawn, and a block is a reduced state.
This suits games in which an action has few outcomes.

*Deferred*: a node is an afterstate, and a block is a reduced afterstate. Each agent's policy is
applied for all its observations at once, as a matrix product, and only then are the cells weighted
by their probabilities. Joint states are never listed, which suits dense games and long windows.

`kernels.py` defines nodes, blocks and cells.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.model.graph import MAX_LINKS, Graph, check_fits
from fsc_baselines.numbering import Numbering

MAX_TABLE = 20_000_000  # entries of all the agents' policy tables
MAX_LISTED = 1_000_000  # joint states, where the caller needs each one listed
MAX_PRODUCTS = 4_000_000_000  # multiply-adds in one step


class SparseRows(NamedTuple):
    """A sparse matrix, by rows."""

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """A range that holds every target of a range of rows."""
        targets = self.targets[self.offsets[first] : self.offsets[last]]
        return (int(targets.min()), int(targets.max()) + 1) if len(targets) else (0, 0)


@dataclass(frozen=True, eq=False)
class Factorisation:
    """A step as three factors: from nodes to cells by the policy, to afterstates, to nodes."""

    policy_offsets: np.ndarray
    widths: np.ndarray
    starts: np.ndarray  # each block's first node
    observation_probability: np.ndarray  # (blocks, sum of widths): each observation's probability
    to_afterstates: SparseRows
    to_nodes: SparseRows
    information: np.ndarray  # (nodes, agents); if deferred, that of observation 0
    is_deferred: bool

    @property
    def cost(self) -> float:
        """About how many nanoseconds one pass takes."""
        links = len(self.to_afterstates.targets) + len(self.to_nodes.targets)
        return _cost(len(self.policy_offsets), len(self.starts) - 1, self.widths, links)


def factorise(graph: Graph, deferred: bool | None = None) -> Factorisation:
    """Build the factorisation asked for, or else the one with the cheaper step."""
    deferred = should_defer(graph, deferred)
    return _deferred(graph) if deferred else _observed(graph)


def should_defer(graph: Graph, deferred: bool | None = None) -> bool:
    """Whether to take the deferred form. Raises `TooLarge` if no allowed form fits."""
    check_fits("entries in its policy tables", sum(map(math.prod, graph.shapes)), MAX_TABLE)
    choices = np.array(graph.memory.choice_counts)
    live = graph.afterstate_reduced[graph.afterstate_reduced >= 0]
    outcomes = int(np.diff(graph.outcome_offsets)[live].sum())
    joint_states = int(np.bincount(graph.memory_carried)[graph.reduced_state_carried].sum())
    if deferred is False:
        check_fits("joint states", min(outcomes, joint_states), MAX_LISTED)
    sizes = {
        False: (min(outcomes, joint_states), len(graph.after), choices, outcomes),
        True: (
            len(live),
            len(graph.outcome_offsets) - 1,
            choices * graph.tables.observation_counts,
            len(graph.outcome_reduced_state) * graph.after[0].size,
        ),
    }
    alternatives = []
    for factors, (nodes, blocks, widths, links) in sizes.items():
        cells = math.prod(widths.tolist())
        held, products = max(links, blocks * cells), nodes * cells
        cost = _cost(nodes, blocks, widths, links)
        if deferred in (None, factors):
            alternatives.append(
                (held > MAX_LINKS or products > MAX_PRODUCTS, cost, factors, held, products)
            )
    _, _, factors, held, products = min(alternatives)
    check_fits("transitions", held, MAX_LINKS)
    check_fits("multiply-adds in a step", products, MAX_PRODUCTS)
    return factors


def _cost(nodes: int, blocks: int, widths: np.ndarray, links: int) -> float:
    cells = math.prod(widths.tolist())
    return float(links + 2 * blocks * cells + nodes * (cells / 16 + widths.sum() + 10))


def _observed(graph: Graph) -> Factorisation:
    live = np.flatnonzero(graph.afterstate_reduced >= 0)
    owner, reduced_states, probabilities = graph.outcomes(live)
    known = Numbering(2)
    nodes = known.add(reduced_states, graph.afterstate_memory[live][owner])
    order, rank, starts = _blocks(known.rows[:, 0])
    information = graph.information(known.rows[order, 1], known.rows[order, 0])
    widths = np.array(graph.memory.choice_counts)
    cells = np.arange(math.prod(graph.after.shape[:2]))
    return Factorisation(
        _policy_offsets(graph, information),
        widths,
        starts,
        np.ones((len(graph.after), widths.sum())),
        _branch_links(cells, len(cells), graph.after, graph.after_probability),
        _links(live[owner], len(graph.afterstate_branch), rank[nodes], probabilities),
        information,
        is_deferred=False,
    )


def _deferred(graph: Graph) -> Factorisation:
    observation_counts, choices = graph.tables.observation_counts, graph.memory.choice_counts
    live = np.flatnonzero(graph.afterstate_reduced >= 0)
    order, rank, starts = _blocks(graph.afterstate_reduced[live])
    information = graph.memory_views[graph.afterstate_memory[live[order]]] * observation_counts
    widths = np.multiply(observation_counts, choices)
    blocks, size = len(starts) - 1, int(widths.prod())
    strides = size // widths.cumprod()
    block = np.arange(blocks).repeat(np.diff(graph.outcome_offsets))
    observed = graph.reduced_state_observations[graph.outcome_reduced_state]
    chosen = np.indices(choices).reshape(len(choices), -1).T @ strides
    cells = np.add.outer(block * size + observed @ (strides * choices), chosen).ravel()
    observation_probability = [
        np.bincount(block * count + own, graph.outcome_probability, blocks * count)
        .reshape(blocks, count)
        .repeat(repeats, axis=1)
        for own, count, repeats in zip(observed.T, observation_counts, choices)
    ]
    targets = graph.after[graph.outcome_reduced_state]
    weights = graph.after_probability[graph.outcome_reduced_state]
    weights *= graph.outcome_probability[:, None, None]
    return Factorisation(
        _policy_offsets(graph, information),
        widths,
        starts,
        np.hstack(observation_probability),
        _branch_links(cells, blocks * size, targets, weights),
        _links(live, len(graph.afterstate_branch), rank, np.ones(len(live))),
        information,
        is_deferred=True,
    )


def _blocks(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort nodes by block: the order, its inverse, and where each block starts."""
    order = block.argsort(kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return order, rank, np.append(0, np.bincount(block).cumsum())


def _policy_offsets(graph: Graph, information: np.ndarray) -> np.ndarray:
    sizes = np.prod(graph.shapes, axis=1)
    policy_offsets = information * graph.memory.choice_counts + sizes.cumsum() - sizes
    return np.ascontiguousarray(policy_offsets, np.int32)


def _branch_links(
    cells: np.ndarray, count: int, after: np.ndarray, weights: np.ndarray
) -> SparseRows:
    """Link each cell to its afterstates, which lie along the last axis of `after`."""
    if after.shape[-1] == 1:
        return _links(cells, count, after.ravel(), weights.ravel())
    (kept,) = weights.ravel().nonzero()
    return _links(cells[kept // after.shape[-1]], count, after.take(kept), weights.take(kept))


def _links(rows: np.ndarray, count: int, targets: np.ndarray, weights: np.ndarray) -> SparseRows:
    order = rows.argsort(kind="stable")
    offsets = np.append(0, np.bincount(rows, minlength=count).cumsum())
    return SparseRows(offsets, targets.astype(np.int32)[order], weights[order])
