"""The decentralised tiger problem."""

from __future__ import annotations

import numpy as np

from fsc_wrappers.games.finite import FiniteGame, check_probability
from fsc_wrappers.games.tables import Tables

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)

# The team's reward when the tiger is on the left, by each agent's action.
_TIGER_LEFT = np.array([[-2, -101, 9], [-101, -50, -100], [9, -100, 20]])


class DecTiger(FiniteGame):
    """Two agents listen (0) for a tiger, or open the left (1) or the right (2) door.

    If both listen, each hears the tiger on its true side (0 left, 1 right) with probability
    `accuracy`. Any opened door hides it again, and the sounds are then noise. The first
    observation is the blank, 2. The game has no end unless it is given a horizon.
    """

    def __init__(self, *, horizon: int | None = None, accuracy: float = 0.85) -> None:
        check_probability("accuracy", accuracy)
        transitions = np.full((2, 3, 3, 2), 0.5)
        transitions[:, LISTEN, LISTEN] = np.eye(2)
        sound = np.where(np.eye(2), accuracy, 1 - accuracy)
        observations = np.full((3, 3, 2, 2, 2), 0.25)
        observations[LISTEN, LISTEN] = sound[:, :, None] * sound[:, None, :]
        mirror = [LISTEN, OPEN_RIGHT, OPEN_LEFT]
        rewards = [_TIGER_LEFT, _TIGER_LEFT[np.ix_(mirror, mirror)]]
        super().__init__(
            Tables.from_arrays(transitions, observations, rewards, start=[0.5, 0.5]),
            horizon=horizon,
            discount=0.9,
            name="dectiger",
            state_names=["tiger-left", "tiger-right"],
            action_names=[["listen", "open-left", "open-right"]] * 2,
            observation_names=[["hear-left", "hear-right", "(start)"]] * 2,
        )
