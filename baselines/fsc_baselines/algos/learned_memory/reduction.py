"""Reduces fitted registers to the few that matter, and those to a minimal automaton.

States are judged by a table of mean rewards and returns, with a cell for each state, action and
whatever else the policy sees. Each half of the episodes is predicted from the other.
"""

from __future__ import annotations

import numpy as np

from fsc_baselines.algos.learned_memory.traces import Trace
from fsc_baselines.compiled import compiled
from fsc_baselines.numbering import distinct
from fsc_wrappers.spaces import to_integers

_ROWS = 60_000
_PRIOR = 1.0  # samples' worth of the mean that ignores the state
_NEGLIGIBLE = 0.01  # of what the states explain
_MERGES_TRIED = 24  # for each state: the most visited others


def can_judge(trace: Trace) -> bool:
    """Whether observations and actions repeat often enough to fill a table."""
    contexts = _contexts(trace)
    return bool(contexts.max() < len(contexts) / 20)


def _contexts(trace: Trace) -> np.ndarray:
    return numbered(np.hstack([trace.known[:_ROWS], trace.actions[:_ROWS]]))


class Judge:
    """Scores any states of a trace's first steps by how well they predict `targets`."""

    def __init__(self, trace: Trace, targets: np.ndarray) -> None:
        self.starts = trace.times[:_ROWS] == 0
        self._episodes = np.cumsum(self.starts) - 1
        self._targets = targets[:_ROWS].astype(np.float64)
        self._acted = trace.acted[:_ROWS].astype(np.float64)
        self._contexts = _contexts(trace)
        self.without = self.errors(np.zeros(len(self.starts), np.int64))

    def errors(self, states: np.ndarray) -> np.ndarray:
        """Each episode's sum of squared errors, given a number for the state at each step."""
        cells = self._contexts * (states.max() + 1) + states
        cells = cells if cells.max() < len(cells) else distinct(cells[:, None])[1]
        arrays = self._contexts, cells, self._episodes, self._targets, self._acted
        return np.asarray(_errors(*arrays))

    def by_episode(self, errors: np.ndarray) -> np.ndarray:
        """Sum the errors of single steps."""
        return np.bincount(self._episodes, errors)

    def is_better(self, errors: np.ndarray, other: np.ndarray, share: float = _NEGLIGIBLE) -> bool:
        """Whether `errors` are less beyond chance, and by that share of what they explain."""
        gains = other - errors
        doubt = 2 * gains.std() * len(gains) ** 0.5
        return bool(gains.sum() > max(doubt, share * (self.without - errors).sum(), 1e-9))


def numbered(rows: np.ndarray) -> np.ndarray:
    """A number for each row, equal for equal rows."""
    return distinct(to_integers([rows]))[1] if rows.size else np.zeros(len(rows), np.int64)


def select_registers(judge: Judge, values: np.ndarray, most: int) -> list[int]:
    """The columns of `values` (steps, registers) that each add to the others, in `most` states."""
    chosen: list[int] = []
    states, errors = np.zeros(len(values), np.int64), judge.without
    while True:
        joined = {k: numbered(np.column_stack([states, x])) for k, x in enumerate(values.T)}
        tried = {k: judge.errors(x) for k, x in joined.items() if x.max() < most}
        best = min(tried, key=lambda k: tried[k].sum(), default=None)
        if best is None or not judge.is_better(tried[best], errors):
            return chosen
        chosen, states, errors = [*chosen, best], joined[best], tried[best]


def product(tables: np.ndarray, values: np.ndarray) -> np.ndarray:
    """One table [state, input] for registers with `tables` [register, value, input].

    Its states are the rows of `values` (steps, registers), the first of which is state 0. A move
    to any other stays put.
    """
    reached = values[np.sort(np.unique(numbered(values), return_index=True)[1])]
    numbers = {tuple(row): number for number, row in enumerate(reached.tolist())}
    moved = tables[np.arange(len(tables)), reached].swapaxes(1, 2).tolist()
    return np.array([[numbers.get(tuple(x), own) for x in row] for own, row in enumerate(moved)])


def minimised(
    judge: Judge, table: np.ndarray, inputs: np.ndarray, others: np.ndarray, most: int
) -> np.ndarray:
    """Merge states while the predictions get no worse, and until there are at most `most`.

    `inputs` are read after each step, and `others` are the states of the agent's other memory.
    """

    def assess(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = run_table(table, inputs, judge.starts)
        return judge.errors(others * len(table) + states), np.bincount(states, minlength=len(table))

    (full, visits), tried = assess(table), set[int]()
    while (order := np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]).size > 1:
        due = [x for x in order.tolist() if x not in tried]
        if not due and len(order) <= most:
            break
        state = due[-1] if due else order[-1]
        options = []
        for other in order[order != state][:_MERGES_TRIED]:
            # State 0 begins every episode, so it stays, and takes over the other's moves.
            kept, gone = (other, state) if state else (state, other)
            merged = np.where(table == gone, kept, table)
            merged[kept] = merged[other]
            options.append((*assess(merged), merged))
        errors, *best = min(options, key=lambda option: option[0].sum())
        tried.add(state)
        if not due or not judge.is_better(full, errors):
            visits, table = best
    is_kept = visits > 0
    table = np.where(is_kept[table], table, np.arange(len(table))[:, None])
    return np.asarray((is_kept.cumsum() - 1)[table[is_kept]])


@compiled("i8[::1](i8[:, ::1], i8[::1], b1[::1])")
def run_table(table: np.ndarray, inputs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The state before each step, from state 0. An input of -1 is no record."""
    states = np.zeros(len(starts), np.int64)
    for t in range(1, len(starts)):
        if not starts[t]:
            states[t] = states[t - 1] if inputs[t - 1] < 0 else table[states[t - 1], inputs[t - 1]]
    return states


@compiled("f8[::1](i8[::1], i8[::1], i8[::1], f8[:, ::1], f8[::1])")
def _errors(
    contexts: np.ndarray,
    cells: np.ndarray,
    episodes: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    kinds = targets.shape[1]
    coarse = np.zeros((2, contexts.max() + 1, kinds + 1))  # for each half: sums, and a count
    fine = np.zeros((2, cells.max() + 1, kinds + 1))
    halves = (episodes * 2654435761 >> 15) % 2  # mixed, as agents and copies come in turn
    for t in range(len(cells)):
        for k in range(kinds + 1):
            value = weights[t] * (targets[t, k] if k < kinds else 1.0)
            coarse[halves[t], contexts[t], k] += value
            fine[halves[t], cells[t], k] += value
    errors = np.zeros(episodes[-1] + 1)
    for t in range(len(cells)):
        half = 1 - halves[t]
        for k in range(kinds):
            mean = coarse[half, contexts[t], k] / (coarse[half, contexts[t], kinds] + _PRIOR)
            guess = (fine[half, cells[t], k] + _PRIOR * mean) / (
                fine[half, cells[t], kinds] + _PRIOR
            )
            errors[episodes[t]] += weights[t] * (targets[t, k] - guess) ** 2
    return errors
