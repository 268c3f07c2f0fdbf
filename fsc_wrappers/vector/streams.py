"""NumPy's global random stream, which each seeded copy has to itself while it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class CopyStreams:
    """A stream for each copy that has been seeded. The others draw from the caller's."""

    def __init__(self, copies: int) -> None:
        self._own: list[Any] = [None] * copies

    def seed(self, row: int, seed: int | None) -> None:
        """Start a copy's stream anew, unless `seed` is None."""
        if seed is not None:
            self._own[row] = np.random.PCG64([seed, 1])

    @contextmanager
    def switching(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that switches to a copy's stream. The caller's is back at the end."""
        outside = get_bit_generator()
        try:
            yield lambda row: set_bit_generator(self._own[row] or outside)
        finally:
            set_bit_generator(outside)
