"""Which messages are lost.

Each copy has a key, an int32 that moves on at every step. A hash of the key and the link decides.
So a step stays a pure function, and one seed loses the same messages in every array library.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fsc_wrappers.spaces.namespaces import Array, namespace

_STRIDE = -0x61C88647  # odd, so a key goes through every int32 before it repeats
_BITS = 24  # of a hash that are compared with the probability


def as_seeds(seeds: Sequence[int | None]) -> np.ndarray:
    """Seeds of any size as an int32 array. One that is None is drawn afresh."""
    rng = np.random.default_rng() if None in seeds else None
    each = [rng.integers(2**31) if rng and x is None else x for x in seeds]
    return np.array([int(x or 0) % (2**31 - 1) for x in each], np.int32)


def first_key(seeds: Array) -> Array:
    """Keys of shape (*batch, 1), for integers of shape (*batch,)."""
    return _mix(namespace(seeds).astype(seeds[..., None], np.int32) + 1)


def next_key(key: Array) -> Array:
    """The keys one step later."""
    return key + _STRIDE


def survives(key: Array, links: Array, drop: float) -> Array:
    """Which messages arrive, for `links` that number them: ([*batch,] listeners, slots)."""
    numbers = namespace(key).astype(links, np.int32) * _STRIDE
    return _mix(_mix(key)[..., None] + numbers) & (2**_BITS - 1) >= round(drop * 2**_BITS)


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser. The masks make the shifts of a signed integer logical ones."""
    x = (x ^ (x >> 16) & 0xFFFF) * -0x7A143595
    x = (x ^ (x >> 13) & 0x7FFFF) * -0x3D4D51CB
    return x ^ (x >> 16) & 0xFFFF
