"""Information states as the inputs of a network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.layout import Layout

MAX_INPUTS = 2**22


class Inputs(NamedTuple):
    """The flat encoding without its zeros: each symbol names the one weight row that it adds."""

    symbols: torch.Tensor  # (states, columns), int32
    numbers: torch.Tensor  # (states, Box values), scaled

    def take(self, rows: torch.Tensor) -> Inputs:
        return Inputs(self.symbols.index_select(0, rows), self.numbers.index_select(0, rows))


class Reader:
    """Turns planes into `Inputs`, and keeps the scaling of their Box values.

    Weight rows are for the Box values first, then for each symbol and each empty slot.
    """

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.device = device
        columns = layout.columns
        self._symbolic = [index for index, column in enumerate(columns) if column.is_symbolic]
        self._numeric = [index for index, column in enumerate(columns) if not column.is_symbolic]
        self.numbers = sum(len(columns[index].low) for index in self._numeric)
        sizes = np.concatenate([[], *(columns[index].high + 2 for index in self._symbolic)])
        self.rows = self.numbers + int(sizes.sum())
        if self.rows > MAX_INPUTS:
            raise ValueError(
                f"a network would have {self.rows:,} inputs, past the limit of {MAX_INPUTS:,}. "
                "Shorten the windows, or use neighbours or pool"
            )
        self.active = self.numbers + len(sizes)  # inputs that are not zero in a state
        self._offsets = (self.numbers + sizes.cumsum() - sizes + 1).astype(np.int32)
        self.mean = np.zeros(self.numbers, np.float32)
        self.scale = np.ones(self.numbers, np.float32)

    def split(self, planes: Planes) -> tuple[np.ndarray, np.ndarray]:
        """The symbols and the unscaled Box values of a batch of states, each of two axes."""
        rows = planes[0].size // planes[0].shape[-1]
        parts = []
        for indices, dtype in ((self._symbolic, np.int32), (self._numeric, np.float32)):
            chosen = [planes[index] for index in indices] or [np.empty((rows, 0), dtype)]
            joined = np.concatenate(chosen, axis=-1, dtype=dtype)
            parts.append(np.ascontiguousarray(joined).reshape(rows, joined.shape[-1]))
        return parts[0], parts[1]

    def inputs(self, symbols: np.ndarray, numbers: np.ndarray) -> Inputs:
        """What `split` gave, ready for a network."""
        if self.numbers:
            numbers = (numbers - self.mean) / self.scale
        tensors = (torch.from_numpy(x).to(self.device) for x in (symbols + self._offsets, numbers))
        return Inputs(*tensors)
