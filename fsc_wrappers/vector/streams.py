"""NumPy's global random stream, which each seeded copy has to itself while it runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.random.mtrand import get_bit_generator, set_bit_generator


@contextmanager
def global_stream() -> Iterator[Any]:
    """Gives NumPy's global bit generator, and puts it back at the end."""
    outside = get_bit_generator()
    try:
        yield outside
    finally:
        set_bit_generator(outside)
