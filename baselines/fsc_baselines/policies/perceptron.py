"""A trained MLP as plain arrays, which acts without torch."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_baselines.networks.by_action import ActionKeys
from fsc_baselines.networks.features import Features
from fsc_baselines.sampling import LOG_STD_BOUNDS, LOG_STD_OFFSET, ActionParts, Draws, draw
from fsc_baselines.snapshots import Snapshot, within
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays, namespace


def is_perceptron(arrays: Snapshot) -> bool:
    """Whether a network's snapshot has no convolution, and none of the user's own code."""
    return not arrays["design"][-1] and not any(".images." in name for name in arrays)


class PerceptronActor:
    """Plays the `snapshot` of a `NeuralActor`. Arrays that do not fit raise ValueError."""

    kind: ClassVar[str] = "neural"

    def __init__(self, memory: AgentMemory, arrays: Snapshot) -> None:
        self._arrays = arrays
        _, joins, shares_spreads, keys_actions, _ = arrays["design"].tolist()
        self.parts = parts = ActionParts(memory, joins)
        self._features = features = Features(memory.layout)
        features.restore(arrays)
        self._keys = ActionKeys(features, parts.logits) if keys_actions and parts.logits else None
        self._query = self._keys.size if self._keys else 0
        spreads = parts.gaussians * shares_spreads
        widths = [*arrays["hidden"].tolist(), self._query + parts.outputs - spreads]
        shapes: dict[str, tuple[int, ...]] = {
            "first.one_hots": (features.one_hots, widths[0]),
            "first.values": (features.values, widths[0]),
            "first.bias": (widths[0],),
            f"layers.{len(widths) - 2}.spreads": (spreads,),
        }
        for number, (inputs, units) in enumerate(pairwise(widths)):
            shapes |= {
                f"layers.{number}.weight": (units, inputs),
                f"layers.{number}.bias": (units,),
            }
        stored = within("network", arrays)
        if {name: x.shape for name, x in stored.items()} != {
            k: x for k, x in shapes.items() if x[0]
        }:
            raise ValueError(f"the network's weights do not have the shapes {shapes}")
        # In float32 a real-valued action would depend, by rounding, on the size of its batch.
        self._dtype = np.float64 if parts.gaussians else np.float32
        own = {
            name: stored.get(name, np.zeros(x)).astype(self._dtype) for name, x in shapes.items()
        }
        self._one_hots, self._values, self._bias, self._spreads, *rest = own.values()
        self._layers = [(weight.T.copy(), bias) for weight, bias in zip(rest[::2], rest[1::2])]

    def outputs(self, states: Arrays) -> tuple[Any, Any, Any]:
        """The logits, the Gaussians' means and their log standard deviations, in NumPy or torch."""
        xp, parts = namespace(states[0]), self.parts
        indices, values = self._features.standardise(*self._features.join(states))
        values = xp.astype(values, self._dtype)
        if isinstance(indices, np.ndarray):
            total = np.tile(self._bias, (len(indices), 1))
            _add_rows[self._dtype](total, self._one_hots, np.ascontiguousarray(indices))
        else:
            total = xp.asarray(self._bias) + xp.asarray(self._one_hots)[indices.long()].sum(1)
        total = total + values @ xp.asarray(self._values) if self._features.values else total
        for weight, bias in self._layers:
            total = total.clip(min=0) @ xp.asarray(weight) + xp.asarray(bias)
        first, last = self._query + parts.logits, self._query + parts.logits + parts.gaussians
        logits = total[:, self._query : first]
        if self._keys and self._query:
            logits = logits + self._keys.scores(total[:, : self._query], indices, values)
        spreads = xp.asarray(self._spreads) if len(self._spreads) else total[:, last:]
        return logits, total[:, first:last], (spreads + LOG_STD_OFFSET).clip(*LOG_STD_BOUNDS)

    def act(
        self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator | None
    ) -> Arrays:
        logits, numbers, log_stds = self.outputs(states)
        if (flags := self.parts.masks(masks)) is not None:
            logits = np.where(flags, logits, -np.inf)
        choices = np.empty((len(logits), len(self.parts.slices)), np.int64)
        for column, own in enumerate(logits[:, part] for part in self.parts.slices):
            choices[:, column] = own.argmax(axis=1) if rng is None else draw(_weights(own), rng)
        if self.parts.gaussians and rng is not None:
            numbers = numbers + rng.standard_normal(numbers.shape, np.float32) * np.exp(log_stds)
        return self.parts.actions(Draws(choices, numbers))

    def probabilities(self, states: Arrays) -> np.ndarray:
        logits = self.outputs(states)[0].astype(np.float64)
        each = [_weights(logits[:, part]) for part in self.parts.slices]
        return self.parts.joint([x / x.sum(axis=1, keepdims=True) for x in each])

    def snapshot(self) -> Snapshot:
        return self._arrays


def _weights(logits: np.ndarray) -> np.ndarray:
    by_value = np.ascontiguousarray(logits.T)  # NumPy is slow to reduce over a short last axis
    return np.asarray(np.exp(by_value - by_value.max(axis=0)).T)


def _add(totals: np.ndarray, matrix: np.ndarray, indices: np.ndarray) -> None:
    for state in range(len(indices)):
        total = totals[state]
        for index in indices[state]:
            row = matrix[index]
            for unit in range(len(row)):
                total[unit] += row[unit]


_add_rows = {
    dtype: compiled(f"void({name}[:, ::1], {name}[:, ::1], i4[:, ::1])")(_add)
    for dtype, name in ((np.float32, "f4"), (np.float64, "f8"))
}
