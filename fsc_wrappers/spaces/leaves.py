"""The parts of a space that have no parts of their own, and the checks of their values."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.namespaces import Array, namespace

Path = tuple[Any, ...]

KINDS = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


class Leaf:
    """A Discrete, MultiDiscrete, MultiBinary or Box, found at `path` in a nested space.

    With `rounds`, a Box of whole numbers accepts real ones, as learners' Gaussian actions are.
    """

    def __init__(self, path: Path, space: spaces.Space[Any], rounds: bool = False) -> None:
        self.path = path
        self.space = space
        self.shape: tuple[int, ...] = space.shape or ()
        self.width = math.prod(self.shape)
        self.is_discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        self.is_binary = isinstance(space, spaces.MultiBinary)
        self.dtype: Any = np.dtype(np.int64 if self.is_discrete else space.dtype)
        self.low, self.high = (np.broadcast_to(end, self.shape).ravel() for end in _bounds(space))
        self.is_integer = self.dtype.kind != "f"
        least, most = _limits(self.dtype)
        self.is_bounded = bool((self.low > least).any() or (self.high < most).any())
        self.array = 0  # which of the codec's arrays holds it, and from which column
        self.column = 0
        self._rounds = rounds and isinstance(space, spaces.Box)

    @property
    def signature(self) -> Hashable:
        """Equal for leaves with the same values, whatever their subclass or sign of zero."""
        kind = next(kind for kind in KINDS if isinstance(self.space, kind))
        dtype = self.dtype if kind is spaces.Discrete else self.space.dtype
        return self.path, kind, self.shape, dtype, (np.append(self.low, self.high) + 0).tobytes()

    def read(self, values: Any, batch: tuple[int, ...], ignored: Any = None) -> np.ndarray:
        """Copy values into shape (*batch, width), or raise ValueError with the cause.

        Rows flagged in `ignored` may hold any number, and are replaced by a value of the space.
        """
        array = np.array(values)
        if array.shape != batch + self.shape and not self._is_one_number(array, batch):
            raise ValueError(f"has shape {array.shape}, not {batch + self.shape}")
        if array.dtype.kind not in "biuf":
            raise ValueError("is not a number")
        rows = array.reshape((*batch, self.width))
        if ignored is not None:
            rows = np.where(ignored[..., None], self.nearest(0), rows)
        if self.is_integer:
            if rows.dtype.kind == "f":
                whole = np.rint(rows)
                if (whole != (whole if self._rounds else rows)).any():
                    raise ValueError("is not a whole number")
                rows = whole
            is_safe = rows.dtype == self.dtype and not self.is_bounded
            if not is_safe and np.count_nonzero((rows < self.low) | (rows > self.high)):
                raise ValueError(f"is outside {self.space}")
        return rows.astype(self.dtype, copy=False)

    def _is_one_number(self, array: np.ndarray, batch: tuple[int, ...]) -> bool:
        """Whether each value is one number in another shape, such as 0.0 for a Box of shape 1."""
        has_batch = array.shape[: len(batch)] == batch
        return self.width == 1 and has_batch and array.size == math.prod(batch)

    def clip(self, rows: Array) -> Array:
        """The nearest values within the bounds, for rows of `width` numbers."""
        xp = namespace(rows)
        return xp.clip(rows, xp.asarray(self.low), xp.asarray(self.high))

    def nearest(self, number: int) -> np.ndarray:
        """The value that is nearest to `number` in every part, as one row."""
        return np.asarray(self.clip(np.full(self.width, number, self.dtype)))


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
