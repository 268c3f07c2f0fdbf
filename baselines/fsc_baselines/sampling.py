"""Draws actions with NumPy's generators, so that a seed gives the same draws on any device."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays, namespace

LOG_STD_BOUNDS = (-7.0, 2.0)
LOG_STD_OFFSET = -0.5  # a network's output of 0 stands for this
_MOST_JOINED = 256  # values of a MultiDiscrete that are one categorical


class Draws(NamedTuple):
    """Actions as they were sampled, before scaling and clipping, in NumPy or torch."""

    choices: Any  # (samples, categoricals)
    numbers: Any  # (samples, Gaussians)


class ActionParts:
    """An action space as independent parts.

    Each discrete value and each bit is a categorical, and `slices` are their columns among the
    `logits`. Each Box value is a Gaussian, whose -1..1 spans the Box. With `joins`, discrete values
    that have few combinations are one categorical, which can tie them together: a row to a column.
    """

    def __init__(self, memory: AgentMemory, joins: bool = False) -> None:
        self._codec = codec = memory.spaces.action
        sizes = memory.spaces.masks.sizes.tolist()
        count = len(codec.sizes)
        self.combinations: np.ndarray | None = None  # (joined values, discrete parts)
        if joins and count > 1 and math.prod(sizes[:count]) <= _MOST_JOINED:
            self.combinations = np.indices(sizes[:count]).reshape(count, -1).T.copy()
            sizes[:count] = [len(self.combinations)]
        self.slices = [
            slice(*ends) for ends in pairwise([0, *np.cumsum(sizes, dtype=int).tolist()])
        ]
        self.logits = sum(sizes)
        self.gaussians = sum(leaf.width for leaf in codec.numeric if not leaf.is_binary)
        # A network gives the logits, then the means, then the log standard deviations.
        self.outputs = self.logits + 2 * self.gaussians
        self._spans = [_span(leaf.low, leaf.high) for leaf in codec.numeric]

    def masks(self, flags: np.ndarray | None) -> np.ndarray | None:
        """Masks as `MaskCodec` lays them out, with a flag for each logit."""
        if flags is None or self.combinations is None:
            return flags
        sizes = self._codec.sizes
        joined = flags[:, self.combinations + sizes.cumsum() - sizes].all(axis=2)
        return np.concatenate([joined, flags[:, sizes.sum() :]], axis=1)

    def actions(self, draws: Draws) -> Arrays:
        """Draws as the arrays of actions that lie in the space."""
        (choices, numbers), xp = draws, namespace(draws.choices)
        if self.combinations is not None:
            choices = xp.concat([xp.asarray(self.combinations)[choices[:, 0]], choices[:, 1:]], -1)
        if not self._codec.numeric:
            return (choices,)
        discrete = len(self._codec.sizes)
        arrays, choices = [choices[:, :discrete]] if discrete else [], choices[:, discrete:]
        for leaf, (centre, reach) in zip(self._codec.numeric, self._spans):
            if leaf.is_binary:
                values, choices = choices[:, : leaf.width], choices[:, leaf.width :]
            else:
                values, numbers = numbers[:, : leaf.width], numbers[:, leaf.width :]
                values = xp.asarray(centre) + values * xp.asarray(reach)
                values = leaf.clip(values.round() if leaf.is_integer else values)
            arrays.append(xp.astype(values, leaf.dtype))
        return tuple(arrays)

    def joint(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """Each categorical's (states, values), as those of whole actions in `Codec.index` order."""
        values = self._codec.all_values.T if self.combinations is None else [slice(None)]
        return np.asarray(math.prod(x[:, own] for x, own in zip(probabilities, values)))

    def uniform(self, count: int, masks: np.ndarray | None, rng: np.random.Generator) -> Arrays:
        """`count` random actions that obey `masks`, of shape (count, logits)."""
        weights = np.ones((count, self.logits)) if masks is None else masks
        choices = np.empty((count, len(self.slices)), np.int64)
        for column, part in enumerate(self.slices):
            choices[:, column] = draw(weights[:, part], rng)
        return self.actions(Draws(choices, rng.uniform(-1, 1, (count, self.gaussians))))


def _span(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre of a Box and half its width. An unbounded value spans -1..1."""
    is_bounded = (np.abs(low.astype(float)) < 1e30) & (np.abs(high.astype(float)) < 1e30)
    ends = np.where(is_bounded, [low, high], [[-1.0], [1.0]])
    dtype = np.result_type(low.dtype, np.float32)
    return ends.mean(axis=0).astype(dtype), ((ends[1] - ends[0]) / 2).astype(dtype)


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
