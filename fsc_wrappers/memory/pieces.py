"""Values as pieces: the bytes that each leaf takes up in an encoded observation."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from operator import getitem, itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.encodings import Encoding
from fsc_wrappers.memory.leaves import Leaf

MAX_SYMBOLS = 1024  # of a Discrete whose every piece is kept ready


class Cutter:
    """Cuts each agent's value into one piece for each leaf.

    Subclasses take a short way for the usual type of value. Anything else, a faulty value
    included, goes through the codec.
    """

    def __init__(self, codec: Codec, encoding: Encoding, agents: Sequence[Hashable]) -> None:
        self._codec = codec
        self._encoding = encoding
        self._agents = agents
        self.blank = self._pieces(codec.blank)

    def cut(self, values: Mapping[Any, Any], pieces: list[Any]) -> None:
        """Add the agents' pieces to `pieces`; those of an agent with no value are blank."""
        raise NotImplementedError

    def _checked(self, values: Mapping[Any, Any], agent: Hashable) -> list[bytes]:
        if agent not in values:
            return self.blank
        return self._pieces(tuple(x[0] for x in self._codec.read([values[agent]], [agent])))

    def _pieces(self, planes: Planes) -> list[bytes]:
        return [
            self._encoding.piece(leaf, planes[leaf.plane][leaf.column :][: leaf.width]).tobytes()
            for leaf in self._codec.leaves
        ]


class _Symbols(Cutter):
    """A Discrete, or a Tuple of them. Looking a value up is also its check."""

    def __init__(self, codec: Codec, encoding: Encoding, agents: Sequence[Hashable]) -> None:
        super().__init__(codec, encoding, agents)
        kind: Any = type(encoding)
        self._tables = [_table(kind, int(leaf.low[0]), int(leaf.high[0])) for leaf in codec.leaves]
        self._table = self._tables[0] if isinstance(codec.space, spaces.Discrete) else None
        self._everyones = itemgetter(*agents) if self._table and len(agents) > 2 else None

    def cut(self, values: Mapping[Any, Any], pieces: list[Any]) -> None:
        table = self._table
        if self._everyones is not None:
            try:
                pieces += itemgetter(*self._everyones(values))(table)  # type: ignore[arg-type]
                return
            except (KeyError, TypeError):
                pass
        for agent in self._agents:
            try:
                if table is not None:
                    pieces.append(table[values[agent]])
                    continue
                value = values[agent]
                if type(value) is tuple and len(value) == len(self._tables):
                    pieces += [*map(getitem, self._tables, value)]
                    continue
            except (KeyError, TypeError):
                pass
            pieces += self._checked(values, agent)


@lru_cache(maxsize=64)  # so that many groups share one
def _table(encoding: Any, low: int, high: int) -> dict[int, bytes]:
    leaf = Leaf((), spaces.Discrete(high - low + 1, start=low))
    rows = encoding.piece(leaf, np.arange(high - low + 1)[:, None])
    return {value: row.tobytes() for value, row in enumerate(rows, start=low)}


class _Numbers(Cutter):
    """A Box that holds any array of its shape and dtype."""

    def __init__(self, codec: Codec, encoding: Encoding, agents: Sequence[Hashable]) -> None:
        super().__init__(codec, encoding, agents)
        leaf = codec.leaves[0]
        self._form = leaf.shape, leaf.dtype
        self._shown_dtype = encoding.piece(leaf, codec.blank[0]).dtype
        self._is_kept = self._shown_dtype == leaf.dtype

    def cut(self, values: Mapping[Any, Any], pieces: list[Any]) -> None:
        shape, dtype = self._form
        is_kept, array = self._is_kept, np.ndarray
        for agent in self._agents:
            value = values.get(agent)
            if (
                type(value) is not array
                or value.shape != shape
                or (value.dtype is not dtype and value.dtype != dtype)
            ):
                pieces += self._checked(values, agent)
            elif is_kept:
                pieces.append(value.tobytes())
            else:  # a new array is as good as bytes, and saves a copy
                pieces.append(value.astype(self._shown_dtype, order="C"))


class _Clipped(Cutter):
    """A bounded Box of actions, which are remembered as the nearest within the bounds."""

    def cut(self, values: Mapping[Any, Any], pieces: list[Any]) -> None:
        agents = [agent for agent in self._agents if agent in values]
        found = {}
        if agents:
            leaf = self._codec.leaves[0]
            (rows,) = self._codec.read([values[agent] for agent in agents], agents)
            found = dict(zip(agents, self._encoding.piece(leaf, leaf.clip(rows))))
        pieces += [found.get(agent, self.blank[0]) for agent in self._agents]


def cutter_for(codec: Codec, *, clips: bool = False) -> type[Cutter] | None:
    """The cutter of a space, or None if arrays of all the agents' values are the quicker way."""
    if all(map(_is_small_discrete, codec.leaves)):
        return _Symbols if codec.is_row or isinstance(codec.space, spaces.Discrete) else None
    leaf = codec.leaves[0]
    if not isinstance(codec.space, spaces.Box) or (leaf.is_integer and leaf.is_bounded):
        return None
    return _Clipped if clips and leaf.is_bounded else _Numbers


def _is_small_discrete(leaf: Leaf) -> bool:
    return isinstance(leaf.space, spaces.Discrete) and bool(leaf.space.n <= MAX_SYMBOLS)
