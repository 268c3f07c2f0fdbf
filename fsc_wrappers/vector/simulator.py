"""What steps many copies of an environment, before any memory is added."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.team import Team


class Start(NamedTuple):
    """The beginning of an episode in some copies."""

    sights: list[Planes]  # for each group
    playing: np.ndarray | None  # (copies, agents); None if everyone is
    infos: list[dict[Any, Any]] | None  # for each copy, by agent; None if the game has none


class Move(NamedTuple):
    """One step of every copy. The fields before `ended` are from before any restart."""

    sights: list[Planes]
    rewards: np.ndarray  # (copies, agents), 0 for an agent that was not paid
    paid: np.ndarray | None  # who was; None if everyone
    terminated: np.ndarray  # (copies, agents)
    truncated: np.ndarray
    playing: np.ndarray | None
    infos: list[dict[Any, Any]] | None
    ended: np.ndarray  # the numbers of the copies whose episode is over, ascending
    restart: Start | None  # their next episodes


class Simulator(Protocol):
    """Copies that restart by themselves, and speak in the planes of `team`'s groups."""

    team: Team
    num_envs: int

    def reset(self, seed: int | None) -> Start:
        """Restart every copy. One seed gives each its own random stream."""

    def step(self, actions: Sequence[Planes]) -> Move:
        """Play checked actions. Those of agents that are not playing are ignored."""

    def close(self) -> None:
        """Release the environments."""
