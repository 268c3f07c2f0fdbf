"""Converts between Gymnasium's spaces and the like-named classes of Gym, JaxMARL and Gymnax."""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.codec import children


def to_gymnasium(space: Any) -> spaces.Space[Any]:
    """The Gymnasium space with the same values."""
    if parts := _parts(space):
        return _nested(space, {key: to_gymnasium(part) for key, part in parts.items()})
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Discrete" in kinds:
        return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)))
    if "MultiDiscrete" in kinds:
        sizes = space.nvec if hasattr(space, "nvec") else space.num_categories
        return spaces.MultiDiscrete(np.array(sizes))
    if "Box" in kinds:
        return box(space.low, space.high, tuple(space.shape), space.dtype)
    raise TypeError(f"the space {space!r} has no counterpart in Gymnasium")


def space_of(example: Any, declared: Any) -> spaces.Space[Any]:
    """The space of values with the nesting, shapes and dtypes of `example`.

    `declared` adds bounds, and says which parts are discrete, wherever it agrees with `example`.
    JaxMARL often declares another shape or dtype than it gives.
    """
    if parts := _parts(example):
        inner = _parts(declared)
        return _nested(example, {key: space_of(x, inner.get(key)) for key, x in parts.items()})
    if hasattr(declared, "n") or hasattr(declared, "num_categories"):
        space = to_gymnasium(declared)
        if space.shape == example.shape:
            return space
    low, high = getattr(declared, "low", -np.inf), getattr(declared, "high", np.inf)
    if not {np.shape(low), np.shape(high)} <= {(), example.shape}:
        low, high = -np.inf, np.inf
    return box(low, high, example.shape, example.dtype)


def box(low: Any, high: Any, shape: tuple[int, ...], dtype: Any) -> spaces.Box:
    """A Box whose bounds are brought within what its dtype holds."""
    kind = np.dtype(dtype).kind
    ends = [np.broadcast_to(np.asarray(end, np.float64), shape) for end in (low, high)]
    if kind in "iub":
        # The largest int64 is no float64, so that type's bounds stop a little short.
        limits = (0, 1) if kind == "b" else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**62))
        ends = [end.clip(*limits) for end in ends]
    return spaces.Box(
        np.array(ends[0], dtype), np.array(ends[1], dtype), dtype=np.dtype(dtype).type
    )


def from_gymnasium(space: spaces.Space[Any], classes: ModuleType) -> Any:
    """A space made of the `classes` of another library."""
    if parts := children(space):
        converted = {key: from_gymnasium(part, classes) for key, part in parts.items()}
        is_dict = isinstance(space, spaces.Dict)
        return classes.Dict(converted) if is_dict else classes.Tuple(list(converted.values()))
    if isinstance(space, spaces.Discrete):
        return classes.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return classes.MultiDiscrete(space.nvec)
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
    return classes.Box(low, high, space.shape, space.dtype)


def _parts(nest: Any) -> dict[Any, Any]:
    nest = getattr(nest, "spaces", nest)
    if isinstance(nest, Mapping):
        return dict(nest)
    return dict(enumerate(nest)) if isinstance(nest, tuple | list) else {}


def _nested(like: Any, parts: dict[Any, spaces.Space[Any]]) -> spaces.Space[Any]:
    is_dict = isinstance(getattr(like, "spaces", like), Mapping)
    return spaces.Dict([*parts.items()]) if is_dict else spaces.Tuple(parts.values())
