"""The parts of a space that have no parts of their own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

Path = tuple[Any, ...]

_FEW = 64  # up to this many values, Python's min and max beat NumPy's


class Leaf:
    """A Discrete, MultiDiscrete, MultiBinary or Box, found at `path` in a nested space."""

    def __init__(self, path: Path, space: spaces.Space[Any]) -> None:
        self.path = path
        self.space = space
        self.shape: tuple[int, ...] = space.shape or ()
        self.width = math.prod(self.shape)
        self.is_symbolic = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        self.dtype: Any = np.dtype(np.int64 if self.is_symbolic else space.dtype)
        self.low, self.high = (np.broadcast_to(end, self.shape).ravel() for end in _bounds(space))
        self.is_integer = self.dtype.kind != "f"
        if self.is_symbolic and self.width:
            self._least, self._most = int(self.low.max()), int(self.high.min())
        least, most = _limits(self.dtype)
        self.is_bounded = bool((self.low > least).any() or (self.high < most).any())
        self.plane = 0  # where the codec puts it
        self.column = 0

    def read(self, values: Any, lead: tuple[int, ...]) -> np.ndarray:
        """Copy a batch of values into shape (*lead, width), or raise ValueError with the cause."""
        array = np.array(values)
        if array.shape != lead + self.shape:
            raise ValueError(f"has shape {array.shape}, not {lead + self.shape}")
        if array.dtype != self.dtype:
            array = self._convert(array, lead)
        elif self.is_integer and self.is_bounded:
            self._check_range(array, lead)
        return array if len(self.shape) == 1 else array.reshape((*lead, self.width))

    def clip(self, rows: np.ndarray) -> np.ndarray:
        """The nearest values within the bounds, for rows of `width` numbers."""
        return np.asarray(np.minimum(np.maximum(rows, self.low), self.high))

    def _convert(self, array: np.ndarray, lead: tuple[int, ...]) -> np.ndarray:
        if array.dtype.kind not in "biuf":
            raise ValueError("is not a number")
        if self.is_integer:
            if array.dtype.kind == "f" and (array != np.floor(array)).any():
                raise ValueError("is not a whole number")
            self._check_range(array, lead)
        return array.astype(self.dtype)

    def _check_range(self, array: np.ndarray, lead: tuple[int, ...]) -> None:
        if self.is_symbolic and 0 < array.size <= _FEW:
            numbers = (array if array.ndim == 1 else array.ravel()).tolist()
            if self._least <= min(numbers) and max(numbers) <= self._most:
                return
        rows = array.reshape((*lead, self.width))
        if ((rows < self.low) | (rows > self.high)).any():
            raise ValueError(f"is outside {self.space}")


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.int8(0), np.int8(1)
    start = np.asarray(space.start, np.int64)
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return start, start + np.asarray(count, np.int64) - 1


def _limits(dtype: Any) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
