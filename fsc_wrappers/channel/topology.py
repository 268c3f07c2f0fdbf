"""Who may hear whom, and who shares a reward."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.namespaces import Array, namespace


class Topology:
    """The teams and neighbours, with agents as their positions in `possible_agents`.

    With no `teams` everyone is on one team; otherwise an agent that is in none is alone. With no
    `neighbours` an agent hears its whole team.
    """

    def __init__(
        self,
        spaces: JointSpaces,
        teams: Sequence[Sequence[Any]] | None,
        neighbours: Mapping[Any, Sequence[Any]] | None,
    ) -> None:
        self.size = size = len(spaces.agents)
        listed = [_positions(spaces, "teams", team) for team in teams or ()]
        seen: set[int] = set()
        for position in (position for team in listed for position in team):
            if position in seen:
                raise ValueError(f"teams names agent {spaces.agents[position]!r} twice")
            seen.add(position)
        alone = [[position] for position in range(size) if position not in seen]
        self.teams = [list(range(size))] if teams is None else [*filter(None, listed), *alone]
        self.team_of = np.zeros(size, np.int64)
        for number, team in enumerate(self.teams):
            self.team_of[team] = number
        self._members, self._is_member = padded(self.teams)

        self.is_complete = neighbours is None
        self._neighbours: dict[int, list[int]] = {}
        for name, heard in (neighbours or {}).items():
            (listener,) = _positions(spaces, "neighbours", [name])
            self._neighbours[listener] = sorted({*_positions(spaces, "neighbours", heard)})
            for sender in self._neighbours[listener]:
                if sender == listener:
                    raise ValueError(f"neighbours lets agent {name!r} hear itself")
                if self.team_of[sender] != self.team_of[listener]:
                    other = spaces.agents[sender]
                    raise ValueError(f"neighbours lets {name!r} hear {other!r}, of another team")

    def without_neighbours(self) -> Topology:
        """The same teams, in which everyone hears everyone."""
        complete = copy.copy(self)
        complete.is_complete = True
        return complete

    def senders(self, listener: int) -> np.ndarray:
        """Those that `listener` hears, starting after it and wrapping round."""
        team = self.team_of[listener]
        heard = self._members[team, self._is_member[team]]
        if not self.is_complete:
            heard = np.array(self._neighbours.get(listener, []), np.int64)
        return np.asarray(
            (np.sort((heard[heard != listener] - listener) % self.size) + listener) % self.size
        )

    def team_rewards(self, rewards: Array, rewarded: Array | None, *, mean: bool) -> Array:
        """Each agent's team's sum of `rewards`, or its mean over those who were `rewarded`.

        All have shape (*copies, agents), and `rewarded` is None if everyone was.
        """
        xp = namespace(rewards)
        members, is_member = xp.asarray(self._members), xp.asarray(self._is_member)
        totals = xp.sum(xp.where(is_member, xp.take(rewards, members, -1), 0.0), -1)
        if mean:
            counted = is_member if rewarded is None else is_member & xp.take(rewarded, members, -1)
            totals = totals / xp.clip(xp.sum(xp.astype(counted, np.float32), -1), 1, self.size)
        return xp.take(totals, xp.asarray(self.team_of), -1)


def padded(lists: Sequence[Collection[int]], width: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Lists as the rows of one array, at least `width` wide, and which of its entries are real."""
    lengths = np.array([*map(len, lists)])
    is_real = np.arange(max(width, lengths.max())) < lengths[:, None]
    rows = np.zeros(is_real.shape, np.int64)
    rows[is_real] = np.concatenate([np.asarray(row, np.int64) for row in lists])
    return rows, is_real


def _positions(spaces: JointSpaces, option: str, agents: Any) -> list[int]:
    if isinstance(agents, str) or not isinstance(agents, Collection):
        raise TypeError(f"each entry of {option} must be a list of agents, got {agents!r}")
    try:
        return [spaces.position(agent) for agent in agents]
    except ValueError as error:
        raise ValueError(f"{option} names the {error}") from None
