"""Information states as the inputs of a network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from fsc_wrappers.memory import Layout
from fsc_wrappers.spaces import Arrays

MAX_INPUTS = 2**22


class Inputs(NamedTuple):
    """The flat encoding of some states, with each one-hot part given by its index."""

    indices: torch.Tensor  # (states, discrete columns), int32
    values: torch.Tensor  # (states, Box values), standardised

    def take(self, rows: torch.Tensor) -> Inputs:
        return Inputs(self.indices.index_select(0, rows), self.values.index_select(0, rows))


class InputEncoder:
    """Turns information states into `Inputs`, and keeps the scaling of their Box values.

    There are `one_hots` indices: for each discrete column, its empty slot and then its values.
    The `values` Box values are standardised, and are 0 in an empty slot.
    """

    def __init__(self, layout: Layout, device: str = "cpu") -> None:
        self.device = torch.device(device)
        specs = layout.arrays
        self._discrete = [at for at, spec in enumerate(specs) if spec.is_discrete]
        self._numeric = [at for at, spec in enumerate(specs) if not spec.is_discrete]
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
        self.marks = _marks(layout)
        self._may_be_empty = bool((self.marks >= 0).any())
        # A float64 value is standardised before it is rounded to the network's float32.
        self.dtype = np.result_type(np.float32, *{specs[at].low.dtype for at in self._numeric})
        self.mean = np.zeros(self.values, self.dtype)
        self.scale = np.ones(self.values, self.dtype)

    @property
    def fits_float32(self) -> bool:
        """Whether the flat encoding, which rounds to float32, keeps the spread of every value."""
        return self.dtype == np.float32 or bool((np.abs(self.mean) < 1e5 * self.scale).all())

    def join(self, arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """States with any batch axes as their discrete columns and their Box values, in rows."""
        rows = arrays[0].size // arrays[0].shape[-1]

        def joined(chosen: list[int], dtype: np.typing.DTypeLike) -> np.ndarray:
            if not chosen:
                return np.empty((rows, 0), dtype)
            array = np.concatenate([arrays[at] for at in chosen], axis=-1, dtype=dtype)
            return np.ascontiguousarray(array).reshape(rows, -1)

        return joined(self._discrete, np.int32), joined(self._numeric, self.dtype)

    def is_filled(self, discrete: np.ndarray) -> np.ndarray:
        """Which Box values lie in a slot that is not empty: (states, values), or all of them."""
        if not self._may_be_empty:
            return np.ones((len(discrete), 1), bool)
        return np.asarray((discrete >= 0).take(self.marks, axis=1) | (self.marks < 0))

    def __call__(self, discrete: np.ndarray, values: np.ndarray) -> Inputs:
        """What `join` gave, as tensors on the device."""
        if self.values:
            values = (values - self.mean) / self.scale
            if self._may_be_empty:
                values *= self.is_filled(discrete)
        arrays = discrete + self._offsets, values.astype(np.float32, copy=False)
        return Inputs(*[torch.from_numpy(x).to(self.device) for x in arrays])

    def sum_by_empty_slot(self, rows: np.ndarray) -> np.ndarray:
        """Add up a row for each Box value, at the index that is set when its slot is empty."""
        totals = np.zeros((self.one_hots, rows.shape[1]), rows.dtype)
        starts = np.flatnonzero(np.diff(self.marks, prepend=-2))
        marks, sums = self.marks[starts], np.add.reduceat(rows, starts)
        np.add.at(totals, self.first_indices[marks[marks >= 0]], sums[marks >= 0])
        return totals


def _marks(layout: Layout) -> np.ndarray:
    """For each Box value, the discrete column that shows its slot to be empty; -1 if none can."""
    marks, column = [np.zeros(0, np.int64)], 0
    for block, specs in layout.by_block(layout.arrays):
        widths = [len(spec.low) for spec in specs if spec.is_discrete]
        slots = np.full(block.size, -1)
        if block.spec.may_be_empty:
            slots = column + np.arange(block.size) * (widths[0] // block.size)
        marks += [slots.repeat(len(x.low) // block.size) for x in specs if not x.is_discrete]
        column += sum(widths)
    return np.concatenate(marks)
