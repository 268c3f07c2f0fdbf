"""Checks of settings, with messages that name the setting."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, get_args


def check_count(name: str, value: Any, *, least: int, most: int | None = None) -> None:
    """Refuse anything but a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value:,}")


def check_positive(name: str, value: float) -> None:
    """Refuse anything but a finite number above 0."""
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value}")


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse anything but one of the values of the Literal type `choices`."""
    if value not in get_args(choices):
        allowed = ", ".join(map(repr, get_args(choices)))
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}")
