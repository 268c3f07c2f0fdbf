"""Records: what an agent did or sent at one step, as named fields."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.arrays import EMPTY, Arrays, OneHot, like, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import NUMPY, Array, namespace

MARK = "empty"
_MOST_JOINED = 1024  # values of a field with several discrete parts that get a flag each


class RecordSpec:
    """The fields of a record, and which of its arrays hold each.

    A record that may be empty needs a discrete part to show it, as 0 is a real value of a Box.
    One with no such part gets the field "empty", whose only value is 0.

    Args:
        fields: The codec of each field, by name.
        may_be_empty: Whether a slot may hold no record.

    >>> list(RecordSpec({"observation": Codec(spaces.Box(0, 1, (2,)), "observation")}).fields)
    ['observation', 'empty']
    """

    def __init__(self, fields: dict[str, Codec], *, may_be_empty: bool = True) -> None:
        self.may_be_empty = may_be_empty
        self.is_marked = may_be_empty and not any(codec.discrete for codec in fields.values())
        if self.is_marked:
            fields = {**fields, MARK: Codec(spaces.Discrete(1), MARK)}
        self.fields = fields
        self.blank: Arrays = ()
        self.slices: dict[str, slice] = {}
        self.sizes: list[np.ndarray | None] = []  # of each array's columns, if it is discrete
        for name, codec in fields.items():
            self.slices[name] = slice(len(self.blank), len(self.blank) + len(codec.blank))
            self.blank += codec.blank
            self.sizes += [codec.sizes] * bool(codec.discrete) + [None] * len(codec.numeric)
        self.width = sum(map(len, self.blank))
        self.flat_width: int = self.width + sum(
            sum(sizes.tolist()) - len(sizes) for sizes in self.sizes if sizes is not None
        )
        self.first_discrete = next((at for at, x in enumerate(self.sizes) if x is not None), -1)

    @cached_property
    def signature(self) -> Hashable:
        """Equal for two specs exactly when their fields are the same."""
        return tuple((name, codec.signature) for name, codec in self.fields.items())

    @cached_property
    def bits(self) -> float:
        """The size of a record: log2 of the values of each whole number, and a float's bits."""
        total = 0.0
        for leaf in (leaf for codec in self.fields.values() for leaf in codec.leaves):
            if leaf.is_integer:
                total += np.log2(leaf.high.astype(float) - leaf.low.astype(float) + 1).sum()
            else:
                total += 8 * leaf.dtype.itemsize * leaf.width
        return float(total)

    @cached_property
    def example(self) -> Arrays:
        """One record that is not empty."""
        return sum((codec.nearest(0) for codec in self.fields.values()), ())

    def record(self, arrays: Arrays, present: Array | None = None) -> Arrays:
        """Make records of the fields' arrays, empty wherever `present` is False."""
        if self.is_marked:
            arrays += (namespace(arrays[0]).zeros((*arrays[0].shape[:-1], 1), np.int64),)
        return arrays if present is None else self.keep(arrays, present)

    def read(self, fields: Any) -> Arrays:
        """Check one record, given as its values by the names of its fields. There is no batch."""
        names = [name for name in self.fields if name != MARK]
        if not isinstance(fields, Mapping) or fields.keys() != set(names):
            raise ValueError(f"it must be a dict with the keys {names}: got {fields!r:.80}")
        arrays = sum((self.fields[name].read_batch(fields[name], ()) for name in names), ())
        return arrays + (np.zeros(1, np.int64),) * self.is_marked

    def write(self, record: Arrays) -> dict[str, Any]:
        """Undo `read`, for NumPy arrays that hold one record."""
        fields, flat = self.fields.items(), tuple([x.ravel() for x in record])
        return {name: x.write(flat[self.slices[name]]) for name, x in fields if name != MARK}

    def is_part_of(self, other: RecordSpec) -> bool:
        """Whether `other` has every field of this spec."""
        theirs = {name: codec.signature for name, codec in other.fields.items()}
        return all(
            name == MARK or theirs.get(name) == x.signature for name, x in self.fields.items()
        )

    def keep(self, records: Arrays, present: Array) -> Arrays:
        """Empty the records wherever `present` is False."""
        return select(present, records, like(present, self.blank))

    def present(self, records: Arrays) -> Array:
        """Where a record is not empty."""
        return records[self.first_discrete][..., 0] != EMPTY

    def one_hot(self, records: Arrays) -> Arrays:
        """The same arrays, with the discrete ones one-hot."""
        return tuple([x if hot is None else hot(x) for hot, x in zip(self.one_hots, records)])

    def vector(self, records: Arrays) -> Array:
        """The fields as floats, side by side, with the discrete parts one-hot."""
        parts, xp = self.one_hot(records), namespace(records[0])
        dtype = np.float64 if xp is NUMPY else np.float32  # not every device has float64
        return xp.concat(parts[:-1] if self.is_marked else parts, -1, dtype=dtype)

    @cached_property
    def one_hots(self) -> list[OneHot | None]:
        """For each array, what makes it one-hot; None if it is not discrete."""
        return [None if sizes is None else OneHot(sizes) for sizes in self.sizes]

    def separate(self, records: Arrays, count: int) -> list[Arrays]:
        """Take apart `count` records that stand side by side on the last axis."""
        widths = [(array, array.shape[-1] // count) for array in records]
        return [
            tuple([array[..., at * width : (at + 1) * width] for array, width in widths])
            for at in range(count)
        ]


class Record:
    """A batch of records, as a memory's `update` receives them.

    A local memory reads `observation`, `action` and, with `remember_rewards`, `reward`. A shared
    memory reads what was sent: `observation`, `action`, `message` or `signal`. Each is a nest of
    arrays with a leading batch axis. Where `present` is False nothing was sent; discrete parts are
    then one below their range, and other parts are 0.

    Args:
        spec: The fields.
        arrays: Their arrays, each of shape (batch, width).

    >>> spec = RecordSpec({"action": Codec(spaces.Discrete(3), "action")})
    >>> record = Record(spec, (np.array([[2], [-1]]),))
    >>> record.action, record.present
    (array([ 2, -1]), array([ True, False]))
    """

    def __init__(self, spec: RecordSpec, arrays: Arrays) -> None:
        self._spec = spec
        self._arrays = arrays

    @property
    def fields(self) -> list[str]:
        """The names of what this record holds."""
        return [name for name in self._spec.fields if name != MARK]

    @property
    def present(self) -> Array:
        """Which rows hold a record, of shape (batch,)."""
        return self._spec.present(self._arrays)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._codec(name).write(self._arrays[self._spec.slices[name]])

    def number(self, name: str) -> Array:
        """The discrete field `name` counted from 0, its last part fastest; -1 in an empty row."""
        return self._codec(name).index(self._arrays[self._spec.slices[name]])

    def count(self, name: str) -> int:
        """The number of values of the discrete field `name`."""
        return self._codec(name).count

    def space(self, name: str) -> spaces.Space[Any]:
        """The space of the field `name`."""
        return self._codec(name).space

    def sizes(self, name: str) -> np.ndarray:
        """The number of values of each discrete part of the field `name`."""
        return self._codec(name).sizes

    def symbols(self, name: str) -> Array:
        """The discrete parts of the field `name`, counted from 0: (batch, parts)."""
        return self._arrays[self._spec.slices[name]][0][:, : len(self.sizes(name))]

    def numbers(self, name: str) -> Array:
        """The Box and MultiBinary parts of the field `name`, as float32: (batch, numbers)."""
        arrays = self._arrays[self._spec.slices[name]][bool(self._codec(name).discrete) :]
        return namespace(self._arrays[0]).concat(
            arrays or [self._arrays[0][:, :0]], -1, dtype=np.float32
        )

    def flags(self, name: str, *, joint: bool = False) -> Array:
        """Which values the field `name` has, as Booleans of shape (batch, flags).

        Each value of each discrete part has a flag; with `joint`, each combination has, if there
        are at most 1,024. Then each other number has two: it is up to the middle of its bounds
        (0, if it has none), and it is above that.
        """
        codec, xp, parts = self._codec(name), namespace(self._arrays[0]), []
        if joint and codec.discrete and math.prod(codec.sizes.tolist()) <= _MOST_JOINED:
            values = xp.asarray(codec.combinations)
            parts.append((self.symbols(name)[:, None] == values).all(-1))
        elif codec.discrete:
            parts.append(self._spec.one_hots[self._spec.slices[name].start](self.symbols(name)) > 0)
        if codec.numeric:
            is_above = self.numbers(name) > xp.asarray(codec.middles)
            parts.append(xp.reshape(xp.stack([~is_above, is_above], -1), (len(is_above), -1)))
        return xp.concat(parts, -1)

    def vector(self) -> Array:
        """Every field as floats of shape (batch, features), with discrete parts one-hot."""
        return self._spec.vector(self._arrays)

    def _codec(self, name: str) -> Codec:
        if name not in self.fields:
            raise AttributeError(f"this record has no {name!r}; it holds {self.fields}")
        return self._spec.fields[name]
