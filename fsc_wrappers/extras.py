"""Imports of optional libraries."""

from __future__ import annotations

import importlib
from types import ModuleType

__all__ = ["require"]


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional library, or say which command installs it.

    Args:
        module: The name to import.
        extra: The extra of fsc-wrappers that installs it.

    Returns:
        The module.

    >>> require("absent", extra="sb3")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ModuleNotFoundError: absent is not installed. ... run: pip install ".[sb3]"
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. In a clone of fsc-wrappers, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
