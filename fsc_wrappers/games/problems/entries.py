"""A sparse table that is written with wildcards, in which later writes override earlier ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fsc_wrappers.games.problems.header import Choice
from fsc_wrappers.games.problems.statements import ProblemError
from fsc_wrappers.games.tables import MAX_ENTRIES


class Entries:
    """Stores each write with its wildcards unexpanded, grouped by the axes that it names.

    A cell is one flat index into `shape`. A write's key is its cell with 0 on each wildcard axis.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._writes: dict[tuple[bool, ...], tuple[list[int], list[float], list[int]]]
        self._writes = defaultdict(lambda: ([], [], []))
        self._lines = [0]  # of each write, after a first that stands for "never written"
        self._size = 0

    def write(self, choices: Sequence[Choice], values: Sequence[float], line: int) -> None:
        """Set the chosen cells to `values`, repeated as needed, with the last axis fastest."""
        self._reserve(math.prod(1 if choice is None else len(choice) for choice in choices), line)
        keys = [0]
        for choice, stride in zip(choices, self._strides):
            if choice is not None:
                keys = [key + index * stride for key in keys for index in choice]
        self._record([choice is None for choice in choices], keys, values, line)

    def write_identity(self, first: Choice, line: int) -> None:
        """Set the matrix over the last two of three axes to the identity."""
        self.write([first, None, None], [0.0], line)
        heads, size = [0] if first is None else first, self.shape[-1]
        self._reserve(len(heads) * size, line)
        keys = [head * size * size + k * (size + 1) for head in heads for k in range(size)]
        self._record([first is None, False, False], keys, [1.0], line)

    def _reserve(self, count: int, line: int) -> None:
        self._size += count
        _check_size(self._size, line)

    def _record(
        self, wild: list[bool], keys: list[int], values: Sequence[float], line: int
    ) -> None:
        recorded_keys, recorded_values, writers = self._writes[tuple(wild)]
        recorded_keys += keys
        recorded_values += list(values) * (len(keys) // len(values))
        writers += [len(self._lines)] * len(keys)
        self._lines.append(line)

    def read(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value of each cell, and the line that wrote it last; both are 0 if none did."""
        cells = np.asarray(cells, np.int64)
        values, latest = np.zeros(len(cells)), np.zeros(len(cells), np.int64)
        for wild, recorded in self._writes.items():
            keys, written, writers = map(np.array, recorded, (np.int64, float, np.int64))
            wanted = cells.copy()
            for is_wild, stride, size in zip(wild, self._strides, self.shape):
                if is_wild:
                    wanted -= cells // stride % size * stride
            order = keys.argsort(kind="stable")
            found = order[keys[order].searchsorted(wanted, "right") - 1]
            wins = (keys[found] == wanted) & (writers[found] > latest)
            values[wins], latest[wins] = written[found[wins]], writers[found[wins]]
        return values, np.array(self._lines)[latest]

    def support(self) -> np.ndarray:
        """In order, every cell that was ever given a value other than 0."""
        chunks, total = [np.zeros(0, np.int64)], 0
        for wild, (keys, values, writers) in self._writes.items():
            cells = np.unique(np.array(keys, np.int64)[np.array(values) != 0])
            total += len(cells) * math.prod(n for n, is_wild in zip(self.shape, wild) if is_wild)
            _check_size(total, self._lines[writers[-1]])
            for is_wild, stride, size in zip(wild, self._strides, self.shape):
                if is_wild:
                    cells = np.add.outer(cells, np.arange(size, dtype=np.int64) * stride).ravel()
            chunks.append(cells)
        cells = np.sort(np.concatenate(chunks), kind="stable")
        return cells[np.diff(cells, prepend=-1) > 0]


def _check_size(size: int, line: int) -> None:
    if size > MAX_ENTRIES:
        cause = f"the table is too large: {size:,} entries, where {MAX_ENTRIES:,} fit"
        raise ProblemError(line, cause)
