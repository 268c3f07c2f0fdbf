"""Imports of optional libraries."""

from __future__ import annotations

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. In a clone of fsc-wrappers, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
