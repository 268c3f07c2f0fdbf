"""Scales the inputs of a fit, so that a faint cue is as plain to it as a bright one."""

from __future__ import annotations

import numpy as np

_SAMPLES = 8192
_MOST_WHITENED = 1024  # columns; wider vectors are only standardised
_RIDGE = 0.003  # of the mean variance


def standard_scale(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the spread of each column. A flag's is 1, or a rare one would outweigh all."""
    sample = _sample(vectors)
    spreads = sample.std(axis=0, dtype=np.float64).astype(np.float32)
    is_flag = ((sample == 0) | (sample == 1)).all(axis=0)
    return sample.mean(axis=0), np.where(is_flag | (spreads == 0), 1, spreads)


class Whitening:
    """A linear map after which some `vectors` vary alike in all directions, and have length 1.

    In a grid, a key and a ball differ by one in one cell, while walls change dozens of cells.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self.mean, self._scale = standard_scale(vectors)
        self._matrix: np.ndarray | None = None
        if len(self.mean) <= _MOST_WHITENED:
            sample = self(_sample(vectors)).astype(np.float64)
            values, axes = np.linalg.eigh(sample.T @ sample / len(sample))
            stretch = (values.clip(0) + _RIDGE * values.mean() + 1e-12) ** -0.5
            stretch[values < 1e-6] = 0  # no weight for it could be fitted
            self._matrix = ((axes * stretch) @ axes.T).astype(np.float32)
        self._scale = self._scale * (np.sqrt((self(_sample(vectors)) ** 2).sum(1).mean()) or 1)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scaled = (vectors - self.mean) / self._scale
        return np.asarray(scaled if self._matrix is None else scaled @ self._matrix)

    def folded(self, weights: np.ndarray) -> np.ndarray:
        """A layer's weights (columns, units) on mapped vectors, as weights on centred ones."""
        mixed = weights if self._matrix is None else self._matrix @ weights
        return np.asarray(mixed / self._scale[:, None])


def _sample(vectors: np.ndarray) -> np.ndarray:
    return vectors[:: max(len(vectors) // _SAMPLES, 1)]
