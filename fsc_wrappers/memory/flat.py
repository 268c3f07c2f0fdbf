"""The flat encoding."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import EMPTY, Planes
from fsc_wrappers.memory.layout import Layout, Stretch, with_padding
from fsc_wrappers.memory.leaves import Leaf
from fsc_wrappers.memory.records import one_hot

# Setting only the hot flags costs as much as comparing this many: once, and for each symbol.
_SETTING_COST, _SETTING_COST_EACH = 4096, 4
_MOST_COMPARED = 2**18  # comparing takes 8 bytes of scratch space for each flag


class Flat:
    """A float32 vector: the Box parts, then the discrete parts one-hot, each in layout order."""

    def __init__(self, layout: Layout) -> None:
        self._columns = columns = layout.columns
        self._symbolic = [index for index, column in enumerate(columns) if column.is_symbolic]
        self._numeric = [index for index, column in enumerate(columns) if not column.is_symbolic]
        lows, highs = [], []
        for column in (columns[index] for index in self._numeric):
            low, high = with_padding(column.low, column.high, column.block)
            lows.append(low)
            highs.append(high)
        self._numbers = sum(map(len, lows))
        sizes = np.concatenate([[], *(columns[index].high + 1 for index in self._symbolic)])
        sizes = sizes.astype(np.int64)
        self._offsets = sizes.cumsum() - sizes
        self._owners = np.arange(len(sizes)).repeat(sizes)
        self._values = np.arange(sizes.sum()) - self._offsets[self._owners]
        with np.errstate(over="ignore"):
            low = np.concatenate([*lows, np.zeros(len(self._values))]).astype(np.float32)
            high = np.concatenate([*highs, np.ones(len(self._values))]).astype(np.float32)
        self.space: spaces.Space[Any] = spaces.Box(low, high, dtype=np.float32)
        self.width = len(low)

    def encode(self, planes: Planes) -> np.ndarray:
        numbers = [planes[index] for index in self._numeric]
        if not self._symbolic:
            return np.concatenate(numbers, axis=-1, dtype=np.float32)
        symbols = np.concatenate([planes[index] for index in self._symbolic], axis=-1)
        count = symbols.size // len(self._offsets) * len(self._values)
        if count <= min(_SETTING_COST + _SETTING_COST_EACH * symbols.size, _MOST_COMPARED):
            flags: np.ndarray = symbols.take(self._owners, axis=-1) == self._values
            if not numbers:
                return flags.astype(np.float32)
            return np.concatenate([*numbers, flags], axis=-1, dtype=np.float32)
        lead = symbols.shape[:-1]
        flat = np.zeros((*lead, self.width), np.float32)
        if numbers:
            np.concatenate(numbers, axis=-1, out=flat[..., : self._numbers])
        is_hot = symbols != EMPTY
        symbols += is_hot == 0  # an empty slot writes 0 to its own first flag
        symbols += self._offsets
        symbols += np.arange(self._numbers, flat.size, self.width).reshape((*lead, 1))
        flat.reshape(-1)[symbols] = is_hot
        return flat

    def decode(self, observation: Any) -> Planes:
        flat = np.asarray(observation)
        symbols = flat[..., self._numbers :]
        if self._symbolic:
            ranks = (symbols > 0.5) * (self._values + 1)
            symbols = np.maximum.reduceat(ranks, self._offsets, axis=-1) - 1
        rest = {True: symbols, False: flat}
        planes = []
        for _, is_symbolic, low, _, blank in self._columns:
            planes.append(rest[is_symbolic][..., : len(low)].astype(blank.dtype))
            rest[is_symbolic] = rest[is_symbolic][..., len(low) :]
        return tuple(planes)

    def each(self, batch: Any) -> Any:
        return batch

    @staticmethod
    def piece(leaf: Leaf, values: np.ndarray) -> np.ndarray:
        if leaf.is_symbolic:
            values = one_hot(values, leaf.high - leaf.low + 1)
        return values.astype(np.float32, order="C")

    def stretches(self, labels: Planes) -> list[Stretch]:
        ordered = [labels[index] for index in self._numeric + self._symbolic]
        return [(np.hstack(ordered), (self.width,), np.float32)]

    def assemble(self, arrays: list[np.ndarray]) -> Any:
        return arrays[0]

    assemble_one = assemble
