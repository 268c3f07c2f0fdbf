"""Two games in which a cue must be kept for many steps.

In both, spelling the cue out in one's own actions, where a window would see it, costs more than
it gains. So a short window is at chance, with a return of 0.5 where the optimum is 1.
"""

from __future__ import annotations

import numpy as np

from fsc_wrappers.checks import check_count
from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.games.tables import Tables

LEFT, RIGHT, PASS = range(3)  # actions; observations 0 and 1 are the cue
NOISE, CALL = slice(2, 4), 4
MAX_LENGTH = 100
_OBSERVATIONS = ["cue-left", "cue-right", "noise-a", "noise-b", "call"]


class Cue(FiniteGame):
    """Agent 0 sees a cue at step 0, and agent 1 is called to name it at step `length`.

    At all other times each sees noise. Both earn 1 for the right answer, and lose 0.5 for each
    guess that either makes without being called. The state is the step and the cue.
    """

    def __init__(self, *, length: int = 15, horizon: int | None = None) -> None:
        check_count("length", length, least=1, most=MAX_LENGTH)
        ahead = np.minimum(np.arange(length + 2) + 1, length + 1)
        transitions = np.kron(np.eye(length + 2)[ahead], np.eye(2))
        emission = np.zeros((2, length + 2, 2, 5))  # agent, step, cue, observation
        emission[..., NOISE] = 0.5
        emission[0, 0], emission[1, length] = np.eye(5)[:2], np.eye(5)[CALL]
        joint = np.einsum("tcx,tcy->tcxy", *emission).reshape(-1, 5, 5)
        guess = -0.5 * (np.arange(3) != PASS)
        rewards = np.tile(guess[:, None] + guess, (length + 2, 2, 1, 1))
        rewards[length] = guess[:, None] + np.eye(3)[:2, None]
        tables = Tables.from_arrays(
            np.tile(transitions[:, None, None], (1, 3, 3, 1)),
            np.tile(joint, (3, 3, 1, 1, 1)),
            rewards.reshape(-1, 3, 3),
            start=joint * (np.arange(len(joint)) < 2)[:, None, None] / 2,
        )
        names = [f"step {t}, cue {cue}" for t in range(length + 2) for cue in ("left", "right")]
        horizon = length + 1 if horizon is None else horizon
        super().__init__(
            tables,
            horizon=horizon,
            name="cue",
            state_names=names,
            action_names=[["left", "right", "wait"]] * 2,
            observation_names=[_OBSERVATIONS] * 2,
        )


class TMaze(FiniteGame):
    """One agent sees a cue, walks (action 2) a corridor of `length` cells, and turns as it said.

    It sees noise in the corridor and the call at the junction. The right turn earns 1. A turn
    before the junction hits the wall and costs 1 / length, and there is no step to spare.
    """

    def __init__(self, *, length: int = 15, horizon: int | None = None) -> None:
        check_count("length", length, least=1, most=MAX_LENGTH)
        cells = np.arange(length + 2)  # the last is outside the maze
        walked = np.where(cells < length, cells + 1, cells)
        turned = np.where(cells == length, cells + 1, cells)
        transitions = [
            np.kron(np.eye(length + 2)[to], np.eye(2)) for to in (turned, turned, walked)
        ]
        emission = np.zeros((length + 2, 2, 5))
        emission[..., NOISE] = 0.5
        emission[0], emission[length] = np.eye(5)[:2], np.eye(5)[CALL]
        by_state = emission.reshape(-1, 5)
        rewards = np.zeros((length + 2, 2, 3))
        rewards[:length, :, :PASS] = -1 / length
        rewards[length] = np.eye(3)[:2]
        tables = Tables.from_arrays(
            np.stack(transitions, axis=1),
            np.tile(by_state, (3, 1, 1)),
            rewards.reshape(-1, 3),
            start=by_state * (np.arange(len(by_state)) < 2)[:, None] / 2,
        )
        names = [f"cell {cell}, cue {cue}" for cell in cells for cue in ("left", "right")]
        horizon = length + 1 if horizon is None else horizon
        super().__init__(
            tables,
            horizon=horizon,
            name="tmaze",
            state_names=names,
            action_names=[["left", "right", "forward"]],
            observation_names=[_OBSERVATIONS],
        )
