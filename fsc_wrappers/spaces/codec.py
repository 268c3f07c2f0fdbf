"""Values of a Gymnasium space as flat arrays, which is the form that every memory works on."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.arrays import EMPTY, Arrays
from fsc_wrappers.spaces.leaves import KINDS, Leaf, Path
from fsc_wrappers.spaces.namespaces import NUMPY, Array, namespace

_MOST_LISTED = 4096  # values of a Discrete that are checked by looking them up in a set


class Codec:
    """Checks the values of one space, and converts them to arrays and back.

    A value becomes one *discrete* array, if it has Discrete or MultiDiscrete parts, which holds
    them all counted from 0. One flattened *numeric* array follows for each Box or MultiBinary, in
    its own dtype. The last axis holds the value. The arrays are never written to once made.

    Args:
        space: Discrete, MultiDiscrete, MultiBinary or Box, or Tuples and Dicts of them.
        name: What errors call a value. A Box of whole numbers in an "action" rounds real ones.
        owner: The agent that errors name.

    >>> codec = Codec(spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 1, (2,))]), "x")
    >>> codec.read([(3, [0.5, 1.0])], ["a"])
    (array([[2]]), array([[0.5, 1. ]], dtype=float32))
    """

    def __init__(self, space: spaces.Space[Any], name: str, owner: Hashable = None) -> None:
        self.space = space
        self.name = name
        self.leaves = [
            Leaf(path, leaf, rounds=name == "action")
            for path, leaf in _walk(space, (), f"{_whose(owner)}{name}")
        ]
        self.discrete = [leaf for leaf in self.leaves if leaf.is_discrete]
        self.numeric = [leaf for leaf in self.leaves if not leaf.is_discrete]
        column = 0
        for leaf in self.discrete:
            leaf.column, column = column, column + leaf.width
        for number, leaf in enumerate(self.numeric, start=bool(self.discrete)):
            leaf.array = number
        self.starts = _joined([leaf.low for leaf in self.discrete])
        self.sizes = _joined([leaf.high for leaf in self.discrete]) - self.starts + 1
        self._is_shifted = bool(self.starts.any())
        self._clipped = [leaf for leaf in self.numeric if leaf.is_bounded and not leaf.is_integer]
        fills = [(np.int64(EMPTY), column)] * bool(self.discrete)
        fills += [(leaf.dtype.type(0), leaf.width) for leaf in self.numeric]
        self.blank: Arrays = tuple(np.broadcast_to(fill, width) for fill, width in fills)

        # The commonest spaces are checked as a whole, which is quicker than part by part.
        first = self.leaves[0]
        is_plain = isinstance(space, spaces.Box) and not (first.is_integer and first.is_bounded)
        self._plain_box = first if is_plain else None
        is_listed = isinstance(space, spaces.Discrete) and not space.start
        self._listed = frozenset(range(min(self.sizes[0], _MOST_LISTED))) if is_listed else None
        self._is_tuple_of_discretes = isinstance(space, spaces.Tuple) and all(
            isinstance(part, spaces.Discrete) for part in space.spaces
        )

    @cached_property
    def signature(self) -> Hashable:
        """Equal for two codecs exactly when their spaces hold the same values."""
        return tuple(leaf.signature for leaf in self.leaves)

    @cached_property
    def count(self) -> int:
        """The number of values of a space made of Discrete and MultiDiscrete parts."""
        if self.numeric:
            raise ValueError(f"the {self.name} must be discrete here, but it is {self.space}")
        return math.prod(self.sizes.tolist())

    def read(self, values: Sequence[Any], owners: Sequence[Hashable]) -> Arrays:
        """Check a list of values, and copy them into arrays of shape (len(values), width).

        Value i belongs to `owners[i % len(owners)]`, whom an error names.
        """
        try:
            if (box := self._plain_box) is not None:
                array = np.array(values)
                if array.dtype == box.dtype and array.shape[1:] == box.shape:
                    return (array if array.ndim == 2 else array.reshape(-1, box.width),)
            elif self._listed is not None and self._listed.issuperset(values):
                return (np.array(values, np.int64)[:, None],)
            elif self._is_tuple_of_discretes:
                array = np.array(values)
                if array.dtype.kind == "i" and array.shape[1:] == self.sizes.shape:
                    array = array - self.starts
                    if (array.view(np.uint64) < self.sizes.view(np.uint64)).all():
                        return (array,)
        except (TypeError, ValueError):  # ragged or unhashable, which is explained below
            pass
        with contextlib.suppress(ValueError):
            for value in values if self.leaves[0].path else ():
                _check_nesting(self.space, value, self.name)
            return self._read(lambda path: [_part(x, path) for x in values], (len(values),), None)
        each = [self.read_batch(x, (), owners[i % len(owners)]) for i, x in enumerate(values)]
        return tuple(map(np.stack, zip(*each)))

    def read_batch(
        self, nest: Any, batch: tuple[int, ...], owner: Hashable = None, ignored: Any = None
    ) -> Arrays:
        """Check a nest of arrays with the leading axes `batch`, and copy it to NumPy arrays.

        Rows flagged in `ignored` may hold any number, and become a value of the space.
        """
        _check_nesting(self.space, nest, f"{_whose(owner)}{self.name}")
        return self._read(lambda path: _part(nest, path), batch, owner, ignored)

    def _read(
        self, part: Callable[[Path], Any], batch: tuple[int, ...], owner: Any, ignored: Any = None
    ) -> Arrays:
        arrays = []
        for leaf in self.discrete + self.numeric:
            try:
                arrays.append(leaf.read(part(leaf.path), batch, ignored))
            except ValueError as error:
                where = f"{_whose(owner)}{_label(self.name, leaf.path)}"
                raise ValueError(f"{where} {error}: got {_short(part(leaf.path))}") from None
        return self._join(arrays)

    def flatten(self, nest: Any, batch: tuple[int, ...]) -> Arrays:
        """Convert a nest of arrays of any library, with the leading axes `batch`, unchecked."""
        arrays = []
        for leaf in self.discrete + self.numeric:
            xp = namespace(part := _part(nest, leaf.path))
            if -1 not in batch and math.prod(part.shape) != math.prod(batch) * leaf.width:
                label = _label(self.name, leaf.path)
                raise ValueError(f"{label} has shape {(*part.shape,)}, not {batch + leaf.shape}")
            arrays.append(xp.reshape(xp.astype(part, leaf.dtype), (*batch, leaf.width)))
        return self._join(arrays)

    def _join(self, by_leaf: list[Array]) -> Arrays:
        count = len(self.discrete)
        if count <= 1 and not self._is_shifted:
            return tuple(by_leaf)
        xp = namespace(by_leaf[0])
        return (xp.concat(by_leaf[:count], -1) - xp.asarray(self.starts), *by_leaf[count:])

    def write(self, arrays: Arrays) -> Any:
        """Turn arrays of any library into a nest of new arrays with the same batch axes."""
        xp, batch = namespace(arrays[0]), tuple(arrays[0].shape[:-1])
        parts = {}
        for leaf in self.leaves:
            part = arrays[leaf.array][..., leaf.column : leaf.column + leaf.width]
            if leaf.is_discrete and self._is_shifted:
                part = part + xp.asarray(leaf.low)
            part = xp.reshape(xp.astype(part, leaf.space.dtype), batch + leaf.shape)
            is_scalar = not batch and xp is NUMPY and isinstance(leaf.space, spaces.Discrete)
            parts[leaf.path] = int(part) if is_scalar else part
        return nest_like(self.space, parts)

    def write_each(self, arrays: Arrays) -> list[Any]:
        """Turn NumPy arrays with one batch axis into a list of values."""
        if isinstance(self.space, spaces.Discrete):
            return list((arrays[0][:, 0] + self.starts[0]).tolist())
        if self._is_tuple_of_discretes:
            return list(map(tuple, (arrays[0] + self.starts).tolist()))
        if not self.leaves[0].path and self.leaves[0].shape:
            return list(self.write(arrays))
        return [self.write(row) for row in zip(*arrays)]

    def clip(self, arrays: Arrays) -> Arrays:
        """Bring real numbers, the only ones that reading lets past their bounds, within them."""
        for leaf in self._clipped:
            at = leaf.array
            arrays = (*arrays[:at], leaf.clip(arrays[at]), *arrays[at + 1 :])
        return arrays

    def nearest(self, number: int) -> Arrays:
        """The value of the space that is nearest to `number` in every part."""
        return self._join([leaf.nearest(number) for leaf in self.discrete + self.numeric])

    def samples(self, rows: int, rng: np.random.Generator) -> Arrays:
        """Some values: any of the discrete parts, and small numbers in the others."""
        discrete = [rng.integers(self.sizes, size=(rows, len(self.sizes)))] * bool(self.discrete)
        numbers = (x.clip(rng.normal(0, 2, (rows, x.width))).astype(x.dtype) for x in self.numeric)
        return (*discrete, *numbers)

    def index(self, arrays: Arrays) -> Array:
        """Count discrete values from 0, the last part fastest. An empty slot is EMPTY."""
        first, xp = arrays[0][..., 0], namespace(arrays[0])
        if len(self._strides) == 1:
            return xp.astype(first, np.int64)
        return xp.where(first == EMPTY, first, xp.sum(arrays[0] * xp.asarray(self._strides), -1))

    @cached_property
    def _strides(self) -> np.ndarray:
        return np.asarray(self.count // np.cumprod(self.sizes))

    @cached_property
    def all_values(self) -> np.ndarray:
        """The discrete array of every value of a discrete space, in the order of `index`."""
        return np.asarray(np.arange(self.count)[:, None] // self._strides % self.sizes)

    @cached_property
    def combinations(self) -> np.ndarray:
        """Every value of the discrete array, whatever other parts there are."""
        return np.indices(self.sizes.tolist()).reshape(len(self.sizes), -1).T.copy()

    @cached_property
    def middles(self) -> np.ndarray:
        """For each number of the numeric arrays, the middle of its bounds; 0 if it lacks one."""
        ends = np.concatenate([[x.low, x.high] for x in self.numeric], axis=1, dtype=np.float64)
        return np.where((np.abs(ends) < 1e30).all(axis=0), ends, 0).mean(axis=0).astype(np.float32)


def children(space: spaces.Space[Any]) -> dict[Any, spaces.Space[Any]]:
    """The parts of a Tuple or a Dict by key. Any other space has none."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def nest_like(space: spaces.Space[Any], leaves: dict[Path, Any], path: Path = ()) -> Any:
    """Values by path, as the dicts and tuples that `space` is made of."""
    if path in leaves:
        return leaves[path]
    nested = {key: nest_like(part, leaves, (*path, key)) for key, part in children(space).items()}
    return nested if isinstance(space, spaces.Dict) else tuple(nested.values())


