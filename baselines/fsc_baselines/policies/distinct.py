"""Finds the distinct rows of an integer array by a 64-bit hash."""

from __future__ import annotations

from functools import cache

import numpy as np


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A key for each row. Two different rows share one with a chance of about 2**-60."""
    return np.asarray(np.einsum("...w,w->...", rows, _multipliers(rows.shape[-1])))


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One position for each distinct key, and for each key its number among the distinct ones.

    `np.unique` does the same with a stable sort, which is several times slower.
    """
    order = keys.argsort()
    ranked = keys[order]
    is_new = np.ones(len(keys), bool)
    np.not_equal(ranked[1:], ranked[:-1], out=is_new[1:])
    inverse = np.empty(len(keys), np.int64)
    inverse[order] = is_new.cumsum() - 1
    return order[is_new], inverse


@cache
def _multipliers(width: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(2**63), 2**63, width) | 1
