"""Dicts and tuples of arrays, as batches of observations are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def map_arrays(function: Callable[..., Any], *nests: Any) -> Any:
    """Call `function` on the arrays that stand at one place in each nest."""
    first = nests[0]
    if isinstance(first, dict):
        return {key: map_arrays(function, *(nest[key] for nest in nests)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*nests))
    return function(*nests)
