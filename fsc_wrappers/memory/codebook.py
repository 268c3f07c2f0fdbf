"""An automaton for inputs that are real numbers, or too many to list."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fsc_wrappers.memory.records import Record
from fsc_wrappers.memory.rules import Automaton, Memory


class CodebookAutomaton(Memory):
    """`table[state, k]` reads a record as k, the row of `codes` nearest to `vector() / scale`.

    It starts in state 0, and reads several senders one after another as an `Automaton` does.
    """

    def __init__(self, table: ArrayLike, codes: ArrayLike, scale: ArrayLike) -> None:
        checked = Automaton(table)
        self.table, self.states, self.space = checked.table, checked.states, checked.space
        self.codes, self.scale = np.array(codes, np.float64), np.array(scale, np.float64)
        if self.codes.shape != (*self.table.shape[1:], *self.scale.shape) or self.codes.ndim != 2:
            raise ValueError(
                "need table[state, code], codes[code, feature] and scale[feature], got the shapes "
                f"{self.table.shape}, {self.codes.shape} and {self.scale.shape}"
            )

    def initial(self, batch: int) -> np.ndarray:
        return np.zeros(batch, np.int64)

    def update(self, state: np.ndarray, *records: Record) -> np.ndarray:
        for record in records:
            moved = self.table[state, nearest_code(record, self.codes, self.scale)]
            state = np.where(record.present, moved, state)
        return state

    def __str__(self) -> str:
        return f"automaton of {self.states} states over {len(self.codes)} codes"


def nearest_code(record: Record, codes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """For each row of `record`, the number of its code."""
    vectors = record.vector()
    if vectors.shape[-1] != len(scale):
        raise ValueError(
            f"the codes have {len(scale)} features, but a record has {vectors.shape[-1]}"
        )
    return np.asarray(((codes**2).sum(axis=1) / 2 - (vectors / scale) @ codes.T).argmin(axis=-1))
