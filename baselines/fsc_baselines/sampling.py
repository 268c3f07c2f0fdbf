"""Draws actions with NumPy's generators, so that a seed gives the same draws on any device."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays


class Draws(NamedTuple):
    """Actions as they were sampled, before scaling and clipping."""

    choices: np.ndarray  # (samples, categoricals)
    numbers: np.ndarray  # (samples, Gaussians)


class ActionParts:
    """An action space as independent parts.

    Each discrete value and each bit is a categorical, and `slices` are their columns in a mask.
    Each Box value is a Gaussian, whose -1..1 spans the Box.
    """

    def __init__(self, memory: AgentMemory) -> None:
        self._codec, masks = memory.spaces.action, memory.spaces.masks
        self.slices = [slice(*ends) for ends in pairwise([0, *masks.sizes.cumsum().tolist()])]
        self.logits = masks.width
        self.gaussians = sum(leaf.width for leaf in self._codec.numeric if not leaf.is_binary)

    def actions(self, draws: Draws) -> Arrays:
        """Draws as the arrays of actions that lie in the space."""
        choices, numbers = draws
        if not self._codec.numeric:
            return (choices,)
        discrete = len(self._codec.sizes)
        arrays, choices = [choices[:, :discrete]] if discrete else [], choices[:, discrete:]
        for leaf in self._codec.numeric:
            if leaf.is_binary:
                values, choices = choices[:, : leaf.width], choices[:, leaf.width :]
            else:
                values, numbers = numbers[:, : leaf.width], numbers[:, leaf.width :]
                is_bounded = (np.abs(leaf.low) < 1e30) & (np.abs(leaf.high) < 1e30)
                low, high = np.where(is_bounded, [leaf.low, leaf.high], [[-1.0], [1.0]])
                values = (low + high) / 2 + values * (high - low) / 2
                values = leaf.clip(values.round() if leaf.is_integer else values)
            arrays.append(values.astype(leaf.dtype))
        return tuple(arrays)

    def uniform(self, count: int, masks: np.ndarray | None, rng: np.random.Generator) -> Arrays:
        """`count` random actions that obey `masks`, of shape (count, logits)."""
        weights = np.ones((count, self.logits)) if masks is None else masks
        choices = np.empty((count, len(self.slices)), np.int64)
        for column, part in enumerate(self.slices):
            choices[:, column] = draw(weights[:, part], rng)
        return self.actions(Draws(choices, rng.uniform(-1, 1, (count, self.gaussians))))


def draw(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a column for each row of `weights`. A column of weight 0 is never drawn."""
    return np.asarray(_draw(np.ascontiguousarray(weights, np.float64), rng.random(len(weights))))


@compiled("i8[::1](f8[:, ::1], f8[::1])")
def _draw(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    chosen = np.zeros(len(weights), np.int64)
    for row in range(len(weights)):
        total, edge = 0.0, 0.0
        for column in range(weights.shape[1]):
            total += weights[row, column]
        for column in range(weights.shape[1] - 1):
            edge += weights[row, column]
            chosen[row] += edge < (1 - points[row]) * total
    return chosen
