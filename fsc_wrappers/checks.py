"""Checks of settings, with messages that name the setting."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

__all__ = ["check_choice", "check_count", "check_flag", "check_number", "check_positive"]


def check_count(name: str, value: Any, *, least: int, most: int | None = None) -> None:
    """Refuse anything but a whole number in range.

    Args:
        name: The setting's name, for the error.
        value: What was given.
        least: The smallest that is allowed.
        most: The largest, if there is one.

    >>> check_count("window", -1, least=0)
    Traceback (most recent call last):
    ValueError: window must be at least 0, got -1
    """
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value:,}")


def check_number(
    name: str, value: Any, *, least: float = -math.inf, most: float = math.inf
) -> None:
    """Refuse anything but a finite number in range.

    Args:
        name: The setting's name, for the error.
        value: What was given.
        least: The smallest that is allowed.
        most: The largest.

    >>> check_number("discount", 1.5, least=0, most=1)
    Traceback (most recent call last):
    ValueError: discount must lie between 0 and 1, got 1.5
    """
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not least <= float(value) <= most or math.isinf(value):
        wanted = "be finite" if least == -math.inf else f"be finite and at least {least:g}"
        if most < math.inf:
            wanted = f"lie between {least:g} and {most:g}"
        raise ValueError(f"{name} must {wanted}, got {value}")


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a finite number above 0.

    Args:
        name: The setting's name, for the error.
        value: What was given.

    >>> check_positive("step_size", 0)
    Traceback (most recent call last):
    ValueError: step_size must be a positive number, got 0
    """
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a positive number, got {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value}")


def check_flag(name: str, value: Any) -> None:
    """Refuse anything but True or False.

    Args:
        name: The setting's name, for the error.
        value: What was given.

    >>> check_flag("agent_id", "false")
    Traceback (most recent call last):
    TypeError: agent_id must be True or False, got 'false'
    """
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse anything but one of some listed values.

    Args:
        name: The setting's name, for the error.
        value: What was given.
        choices: A `Literal` type that lists the values.

    >>> from typing import Literal
    >>> check_choice("pool", "max", Literal["sum", "mean"])
    Traceback (most recent call last):
    ValueError: pool must be one of 'sum', 'mean', got 'max'
    """
    if value not in get_args(choices):
        allowed = ", ".join(map(repr, get_args(choices)))
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}")
