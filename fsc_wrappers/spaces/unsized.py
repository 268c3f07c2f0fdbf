"""Parts of an observation that have no fixed size, such as text. No memory holds them."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.codec import children
from fsc_wrappers.spaces.leaves import Path


class UnsizedParts:
    """Sets apart the Text, Sequence, Graph and other shapeless parts of a Dict or Tuple.

    `spaces` has each by its key, which is its path joined by "/", and `rest` is the space without
    them. They travel as one NumPy array of objects, with a column for each.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self._paths: list[Path] = []
        self._dropped: set[Path] = set()  # also the Dicts and Tuples that hold nothing else
        self.spaces: dict[str, spaces.Space[Any]] = {}
        if self._find(space, ()):  # nothing would be left, which a codec refuses by name
            self._paths, self._dropped, self.spaces = [], set(), {}
        self.rest = self._without(space, space, ()) if self.spaces else space

    def _find(self, space: spaces.Space[Any], path: Path) -> bool:
        """Note the unsized parts, and return whether `space` has no other."""
        if parts := children(space):
            is_dropped = all([self._find(x, (*path, key)) for key, x in parts.items()])  # noqa: C419
        elif is_dropped := isinstance(space, spaces.Space) and space.shape is None:
            self._paths.append(path)
            self.spaces["/".join(map(str, path))] = space
        self._dropped |= {path} if is_dropped else set()
        return is_dropped

    def _without(self, space: spaces.Space[Any], value: Any, path: Path) -> Any:
        if not (parts := children(space)):
            return value
        kept = {
            key: self._without(part, value[key], (*path, key))
            for key, part in parts.items()
            if (*path, key) not in self._dropped
        }
        if isinstance(space, spaces.Dict):
            return spaces.Dict(list(kept.items())) if value is space else kept
        return spaces.Tuple(kept.values()) if value is space else tuple(kept.values())

    def split(self, observation: Any, owner: Hashable) -> tuple[Any, list[Any]]:
        """An observation, or a batch of them, as the rest and a copy of each unsized part."""
        try:
            parts = [reduce(getitem, path, observation) for path in self._paths]
            return self._without(self._space, observation, ()), copy.deepcopy(parts)
        except (LookupError, TypeError) as error:
            raise ValueError(
                f"agent {owner!r}: observation lacks a part of {self._space}: {error}"
            ) from None


def as_objects(rows: Sequence[Sequence[Any]]) -> np.ndarray:
    """Rows of any values as an array. `np.array` would look inside values that are sequences."""
    values = np.fromiter((value for row in rows for value in row), object)
    return values.reshape(len(rows), -1)
