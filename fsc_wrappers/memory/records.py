"""Records: what an agent did or sent at one step, as named fields."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import EMPTY, Codec, Planes

MARK = "empty"


class Form:
    """The fields of a record, and the planes that hold each.

    A record that may be empty needs a symbol to show it, as 0 is a real value of a Box. One
    with no discrete part gets the field MARK, whose only symbol is 0.
    """

    def __init__(self, fields: dict[str, Codec], *, may_be_empty: bool = True) -> None:
        self.may_be_empty = may_be_empty
        self.is_marked = may_be_empty and not any(codec.symbolic for codec in fields.values())
        if self.is_marked:
            fields = {**fields, MARK: Codec(spaces.Discrete(1), MARK)}
        self.fields = fields
        self.blank: Planes = ()
        self.slices: dict[str, slice] = {}
        for name, codec in fields.items():
            self.slices[name] = slice(len(self.blank), len(self.blank) + len(codec.blank))
            self.blank += codec.blank
        self.width = sum(len(blank) for blank in self.blank)
        symbolic = [self.slices[name].start for name, codec in fields.items() if codec.symbolic]
        self.telling_plane = symbolic[0] if symbolic else -1

    @property
    def signature(self) -> Hashable:
        """Equal for two forms exactly when their fields are the same."""
        return tuple((name, codec.signature) for name, codec in self.fields.items())

    @property
    def flat_width(self) -> int:
        """The numbers in one record once its symbols are one-hot."""
        return sum(
            sum(codec.sizes.tolist()) + sum(leaf.width for leaf in codec.numeric)
            for codec in self.fields.values()
        )

    def record(self, planes: Planes, present: np.ndarray | None) -> Planes:
        """Make a record of the fields' planes, empty wherever `present` is False."""
        if self.is_marked:
            planes += (np.zeros((*planes[0].shape[:-1], 1), np.int64),)
        if present is None:
            return planes
        keep = present[..., None]
        return tuple(np.where(keep, plane, blank) for plane, blank in zip(planes, self.blank))

    def blanks(self, agents: int, count: int = 1) -> Planes:
        """`count` empty records side by side, for each of `agents` agents."""
        return tuple(np.tile(blank, (agents, count)) for blank in self.blank)

    def present(self, planes: Planes) -> np.ndarray:
        """Where a record is not empty."""
        return np.asarray(planes[self.telling_plane][..., 0] != EMPTY)

    def separate(self, planes: Planes, count: int) -> list[Planes]:
        """Take apart `count` records that stand side by side."""
        if count == 1:
            return [planes]
        widths = [(plane, plane.shape[-1] // count) for plane in planes]
        return [
            tuple([plane[..., at * width : (at + 1) * width] for plane, width in widths])
            for at in range(count)
        ]


class Record:
    """A batch of records, as a memory's `update` receives them.

    A local memory reads `observation`, `action` and, with `remember_rewards`, `reward`. A shared
    memory reads what was sent: `observation`, `action` or `message`. Each is a nest of arrays
    with a leading batch axis. Where `present` is False nothing was sent; discrete parts are then
    one below their range, and other parts are 0.
    """

    def __init__(self, form: Form, planes: Planes) -> None:
        self._form = form
        self._planes = planes

    @property
    def fields(self) -> list[str]:
        """The names of what this record holds."""
        return [name for name in self._form.fields if name != MARK]

    @property
    def present(self) -> np.ndarray:
        """Which rows hold a record."""
        return self._form.present(self._planes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        codec, planes = self._field(name)
        return codec.write(planes)

    def number(self, name: str) -> np.ndarray:
        """A discrete field counted from 0, its last part fastest; -1 where nothing was sent."""
        codec, planes = self._field(name)
        return codec.number(planes)

    def count(self, name: str) -> int:
        """The number of values of a discrete field."""
        return self._field(name)[0].count

    def vector(self) -> np.ndarray:
        """Every field in one row of floats, with discrete parts one-hot."""
        parts = []
        for codec, planes in map(self._field, self.fields):
            first = one_hot(planes[0], codec.sizes) if codec.symbolic else planes[0]
            parts += [first, *planes[1:]]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def _field(self, name: str) -> tuple[Codec, Planes]:
        if name not in self.fields:
            raise AttributeError(f"this record has no {name!r}; it holds {self.fields}")
        return self._form.fields[name], self._planes[self._form.slices[name]]


def spread(planes: Planes, rows: Any, into: Planes) -> Planes:
    """Return a copy of `into` whose `rows` hold `planes`."""
    merged = tuple([plane.copy() for plane in into])
    for target, plane in zip(merged, planes):
        target[rows] = plane
    return merged


def repeat(planes: Planes, lead: tuple[int, ...]) -> Planes:
    """Give planes the further batch axes `lead`, without copying them."""
    if not lead:
        return planes
    # Windows repeat one blank many times, and broadcasting is slow enough to notice.
    wide = {id(plane): plane for plane in planes}
    wide = {key: np.broadcast_to(plane, lead + plane.shape) for key, plane in wide.items()}
    return tuple(wide[id(plane)] for plane in planes)


def gather(
    read: Callable[[Sequence[Any], Sequence[Hashable]], Planes],
    blank: Planes,
    agents: Sequence[Hashable],
    copies: Sequence[Mapping[Any, Any]],
) -> Planes:
    """Read each copy's value for each agent, one row apiece; a missing one is `blank`."""
    try:
        values = [by_agent[agent] for by_agent in copies for agent in agents]
    except KeyError:
        found = [
            (agent, by_agent[agent]) for by_agent in copies for agent in agents if agent in by_agent
        ]
        rows = np.array([agent in by_agent for by_agent in copies for agent in agents])
        blanks = repeat(blank, rows.shape)
        if not found:
            return blanks
        owners, values = map(list, zip(*found))
        return spread(read(values, owners), rows, blanks)
    return read(values, agents)


def one_hot(symbols: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """One flag for each value of each column, none of them set in an empty slot."""
    return np.asarray(symbols.repeat(sizes, axis=-1) == _counting(sizes.tobytes()))


@lru_cache(maxsize=64)
def _counting(sizes: bytes) -> np.ndarray:
    return np.concatenate([np.arange(size) for size in np.frombuffer(sizes, np.int64)])
