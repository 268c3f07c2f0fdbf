"""A policy as a table over the information states that it has met."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fsc_baselines.policies.distinct import row_keys
from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.group import Group


class TableActor:
    """`table[k]` holds the action probabilities in `states[k]`; any other state is uniform.

    A state is a row of `state_rows`, and actions count as in `Codec.number`.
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
        keys = row_keys(state_rows(planes))
        uniform = np.full((len(keys), len(self._actions)), 1 / len(self._actions))
        if not len(self._keys):
            return uniform
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        is_known = self._keys[places] == keys
        return np.where(is_known[:, None], self.table[self._order[places]], uniform)

    def act(
        self, planes: Planes, masks: np.ndarray | None, rng: np.random.Generator, greedy: bool
    ) -> Planes:
        weights = masked(self.probabilities(planes), masks, self.group.senses.action)
        return (self._actions[weights.argmax(axis=1) if greedy else draw(weights.T, rng)],)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"states": self.states, "table": self.table}


def state_rows(planes: Planes) -> np.ndarray:
    """Information states as rows of integers. A float, such as a reward, is its float32 bits."""
    columns = [
        (plane.astype(np.float32) + np.float32(0)).view(np.int32)
        if plane.dtype.kind == "f"
        else plane
        for plane in planes
    ]
    return np.concatenate(columns, axis=-1, dtype=np.int64, casting="unsafe")


def masked(weights: np.ndarray, masks: np.ndarray | None, action: Codec) -> np.ndarray:
    """Weights of shape (states, actions), with 0 for each action that a mask forbids."""
    if masks is None:
        return weights
    is_allowed = masks[:, action.every_value()[0] + action.sizes.cumsum() - action.sizes]
    return np.asarray((weights + np.finfo(np.float32).tiny) * is_allowed.all(axis=-1))


def draw(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a row for each column of `weights`. A row of weight 0 is never drawn."""
    edges = weights.cumsum(axis=0)
    return np.asarray((edges < (1 - rng.random(weights.shape[1])) * edges[-1]).sum(axis=0))
