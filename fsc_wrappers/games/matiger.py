"""Multi-Agent Tiger, as posggym 0.6.0 simulates it, with the sum of both rewards for each."""

from __future__ import annotations

import numpy as np

from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.games.tables import Tables

OPEN_LEFT, OPEN_RIGHT, LISTEN = range(3)
SILENCE = 2  # with the growl on the left, also the first observation

_GROWLS = np.array([[0.85, 0.15], [0.15, 0.85]])  # by the tiger's door before the step
# By the other agent's action. After OPEN_RIGHT posggym's simulator never gives a creak on the left.
_CREAKS = np.array([[0.9, 0.05, 0.05], [0.0, 0.95, 0.05], [0.05, 0.05, 0.9]])
_REWARDS = np.array([[-100.0, 10.0, -1.0], [10.0, -100.0, -1.0]])  # by tiger and action


class MATiger(FiniteGame):
    """Two agents listen for a tiger behind one of two doors. The state is the tiger's door."""

    def __init__(self, horizon: int | None = 10) -> None:
        transitions = np.full((2, 3, 3, 2), 0.5)
        transitions[:, LISTEN, LISTEN] = np.eye(2)
        sounds = np.full((2, 3, 3, 6), 1 / 6)  # by tiger, own action and the other's
        sounds[:, LISTEN] = np.einsum("sg,vc->svgc", _GROWLS, _CREAKS).reshape(2, 3, 6)
        observations = np.einsum("suvy,svuz,t->suvtyz", sounds, sounds, np.ones(2))
        start = np.zeros((2, 6, 6))
        start[:, SILENCE, SILENCE] = 0.5
        rewards = _REWARDS[:, :, None] + _REWARDS[:, None, :]
        super().__init__(
            Tables.from_arrays(transitions, observations, rewards, start),
            horizon=horizon,
            name="matiger",
            state_names=["tiger left", "tiger right"],
            action_names=[["open-left", "open-right", "listen"]] * 2,
            observation_names=[
                [f"growl-{g}{c}" for g in "LR" for c in (" creak-L", " creak-R", "")]
            ]
            * 2,
            observation_parts=(2, 3),
        )
