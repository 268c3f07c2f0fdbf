"""The Multi-Access Broadcast Channel, as posggym 0.6.0 simulates it."""

from __future__ import annotations

import numpy as np

from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.games.tables import Tables

SEND, WAIT = range(2)
EMPTY, FULL = range(2)
COLLISION, NO_COLLISION = range(2)


class MABC(FiniteGame):
    """Two nodes share a channel that carries one message. The state is which buffers are full."""

    def __init__(self, horizon: int | None = 10) -> None:
        transitions = np.einsum("aux,bvy->abuvxy", _buffer(0.9), _buffer(0.1))
        signal = np.tile([0.1, 0.9], (2, 2, 1))  # by both actions
        signal[SEND, SEND] = [0.9, 0.1]
        observations = np.einsum("uvy,uvz,t->uvtyz", signal, signal, np.ones(4))
        rewards = np.zeros((2, 2, 2, 2))  # by both buffers and both actions
        rewards[FULL, :, SEND, WAIT] = rewards[:, FULL, WAIT, SEND] = 1
        start = np.zeros((4, 2, 2))
        start[-1, NO_COLLISION, NO_COLLISION] = 1
        words = ("empty", "full")
        super().__init__(
            Tables.from_arrays(
                transitions.reshape(4, 2, 2, 4), observations, rewards.reshape(4, 2, 2), start
            ),
            horizon=horizon,
            name="mabc",
            state_names=[f"buffers {first}, {second}" for first in words for second in words],
            action_names=[["send", "wait"]] * 2,
            observation_names=[["collision", "clear"]] * 2,
        )


def _buffer(fill: float) -> np.ndarray:
    """One buffer's next state, by its state and its node's action. A collision empties it too."""
    transitions = np.tile([1 - fill, fill], (2, 2, 1))
    transitions[FULL, WAIT] = [0, 1]
    return transitions
