"""Multi-Agent Tiger, as posggym 0.6.0 simulates it, with the sum of both rewards for each."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from fsc_wrappers.games.base import BatchedGame, Outcome

OPEN_LEFT, OPEN_RIGHT, LISTEN = range(3)
GROWL_RIGHT, SILENCE = 1, 2

# By the other agent's action. After OPEN_RIGHT posggym's simulator never gives a creak on the left.
_CREAKS = np.array([[0.9, 0.05, 0.05], [0.0, 0.95, 0.05], [0.05, 0.05, 0.9]]).cumsum(axis=1)
_REWARDS = np.array([[-100.0, 10.0, -1.0], [10.0, -100.0, -1.0]])  # by tiger and action


class MATiger(BatchedGame):
    """Two agents listen for a tiger behind one of two doors. The state is the tiger's door."""

    name = "matiger"

    def __init__(self, horizon: int | None = 10) -> None:
        sounds = spaces.Tuple((spaces.Discrete(2), spaces.Discrete(3)))
        super().__init__([sounds] * 2, [spaces.Discrete(3)] * 2, horizon)

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return rng.integers(2, size=copies), np.tile([0, SILENCE], (copies, 2, 1))

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        listens = actions == LISTEN
        tiger = state[:, None]
        growl_draw, creak_draw = rng.random((2, *actions.shape))
        growl = tiger ^ (growl_draw >= np.where(listens, 0.85, 0.5))
        edges = np.where(listens[..., None], _CREAKS[actions[:, ::-1], :2], [1 / 3, 2 / 3])
        creak = (creak_draw >= edges[..., 0]).astype(np.int64) + (creak_draw >= edges[..., 1])
        own = _REWARDS[tiger, actions]
        after = np.where(listens[:, 0] & listens[:, 1], state, rng.integers(2, size=len(state)))
        observations = np.stack([growl, creak], axis=-1)
        return Outcome(after, observations, own + own[:, ::-1], np.zeros(len(state), bool))

    def draw(self, state: np.ndarray) -> str:
        return f"tiger {('left', 'right')[int(state)]}"
