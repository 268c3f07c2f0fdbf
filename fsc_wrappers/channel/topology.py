"""Who may hear whom, and who shares a reward."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.namespaces import Array, namespace


class Topology:
    """The teams and neighbours, with agents as their positions in `possible_agents`.

    With no `teams` everyone is on one team; otherwise an agent that is in none is alone. With no
    `neighbours` an agent hears its whole team. Where they are no mapping the topology
    `is_dynamic`, and each step's links choose among the team. An agent hears at most `limit`.
    """

    def __init__(
        self,
        spaces: JointSpaces,
        teams: Sequence[Sequence[Any]] | None,
        neighbours: Any,
        limit: int | None = None,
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

        self.limit = limit
        self.is_dynamic = neighbours is not None and not isinstance(neighbours, Mapping)
        self.is_complete = limit is None and not isinstance(neighbours, Mapping)
        self._everyone = np.arange(size)
        self._neighbours: dict[int, list[int]] = {}
        if neighbours is None and limit is not None:
            for team in map(sorted, self.teams):
                ring = team + team[: min(limit, len(team) - 1)]
                for at, listener in enumerate(team):
                    self._neighbours[listener] = ring[at + 1 : at + 1 + len(ring) - len(team)]
        for name, heard in neighbours.items() if isinstance(neighbours, Mapping) else ():
            (listener,) = _positions(spaces, "neighbours", [name])
            senders = list(dict.fromkeys(_positions(spaces, "neighbours", heard)))
            for sender in senders:
                if sender == listener:
                    raise ValueError(f"neighbours lets agent {name!r} hear itself")
                if self.team_of[sender] != self.team_of[listener]:
                    other = spaces.agents[sender]
                    raise ValueError(f"neighbours lets {name!r} hear {other!r}, of another team")
            self._neighbours[listener] = senders[:limit]

    def without_neighbours(self) -> Topology:
        """The same teams, in which everyone hears everyone."""
        complete = copy.copy(self)
        complete.is_complete, complete.is_dynamic, complete.limit = True, False, None
        return complete

    def senders(self, listener: int) -> np.ndarray:
        """Those that `listener` hears: as listed if there is a limit, or else starting after it."""
        if self.limit is not None:
            return np.array(self._neighbours.get(listener, []), np.int64)
        team = self.team_of[listener]
        heard = self._members[team, self._is_member[team]]
        if not self.is_complete:
            heard = np.array(self._neighbours.get(listener, []), np.int64)
        return np.asarray(
            (np.sort((heard[heard != listener] - listener) % self.size) + listener) % self.size
        )

    def allowed(self, links: Array, are_flags: bool) -> Array:
        """Links of either form as lists, less the listener, other teams and all past the limit."""
        xp = namespace(links)
        everyone, teams = xp.asarray(self._everyone), xp.asarray(self.team_of)
        senders = xp.where(links, everyone, -1) if are_flags else links
        is_heard = (senders >= 0) & (senders != everyone[:, None])
        if len(self.teams) > 1:
            is_heard = is_heard & (xp.take(teams, senders, 0) == teams[:, None])
        return first_listed(senders, is_heard, self.limit or senders.shape[-1])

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


def first_listed(senders: Array, is_kept: Array, count: int) -> Array:
    """The first `count` of each row of `senders` that are kept, and then -1."""
    xp = namespace(senders)
    order = xp.argsort(xp.astype(~is_kept, np.int8))[..., :count]
    first = xp.take_along_axis(xp.where(is_kept, senders, -1), order, -1)
    if (short := count - first.shape[-1]) == 0:
        return first
    return xp.concat([first, xp.zeros((*first.shape[:-1], short), np.int64) - 1], -1)


def padded(lists: Sequence[Collection[int]], width: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Lists as the rows of one array, at least `width` wide, and which of its entries are real."""
    lengths = np.array([*map(len, lists)])
    is_real = np.arange(max(width, lengths.max())) < lengths[:, None]
    rows = np.zeros(is_real.shape, np.int64)
    rows[is_real] = np.fromiter(chain(*lists), np.int64, lengths.sum())
    return rows, is_real


def _positions(spaces: JointSpaces, option: str, agents: Any) -> list[int]:
    if isinstance(agents, str) or not isinstance(agents, Collection):
        raise TypeError(f"each entry of {option} must be a list of agents, got {agents!r}")
    try:
        return [spaces.position(agent) for agent in agents]
    except ValueError as error:
        raise ValueError(f"{option} names the {error}") from None
