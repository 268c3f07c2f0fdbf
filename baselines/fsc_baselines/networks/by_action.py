"""Lets the inputs that belong to one action score that action, by weights that all actions share.

A board's cells, or a bandit's arms, are alike. What is learned of one then holds for the others.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fsc_baselines.networks.features import Features
from fsc_wrappers.spaces import namespace


class ActionKeys:
    """Scores each action by the product of its own inputs with a query of `size` numbers.

    An action's own inputs are its entries in a MultiDiscrete that has one for each of the
    `actions`, and its discrete and bounded entries in a memory that is kept by action.
    """

    def __init__(self, encoder: Features, actions: int) -> None:
        self._encoder, self._actions, self.size = encoder, actions, 0
        columns, offsets, values, bounds = ([np.zeros((actions, 0), np.int64)] for _ in range(4))
        for block, leaf, first in encoder.leaves():
            is_aligned = leaf.is_discrete and leaf.shape == (actions,) and actions > 1
            if not (is_aligned or block.by_action) or leaf.width % actions:
                continue
            own = first + np.arange(leaf.width).reshape(actions, -1)
            ends = np.abs([leaf.low, leaf.high], dtype=float).max(axis=0).reshape(own.shape)
            if leaf.is_discrete:
                sizes = (leaf.high - leaf.low + 2).reshape(own.shape).max(axis=0)
                columns.append(own)
                offsets.append(self.size + sizes.cumsum() - sizes - encoder.first_indices[own])
                self.size += int(sizes.sum())
            elif ends.max() < 1e30:
                values.append(own)
                bounds.append(ends)
        self._columns, self._offsets, self._values, self._bounds = (
            np.hstack(x).ravel() for x in (columns, offsets, values, bounds)
        )
        self._numbers = len(self._values) // actions  # the last of the query
        self.size += self._numbers

    def scores(self, query: Any, indices: Any, values: Any) -> Any:
        """What is added to the logits, (states, actions), for `Features` in NumPy or torch."""
        xp, shape, total = namespace(query), (len(query), self._actions, -1), 0
        if len(self._columns):
            places = xp.take(indices, xp.asarray(self._columns), 1) + xp.asarray(self._offsets)
            total = xp.sum(xp.reshape(xp.take_along_axis(query, places, 1), shape), -1)
        if self._numbers:  # within their bounds, as standardising would set the actions apart
            mean, scale = (
                xp.asarray((x[self._values] / self._bounds).astype(np.float32))
                for x in (self._encoder.mean, self._encoder.scale)
            )
            keys = mean + xp.take(values, xp.asarray(self._values), 1) * scale
            total = total + xp.sum(xp.reshape(keys, shape) * query[:, None, -self._numbers :], -1)
        return total