def _walk(space: spaces.Space[Any], path: Path, name: str) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, KINDS):
        if 0 in (space.shape or ()):
            raise TypeError(f"{_label(name, path)} holds no numbers")
        yield path, space
    elif not children(space):
        raise TypeError(
            f"{_label(name, path)} has the unsupported space {space}. A memory holds Discrete, "
            "MultiDiscrete, MultiBinary and Box spaces, and non-empty Tuples and Dicts of them"
        )
    for key, part in children(space).items():
        yield from _walk(part, (*path, key), name)


def _check_nesting(space: spaces.Space[Any], value: Any, label: str) -> None:
    if isinstance(space, spaces.Dict):
        if not hasattr(value, "keys") or space.spaces.keys() - value.keys():
            raise ValueError(f"{label} needs the keys {list(space.spaces)}: got {_short(value)}")
    elif isinstance(space, spaces.Tuple):
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(space.spaces):
            raise ValueError(f"{label} needs {len(space.spaces)} parts: got {_short(value)}")
    for key, part in children(space).items():
        if part.shape is None:
            _check_nesting(part, value[key], f"{label}[{key!r}]")


def _part(value: Any, path: Path) -> Any:
    return reduce(getitem, path, value)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


def _label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


def _whose(owner: Hashable) -> str:
    return "" if owner is None else f"agent {owner!r}: "


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
