"""The Multi-Access Broadcast Channel, as posggym 0.6.0 simulates it."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from fsc_wrappers.games.base import BatchedGame, Outcome

SEND = 0
NO_COLLISION = 1
_FILL = np.array([0.9, 0.1])


class MABC(BatchedGame):
    """Two nodes share a channel that carries one message. The state is which buffers are full."""

    name = "mabc"

    def __init__(self, horizon: int | None = 10) -> None:
        super().__init__([spaces.Discrete(2)] * 2, [spaces.Discrete(2)] * 2, horizon)

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return np.ones((copies, 2), bool), np.full((copies, 2, 1), NO_COLLISION)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        sends = actions == SEND
        fill_draw, noise_draw = rng.random((2, *actions.shape))
        collides = sends & sends[:, ::-1]
        delivers = sends & state & ~collides
        after = (state & ~sends) | (fill_draw < _FILL)  # a collision empties the buffers too
        observations = (collides ^ (noise_draw < 0.9)).astype(np.int64)[..., None]
        rewards = (delivers | delivers[:, ::-1]).astype(np.float64)
        return Outcome(after, observations, rewards, np.zeros(len(state), bool))

    def draw(self, state: np.ndarray) -> str:
        return "buffers " + ", ".join("full" if full else "empty" for full in state)
