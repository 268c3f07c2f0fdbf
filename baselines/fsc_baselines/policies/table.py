"""A policy as a table over the information states that it has met."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fsc_baselines.policies.distinct import row_keys
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import Group


class TableActor:
    """`table[k]` holds the action probabilities in `states[k]`; any other state is uniform.

    A state is a row of `group.layout.join`, and actions count as in `Codec.number`.
    """

    kind: ClassVar[str] = "table"

    def __init__(self, group: Group, states: np.ndarray, table: np.ndarray) -> None:
        self.group = group
        self.states = np.asarray(states, np.int64)
        self.table = np.asarray(table, np.float64)
        actions = group.senses.action.count
        if (self.states.shape[1:], self.table.shape) != (
            (group.layout.width,),
            (len(states), actions),
        ):
            raise ValueError(
                f"a table of shape {self.table.shape} over states of shape {self.states.shape} "
                f"does not fit {actions} actions and states of {group.layout.width} parts"
            )
        keys = row_keys(self.states)
        self._order = keys.argsort()
        self._keys = keys[self._order]
        self._actions = group.senses.action.every_value()[0]

    def probabilities(self, planes: Planes) -> np.ndarray:
        keys = row_keys(self.group.layout.join(planes))
        uniform = np.full((len(keys), len(self._actions)), 1 / len(self._actions))
        if not len(self._keys):
            return uniform
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        is_known = self._keys[places] == keys
        return np.where(is_known[:, None], self.table[self._order[places]], uniform)

    def act(
        self, planes: Planes, masks: np.ndarray | None, rng: np.random.Generator, greedy: bool
    ) -> Planes:
        weights = self.probabilities(planes)
        if masks is not None:
            sizes = self.group.senses.action.sizes
            is_allowed = masks[:, self._actions + sizes.cumsum() - sizes].all(axis=-1)
            weights = (weights + np.finfo(np.float32).tiny) * is_allowed
        return (self._actions[weights.argmax(axis=1) if greedy else draw(weights.T, rng)],)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"states": self.states, "table": self.table}


def draw(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a row for each column of `weights`. A row of weight 0 is never drawn."""
    edges = weights.cumsum(axis=0)
    return np.asarray((edges < (1 - rng.random(weights.shape[1])) * edges[-1]).sum(axis=0))
