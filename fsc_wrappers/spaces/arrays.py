"""Small operations on the tuples of arrays that hold values, and on nested batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.spaces.namespaces import NUMPY, Array, namespace

Arrays = tuple[Array, ...]
"""A batch of values. The last axis of each array holds a value; all others are batch axes."""

EMPTY = -1  # in a discrete array, marks an empty slot. Other arrays hold 0 there
_LARGEST_TABLE = 1024


class OneHot:
    """One float32 flag for each value of each column, with none set where a column is EMPTY."""

    def __init__(self, sizes: np.ndarray) -> None:
        self._columns = np.arange(len(sizes)).repeat(sizes)
        self._values = np.arange(sizes.sum()) - (sizes.cumsum() - sizes)[self._columns]
        self._table = self._used = None
        widest = int(sizes.max())
        self._padded = widest * len(sizes)
        self._range = np.arange(widest)
        # Copying rows of an identity matrix is quickest, unless most of each row is thrown away.
        if widest <= _LARGEST_TABLE and self._padded <= 3 * sizes.sum():
            self._table = np.eye(widest + 1, widest, dtype=np.float32)
            if self._padded > sizes.sum():
                self._used = self._columns * widest + self._values

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        if self._table is None:
            repeated = xp.take(x, xp.asarray(self._columns), -1)
            return xp.astype(repeated == xp.asarray(self._values), np.float32)
        if xp is NUMPY:
            rows = self._table.take(x, 0)
        else:  # the others compare faster than they gather
            rows = xp.astype(x[..., None] == xp.asarray(self._range), np.float32)
        flags = xp.reshape(rows, (*x.shape[:-1], self._padded))
        return flags if self._used is None else xp.take(flags, xp.asarray(self._used), -1)


def select(condition: Array, chosen: Arrays, otherwise: Arrays) -> Arrays:
    """`where` for each array, with a condition over the batch axes."""
    where, condition = namespace(condition).where, condition[..., None]
    return tuple([where(condition, x, y) for x, y in zip(chosen, otherwise)])


def like(array: Array, constants: Arrays) -> Arrays:
    """NumPy constants in the library, and on the device, of `array`."""
    return tuple(map(namespace(array).asarray, constants))


def broadcast(constants: Arrays, batch: tuple[int, ...], example: Array) -> Arrays:
    """NumPy constants with the batch axes `batch`, in the library of `example`. None is copied."""
    xp = namespace(example)
    # A window repeats one constant many times, and broadcasting is slow enough to notice.
    wide = {id(x): x for x in constants}
    wide = {key: xp.broadcast_to(xp.asarray(x), (*batch, x.shape[-1])) for key, x in wide.items()}
    return tuple([wide[id(x)] for x in constants])


def spread(arrays: Arrays, rows: Any, into: Arrays) -> Arrays:
    """A copy of the NumPy or torch arrays `into`, whose `rows` hold `arrays`."""
    merged = tuple([x.copy() if isinstance(x, np.ndarray) else x.clone() for x in into])
    for target, array in zip(merged, arrays):
        target[rows] = array
    return merged


def as_numbers(value: Any) -> np.ndarray | None:
    """`value` as one NumPy array of numbers; None if it is ragged or holds anything else."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def to_integers(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Join NumPy arrays into rows of integers, which can be hashed and compared exactly.

    Args:
        arrays: Each of shape (*batch, width). A float becomes the integer with its bits.

    Returns:
        int64, of shape (*batch, sum of the widths).

    >>> to_integers([np.array([3, -1]), np.float32([1.0])]).tolist()
    [3, -1, 1065353216]
    """
    # Adding 0 turns -0.0 into 0.0.
    columns = [(x + 0).view(f"i{x.itemsize}") if x.dtype.kind == "f" else x for x in arrays]
    return np.concatenate(columns, axis=-1, dtype=np.int64, casting="unsafe")


def from_integers(rows: np.ndarray, examples: Sequence[np.ndarray]) -> Arrays:
    """Undo `to_integers`.

    Args:
        rows: Integers of shape (*batch, width).
        examples: Arrays with the dtypes and last axes of those that were joined.

    Returns:
        The arrays, each of shape (*batch, its width).

    >>> from_integers(np.array([3, 1065353216]), [np.zeros(1, int), np.zeros(1, np.float32)])
    (array([3]), array([1.], dtype=float32))
    """
    parts = np.split(rows, np.cumsum([x.shape[-1] for x in examples])[:-1], axis=-1)
    return tuple(
        part.astype(f"i{x.itemsize}").view(x.dtype) if x.dtype.kind == "f" else part.astype(x.dtype)
        for part, x in zip(parts, examples)
    )


def map_arrays(function: Callable[..., Any], *nests: Any) -> Any:
    """Call `function` on the arrays that stand at one place in nested dicts and tuples.

    Args:
        function: It takes one array of each nest.
        *nests: Dicts and tuples of one structure.

    >>> map_arrays(len, {"a": (np.ones(2), np.ones(3))})
    {'a': (2, 3)}
    """
    first = nests[0]
    if isinstance(first, dict):
        return {key: map_arrays(function, *(nest[key] for nest in nests)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*nests))
    return function(*nests)
