"""Recognises environments that are written for the API before Gymnasium's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def unpack_reset(result: Any) -> tuple[Any, Any]:
    """What `reset` returned, as observations and infos."""
    if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
        raise TypeError(
            "the environment's reset() must return its observations and a dict of infos, as "
            f"Gymnasium and PettingZoo now ask, but it returned a {type(result).__name__}"
        )
    return result


def refuse_old_step(error: ValueError) -> None:
    """Name the cause if `error` came from unpacking a step of four values, in any wrapper."""
    if "(expected 5, got 4)" in str(error):
        raise TypeError(
            "the environment's step() returned four values, as the old Gym API did. It must "
            "return five: observation, reward, terminated, truncated and info"
        ) from error
