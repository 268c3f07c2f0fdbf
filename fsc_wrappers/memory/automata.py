"""Memories given by a table of next states."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fsc_wrappers.checks import check_count, check_flag
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.spaces.namespaces import Array, namespace
from fsc_wrappers.spaces.records import Record


class Automaton(Memory):
    """A memory given by a table of next states.

    A field with several discrete parts is counted from 0, with its last part fastest. Several
    senders are read one after another, and a sender who sent nothing is skipped.

    Args:
        table: Whole numbers. `table[state, x]` reads a record's first field (the observation, or
            whatever was sent), and `table[state, observation, action]` reads both.
        initial: The first state.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> print(Automaton([[0, 1], [1, 1]]))  # has a 1 ever been seen?
    automaton of 2 states
    """

    def __init__(self, table: ArrayLike, *, initial: int = 0, hears_self: bool = False) -> None:
        self.table = _checked(table)
        self.states = len(self.table)
        check_count("initial", initial, least=0, most=self.states - 1)
        check_flag("hears_self", hears_self)
        self.initial_state = int(initial)
        self.hears_self = hears_self
        self.space = spaces.Discrete(self.states)

    def initial(self, batch: int) -> np.ndarray:
        return np.full(batch, self.initial_state)

    def check(self, *records: Record) -> None:
        for record in records:
            read = record.fields[: self.table.ndim - 1]
            counts = tuple(record.count(name) for name in read)
            if counts != self.table.shape[1:]:
                raise ValueError(
                    f"the Automaton's table has shape {self.table.shape}, but reading "
                    f"{' and '.join(read)} needs {(self.states, *counts)}"
                )

    def update(self, state: Array, *records: Record) -> Array:
        xp = namespace(state)
        for record in records:
            inputs = map(record.number, record.fields[: self.table.ndim - 1])
            state = xp.where(record.present, xp.asarray(self.table)[(state, *inputs)], state)
        return state

    def __str__(self) -> str:
        return f"automaton of {self.states} states"


class CodebookAutomaton(Memory):
    """An automaton for records that hold real numbers, or have too many values to list.

    It starts in state 0, and reads several senders one after another as an `Automaton` does.

    Args:
        table: Next states, of shape (states, codes).
        codes: Shape (codes, features). A record is read as the one nearest to `vector() / scale`.
        scale: Shape (features,).

    >>> print(CodebookAutomaton([[0, 1], [1, 1]], codes=[[-1.0], [1.0]], scale=[1.0]))
    automaton of 2 states over 2 codes
    """

    def __init__(self, table: ArrayLike, codes: ArrayLike, scale: ArrayLike) -> None:
        self.table = _checked(table)
        self.states = len(self.table)
        self.space = spaces.Discrete(self.states)
        self.codes, self.scale = np.array(codes, np.float64), np.array(scale, np.float64)
        if self.codes.shape != (*self.table.shape[1:], *self.scale.shape) or self.codes.ndim != 2:
            raise ValueError(
                "need table[state, code], codes[code, feature] and scale[feature], got the shapes "
                f"{self.table.shape}, {self.codes.shape} and {self.scale.shape}"
            )

    def initial(self, batch: int) -> np.ndarray:
        return np.zeros(batch, np.int64)

    def update(self, state: Array, *records: Record) -> Array:
        xp = namespace(state)
        for record in records:
            moved = xp.asarray(self.table)[state, _nearest_code(record, self.codes, self.scale)]
            state = xp.where(record.present, moved, state)
        return state

    def __str__(self) -> str:
        return f"automaton of {self.states} states over {len(self.codes)} codes"


def _nearest_code(record: Record, codes: np.ndarray, scale: np.ndarray) -> Array:
    vectors = record.vector()
    if vectors.shape[-1] != len(scale):
        raise ValueError(
            f"the codes have {len(scale)} features, but a record has {vectors.shape[-1]}"
        )
    xp = namespace(vectors)
    points, scaled = xp.asarray(codes), vectors / xp.asarray(scale)
    return (xp.sum(points**2, -1) / 2 - scaled @ points.T).argmin(-1)


def evidence_count(votes: ArrayLike, limit: int, *, resets: ArrayLike = False) -> Automaton:
    """A sum of votes that saturates at -limit and +limit.

    Args:
        votes: Whole numbers, indexed [input] or [observation, action].
        limit: The largest sum.
        resets: Flags that broadcast against `votes`. Where one is set, the sum returns to 0.

    Returns:
        An automaton whose state is the sum plus `limit`.

    >>> evidence_count([-1, +1], limit=1).table.tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    check_count("limit", limit, least=1)
    votes, resets = np.broadcast_arrays(votes, resets)
    moved = np.add.outer(np.arange(2 * limit + 1), votes).clip(0, 2 * limit)
    return Automaton(np.where(resets, limit, moved), initial=limit)


def last_seen(inputs: int, *, ignore: Iterable[int] = ()) -> Automaton:
    """The latest input that is not ignored.

    Args:
        inputs: The number of values of an input.
        ignore: Values that leave the state as it is.

    Returns:
        An automaton whose state is that input, or `inputs` before there is any.

    >>> last_seen(2, ignore=[0]).table.tolist()
    [[0, 1], [1, 1], [2, 1]]
    """
    check_count("inputs", inputs, least=1)
    table = np.tile(np.arange(inputs), (inputs + 1, 1))
    for value in ignore:
        check_count("an ignored value", value, least=0, most=inputs - 1)
        table[:, value] = np.arange(inputs + 1)
    return Automaton(table, initial=inputs)


def _checked(given: ArrayLike) -> np.ndarray:
    table = np.asarray(given)
    if table.ndim not in (2, 3) or table.dtype.kind not in "iu" or not table.size:
        raise ValueError(
            "an Automaton needs a table of whole numbers indexed [state, input] or "
            f"[state, observation, action], got {table.dtype} of shape {table.shape}"
        )
    if table.min() < 0 or table.max() >= len(table):
        raise ValueError(
            f"the table has {len(table)} states, so its entries must lie in 0..{len(table) - 1}; "
            f"got {table.min()}..{table.max()}"
        )
    return table.astype(np.int64)
