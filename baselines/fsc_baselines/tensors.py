"""Helps code that takes NumPy arrays and torch tensors alike. Importing it imports torch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def as_tensor(array: Any, device: Any = None) -> torch.Tensor:
    """An array as a tensor, on `device` or where it is. It shares memory where it can."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(array if array.flags.writeable else array.copy())
    tensor: torch.Tensor = array if device is None else array.to(device)
    return tensor


def take_rows(array: Any, rows: np.ndarray | slice) -> Any:
    """Some rows of an array of either kind."""
    if isinstance(rows, slice):
        return array[rows]
    if isinstance(array, np.ndarray):
        return array.take(rows, axis=0)
    return array.index_select(0, as_tensor(rows, array.device))


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"cannot use the device {device!r}: {str(error).splitlines()[0]}"
        ) from None


@contextmanager
def flushing_subnormals() -> Iterator[None]:
    """Tiny probabilities and Adam's decaying moments would slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
