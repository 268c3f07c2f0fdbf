"""Information states as one-hot indices and standardised numbers. This file needs no torch."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from itertools import accumulate, product
from typing import Any

import numpy as np

from fsc_baselines.snapshots import Snapshot
from fsc_wrappers.memory import Block, Layout
from fsc_wrappers.spaces import Arrays, namespace

MAX_INPUTS = 2**22

Rows = tuple[Any, ...]  # some states: their discrete columns, their Box values, and any images


class Features:
    """The inputs of a first layer, in NumPy or torch, less the arrays that are `stacked`.

    There are `one_hots` indices: for each discrete column, its empty slot and then its values.
    The `values` Box values are standardised by `mean` and `scale`, and are 0 in an empty slot.
    """

    def __init__(self, layout: Layout, stacked: Collection[int] = ()) -> None:
        self._layout, specs = layout, layout.arrays
        self._discrete = [at for at, spec in enumerate(specs) if spec.is_discrete]
        self._numeric = [
            at for at, x in enumerate(specs) if not x.is_discrete and at not in stacked
        ]
        sizes = np.concatenate([[], *(specs[at].high + 2 for at in self._discrete)]).astype(int)
        self.one_hots = int(sizes.sum())
        self.values = sum(len(specs[at].low) for at in self._numeric)
        if (total := self.one_hots + self.values) > MAX_INPUTS:
            raise ValueError(
                f"a network would have {total:,} inputs, past the limit of {MAX_INPUTS:,}. "
                "Shorten the windows, or use neighbours or pool"
            )
        self.active = self.values + len(sizes)  # inputs that are not zero in a state
        self.first_indices = (sizes.cumsum() - sizes).astype(np.int32)  # of each column
        self._offsets = self.first_indices + np.int32(1)
        self.marks = _marks(layout, stacked)
        self._never_empty = self.marks < 0
        self._may_be_empty = bool((self.marks >= 0).any())
        # A float64 value is standardised before it is rounded to the network's float32.
        self.dtype = np.result_type(np.float32, *{specs[at].low.dtype for at in self._numeric})
        self.mean = np.zeros(self.values, self.dtype)
        self.scale = np.ones(self.values, self.dtype)

    def leaves(self) -> Iterator[tuple[Block, Any, int]]:
        """Each part of each record but the images, with its first discrete column or Box value."""
        specs, firsts = self._layout.arrays, dict[int, int]()
        for chosen in (self._discrete, self._numeric):
            firsts |= dict(zip(chosen, accumulate((len(specs[x].low) for x in chosen), initial=0)))
        for block, numbers in self._layout.by_block(range(len(specs))):
            for slot, (name, codec) in product(range(block.size), block.spec.fields.items()):
                for leaf in codec.leaves:
                    if (at := numbers[block.spec.slices[name]][leaf.array]) in firsts:
                        start = firsts[at] + slot * len(codec.blank[leaf.array])
                        yield block, leaf, start + leaf.column

    @property
    def fits_float32(self) -> bool:
        """Whether the flat encoding, which rounds to float32, keeps the spread of every value."""
        return self.dtype == np.float32 or bool((np.abs(self.mean) < 1e5 * self.scale).all())

    def join(self, arrays: Arrays) -> Rows:
        """States with any batch axes, in rows."""
        xp, rows = namespace(arrays[0]), math.prod(arrays[0].shape[:-1])

        def joined(chosen: list[int], dtype: np.typing.DTypeLike) -> Any:
            if not chosen:
                return xp.zeros((rows, 0), dtype)
            return xp.concat([arrays[at] for at in chosen], -1, dtype=dtype).reshape(rows, -1)

        return joined(self._discrete, np.int32), joined(self._numeric, self.dtype)

    def is_filled(self, discrete: Any) -> Any:
        """Which Box values lie in a slot that is not empty: (states, values)."""
        xp = namespace(discrete)
        if not self._may_be_empty:
            return xp.broadcast_to(xp.asarray(self._never_empty), (len(discrete), self.values))
        return xp.take(discrete >= 0, xp.asarray(self.marks), 1) | xp.asarray(self._never_empty)

    def standardise(self, discrete: Any, values: Any) -> tuple[Any, Any]:
        """What `join` gave, as indices and standardised values."""
        xp = namespace(discrete)
        if self.values:
            values = values - xp.asarray(self.mean)
            values /= xp.asarray(self.scale)
            if self._may_be_empty:
                values *= self.is_filled(discrete)
        return discrete + xp.asarray(self._offsets), values

    def restore(self, arrays: Snapshot) -> None:
        """Take the `mean` and `scale` of a snapshot."""
        self.mean, self.scale = (
            arrays[name].astype(self.dtype).reshape(self.values) for name in ("mean", "scale")
        )

    def sum_by_empty_slot(self, rows: np.ndarray) -> np.ndarray:
        """Add up a row for each Box value, at the index that is set when its slot is empty."""
        totals = np.zeros((self.one_hots, rows.shape[1]), rows.dtype)
        starts = np.flatnonzero(np.diff(self.marks, prepend=-2))
        marks, sums = self.marks[starts], np.add.reduceat(rows, starts)
        np.add.at(totals, self.first_indices[marks[marks >= 0]], sums[marks >= 0])
        return totals


def _marks(layout: Layout, stacked: Collection[int]) -> np.ndarray:
    """For each Box value, the discrete column that shows its slot to be empty; -1 if none can."""
    marks, column = [np.zeros(0, np.int64)], 0
    for block, specs in layout.by_block(list(enumerate(layout.arrays))):
        widths = [len(spec.low) for _, spec in specs if spec.is_discrete]
        slots = np.full(block.size, -1)
        if block.spec.may_be_empty:
            slots = column + np.arange(block.size) * (widths[0] // block.size)
        boxes = [spec for at, spec in specs if not spec.is_discrete and at not in stacked]
        marks += [slots.repeat(len(spec.low) // block.size) for spec in boxes]
        column += sum(widths)
    return np.concatenate(marks)
