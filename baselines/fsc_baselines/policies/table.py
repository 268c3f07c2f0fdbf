"""A policy as a table over the information states that it has met."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fsc_baselines.numbering import Numbering
from fsc_baselines.sampling import draw
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays, Codec, to_integers


class TableActor:
    """`table[k]` holds the action probabilities in `states[k]`; any other state is uniform.

    A state is a row of `table_keys`, and actions are counted as `Codec.index` counts them.
    """

    kind: ClassVar[str] = "table"

    def __init__(self, memory: AgentMemory, states: np.ndarray, table: np.ndarray) -> None:
        self._action, width = memory.spaces.action, memory.layout.width
        self.states = np.asarray(states, np.int64)
        self.table = np.asarray(table, np.float64)
        actions = self._action.count
        if (self.states.shape[1:], self.table.shape) != ((width,), (len(states), actions)):
            raise ValueError(
                f"a table of shape {self.table.shape} over states of shape {self.states.shape} "
                f"does not fit {actions} actions and states of {width} parts"
            )
        self._numbering = Numbering(width, len(states))
        # The last row serves every unknown state, whose number is -1.
        self._rows = np.full((len(states) + 1, actions), 1 / actions)
        self._rows[self._numbering.add(self.states)] = self.table

    def knows(self, states: Arrays) -> np.ndarray:
        """Whether each state has a row."""
        return self._numbering.find(table_keys(states)) >= 0

    def probabilities(self, states: Arrays) -> np.ndarray:
        return np.asarray(self._rows[self._numbering.find(table_keys(states))])

    def act(
        self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator | None
    ) -> Arrays:
        return (
            self._action.all_values[choose(self.probabilities(states), masks, self._action, rng)],
        )

    def snapshot(self) -> Snapshot:
        return {"states": self.states, "table": self.table}


def table_keys(states: Arrays) -> np.ndarray:
    """Information states with any batch axes as rows of integers. Floats count as float32."""
    keys = to_integers([x.astype(np.float32) if x.dtype.kind == "f" else x for x in states])
    return keys.reshape(-1, keys.shape[-1])


def choose(
    weights: np.ndarray, masks: np.ndarray | None, action: Codec, rng: np.random.Generator | None
) -> np.ndarray:
    """The index of an allowed action for each row of `weights`; without `rng`, the likeliest."""
    if masks is not None:
        is_allowed = masks[:, action.all_values + action.sizes.cumsum() - action.sizes]
        weights = (weights + np.finfo(np.float32).tiny) * is_allowed.all(axis=-1)
    return weights.argmax(axis=1) if rng is None else draw(weights, rng)
