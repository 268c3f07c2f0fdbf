"""Deadlines in CPU time."""

from __future__ import annotations

import time
from collections.abc import Callable


def deadline(seconds: float) -> Callable[..., bool]:
    """A function that says whether a share, by default all, of `seconds` from now is spent."""
    began = time.process_time()
    return lambda share=1.0: time.process_time() - began >= share * seconds
