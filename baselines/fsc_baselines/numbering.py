"""Gives each distinct row of integers a number, in order of first appearance."""

from __future__ import annotations

import numpy as np

from fsc_baselines.compiled import compiled


@compiled("i8(i8[:, ::1], i8[:, ::1], i8, i4[::1], i8[::1], b1)")
def _look_up(
    rows: np.ndarray,
    known: np.ndarray,
    count: int,
    slots: np.ndarray,
    numbers: np.ndarray,
    add: bool,
) -> int:
    width = rows.shape[1]
    for row in range(len(rows)):
        code = np.uint64(0)
        for column in range(width):
            code = (code ^ np.uint64(rows[row, column])) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(29)
        slot = np.int64(code >> np.uint64(20)) & (len(slots) - 1)
        while slots[slot] >= 0:
            column = 0
            while column < width and known[slots[slot], column] == rows[row, column]:
                column += 1
            if column == width:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0 and add:
            for column in range(width):
                known[count, column] = rows[row, column]
            slots[slot] = count
            count += 1
        numbers[row] = slots[slot]
    return count


class Numbering:
    """A hash table from rows to 0, 1, 2, ..., many times faster than `np.unique(axis=0)`."""

    def __init__(self, width: int, expected: int = 0) -> None:
        self._known = np.empty((0, width), np.int64)
        self._count = 0
        self._grow(expected)

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> np.ndarray:
        """The distinct rows so far, by number."""
        return self._known[: self._count]

    def add(self, *columns: np.ndarray) -> np.ndarray:
        """Number the rows made of `columns` side by side, giving new rows new numbers."""
        rows = _side_by_side(columns)
        numbers = np.empty(len(rows), np.int64)
        done = 0
        while done < len(rows):
            if 8 * self._count >= 7 * len(self._known):
                self._grow()
            part = slice(done, done + len(self._known) - self._count)
            self._count = _look_up(
                rows[part], self._known, self._count, self._slots, numbers[part], True
            )
            done = part.stop
        return numbers

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The number of each row, or -1 if it has none."""
        numbers = np.empty(len(rows), np.int64)
        rows = np.require(rows, np.int64, ["C", "W"])
        _look_up(rows, self._known, self._count, self._slots, numbers, False)
        return numbers

    def _grow(self, least: int = 0) -> None:
        old, capacity = self.rows, max(256, 2 * len(self._known), 1 << least.bit_length())
        self._known = np.empty((capacity, old.shape[1]), np.int64)
        self._slots = np.full(2 * capacity, -1, np.int32)
        _look_up(old, self._known, 0, self._slots, np.empty(len(old), np.int64), True)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of one of each distinct row made of `columns`, and the number of every row."""
    joined = columns[0] if len(columns) == 1 else np.column_stack(columns)
    # Small numbers are packed several to a word, so there is less to hash and to compare.
    dtype = np.min_scalar_type(-1 - max(int(joined.max()), -int(joined.min())))
    rows = np.zeros((len(joined), -(-joined.shape[1] * dtype.itemsize // 8)), np.int64)
    rows.view(dtype)[:, : joined.shape[1]] = joined
    numbering = Numbering(rows.shape[1], len(rows))
    numbers = numbering.add(rows)
    positions = np.empty(len(numbering), np.int64)
    positions[numbers] = np.arange(len(rows))
    return positions, numbers


def _side_by_side(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    is_whole = len(columns) == 1 and columns[0].ndim == 2
    return np.require(columns[0] if is_whole else np.column_stack(columns), np.int64, ["C", "W"])
