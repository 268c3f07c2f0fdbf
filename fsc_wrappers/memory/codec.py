"""Values of a Gymnasium space as planes, the arrays that every memory works on.

A value becomes at most one plane of symbols (its Discrete and MultiDiscrete parts, counted from
0) and then one plane for each Box or MultiBinary part, flattened and in its own dtype. The last
axis of a plane holds the value and all others are batch axes. An empty slot is EMPTY in a plane
of symbols and 0 elsewhere. Planes are never written to once made, so states may share them.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.leaves import Leaf, Path

Planes = tuple[np.ndarray, ...]

EMPTY = -1


class Codec:
    """Checks the values of one space and converts them to planes and back."""

    def __init__(self, space: spaces.Space[Any], name: str, owner: Hashable = None) -> None:
        self.space = space
        self.name = name
        try:
            self.leaves = [Leaf(path, leaf) for path, leaf in _walk(space, (), name)]
        except TypeError as error:
            raise TypeError(f"{_whose(owner)}{error}") from None
        for leaf in self.leaves:
            if not leaf.width:
                raise TypeError(f"{_whose(owner)}{_label(name, leaf.path)} holds no numbers")
        self.symbolic = [leaf for leaf in self.leaves if leaf.is_symbolic]
        self.numeric = [leaf for leaf in self.leaves if not leaf.is_symbolic]
        column = 0
        for leaf in self.symbolic:
            leaf.column, column = column, column + leaf.width
        for plane, leaf in enumerate(self.numeric, start=bool(self.symbolic)):
            leaf.plane = plane
        self.starts = _joined([leaf.low for leaf in self.symbolic])
        self.sizes = _joined([leaf.high for leaf in self.symbolic]) - self.starts + 1
        self._is_shifted = bool(self.starts.any())
        self._only = None if self.leaves[0].path or self._is_shifted else self.leaves[0]
        self.is_row = isinstance(space, spaces.Tuple) and all(
            isinstance(part, spaces.Discrete) for part in space.spaces
        )
        self._unchecked = [x for x in self.numeric if x.is_bounded and not x.is_integer]
        self.blank: Planes = tuple(np.zeros(leaf.width, leaf.dtype) for leaf in self.numeric)
        if self.symbolic:
            self.blank = (np.full(column, EMPTY), *self.blank)

    @property
    def signature(self) -> Hashable:
        """Equal for two codecs exactly when their spaces are the same."""
        parts: list[Hashable] = [
            (leaf.path, type(leaf.space), leaf.shape, leaf.space.dtype, _bytes(leaf.low, leaf.high))
            for leaf in self.leaves
        ]
        return tuple(parts)

    @cached_property
    def count(self) -> int:
        """The number of values of a space made of Discrete and MultiDiscrete parts."""
        if self.numeric:
            raise ValueError(f"the {self.name} must be discrete here, but it is {self.space}")
        return math.prod(self.sizes.tolist())

    def read(self, values: Sequence[Any], owners: Sequence[Hashable]) -> Planes:
        """Copy a list of values into planes of shape (len(values), width).

        Value i belongs to `owners[i % len(owners)]`, whom an error names.
        """
        lead = (len(values),)
        try:
            if self._only is not None:
                return (self._only.read(values, lead),)
            if self.is_row:  # one conversion for the tuple, not one for each of its parts
                rows = np.array(values)
                if rows.dtype.kind == "i" and rows.shape == (*lead, len(self.sizes)):
                    symbols = rows - self.starts
                    if (symbols.view(np.uint64) < self.sizes.view(np.uint64)).all():
                        return (symbols,)
            for value in values:
                _check_nesting(self.space, value, self.name)
            return self._read_leaves(lambda path: [_part(value, path) for value in values], lead)
        except ValueError:
            for index, value in enumerate(values):
                self._explain(value, owners[index % len(owners)])
            raise

    def read_batch(self, batch: Any, rows: int, owner: Hashable = None) -> Planes:
        """Copy a nest of arrays, each with a leading axis of `rows`, into planes."""
        if self._only is not None:
            with contextlib.suppress(ValueError):  # the long way round says what is wrong
                return (self._only.read(batch, (rows,)),)
        path: Path = ()

        def part(wanted: Path) -> Any:
            nonlocal path
            path = wanted
            return _part(batch, wanted)

        try:
            _check_nesting(self.space, batch, self.name)
        except ValueError as error:
            raise ValueError(f"{_whose(owner)}{error}") from None
        try:
            return self._read_leaves(part, (rows,))
        except ValueError as error:
            got = _short(_part(batch, path))
            where = f"{_whose(owner)}{_label(self.name, path)}"
            raise ValueError(f"{where} {error}: got {got} for a batch of {rows}") from None

    def _read_leaves(self, part: Callable[[Path], Any], lead: tuple[int, ...]) -> Planes:
        planes = [leaf.read(part(leaf.path), lead) for leaf in self.numeric]
        if not self.symbolic:
            return tuple(planes)
        columns = [leaf.read(part(leaf.path), lead) for leaf in self.symbolic]
        symbols = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)
        return (symbols - self.starts if self._is_shifted else symbols, *planes)

    def _explain(self, value: Any, owner: Hashable) -> None:
        """Raise an error that names the faulty part of one value, if it has one."""
        try:
            _check_nesting(self.space, value, self.name)
        except ValueError as error:
            raise ValueError(f"{_whose(owner)}{error}") from None
        for leaf in self.leaves:
            part = _part(value, leaf.path)
            try:
                leaf.read(part, ())
            except ValueError as error:
                where = f"{_whose(owner)}{_label(self.name, leaf.path)}"
                raise ValueError(f"{where} {error}: got {_short(part)}") from None

    def clip(self, planes: Planes) -> Planes:
        """Bring real numbers, the only ones that reading lets past their bounds, within them."""
        for leaf in self._unchecked:
            at = leaf.plane
            planes = (*planes[:at], leaf.clip(planes[at]), *planes[at + 1 :])
        return planes

    def nearest(self, number: int) -> Planes:
        """The value of the space that is nearest to `number` in every part."""
        planes = [leaf.clip(np.full(leaf.width, number, leaf.dtype)) for leaf in self.numeric]
        if self.symbolic:
            planes.insert(0, (number - self.starts).clip(0, self.sizes - 1))
        return tuple(planes)

    def write(self, planes: Planes) -> Any:
        """Turn planes into a nest of new arrays with the same batch axes."""
        lead = planes[0].shape[:-1]
        parts = {}
        for leaf in self.leaves:
            part = planes[leaf.plane][..., leaf.column : leaf.column + leaf.width]
            part = part + leaf.low if leaf.is_symbolic else part
            part = part.astype(leaf.space.dtype).reshape(lead + leaf.shape)
            is_scalar = not lead and isinstance(leaf.space, spaces.Discrete)
            parts[leaf.path] = int(part) if is_scalar else part
        return _nest(self.space, (), parts)

    def write_each(self, planes: Planes) -> list[Any]:
        """Turn planes with one batch axis into a list of values."""
        if isinstance(self.space, spaces.Discrete):
            return list((planes[0][:, 0] + self.starts[0]).tolist())
        if not self.leaves[0].path and self.leaves[0].shape:
            return list(self.write(planes))
        return [self.write(row) for row in zip(*planes)]

    def number(self, planes: Planes) -> np.ndarray:
        """Count discrete values from 0, the last part fastest. An empty slot is EMPTY."""
        symbols = planes[0]
        if len(self._strides) == 1:
            return symbols[..., 0].copy()
        return np.where(symbols[..., 0] == EMPTY, EMPTY, symbols @ self._strides)

    @cached_property
    def _strides(self) -> np.ndarray:
        return np.asarray(self.count // np.cumprod(self.sizes))

    def every_value(self) -> Planes:
        """All the values of a discrete space, in the order of `number`."""
        return (np.stack(np.unravel_index(np.arange(self.count), self.sizes), axis=-1),)


def _walk(space: spaces.Space[Any], path: Path, name: str) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
        yield path, space
    elif isinstance(space, spaces.Tuple | spaces.Dict) and len(space.spaces):
        for key, part in _children(space):
            yield from _walk(part, (*path, key), name)
    else:
        raise TypeError(
            f"{_label(name, path)} has the unsupported space {space}. A memory holds Discrete, "
            "MultiDiscrete, MultiBinary and Box spaces, and non-empty Tuples and Dicts of them"
        )


def _children(space: spaces.Tuple | spaces.Dict) -> Iterator[tuple[Any, spaces.Space[Any]]]:
    return iter(space.spaces.items()) if isinstance(space, spaces.Dict) else enumerate(space.spaces)


def _check_nesting(space: spaces.Space[Any], value: Any, label: str) -> None:
    if isinstance(space, spaces.Dict):
        if not hasattr(value, "keys") or space.spaces.keys() - value.keys():
            raise ValueError(f"{label} needs the keys {list(space.spaces)}: got {_short(value)}")
    elif isinstance(space, spaces.Tuple):
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(space.spaces):
            raise ValueError(f"{label} needs {len(space.spaces)} parts: got {_short(value)}")
    else:
        return
    for key, part in _children(space):
        if part.shape is None:
            _check_nesting(part, value[key], f"{label}[{key!r}]")


def _nest(space: spaces.Space[Any], path: Path, parts: dict[Path, Any]) -> Any:
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return parts[path]
    nested = {key: _nest(part, (*path, key), parts) for key, part in _children(space)}
    return nested if isinstance(space, spaces.Dict) else tuple(nested.values())


def _part(value: Any, path: Path) -> Any:
    return reduce(getitem, path, value)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


def _bytes(*arrays: np.ndarray) -> bytes:
    return b"".join(array.tobytes() for array in arrays)


def _label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


def _whose(owner: Hashable) -> str:
    return "" if owner is None else f"agent {owner!r}: "


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
