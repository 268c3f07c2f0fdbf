"""The wrappers' memories, with the joint state of all agents packed into one row of integers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.registers import Window
from fsc_wrappers.memory.team import Team, TeamState


class PackedMemory(Protocol):
    """All agents' memories, with each joint state as a row. Current observations are not in it."""

    choice_counts: tuple[int, ...]  # of each agent; its actions, unless it also picks its memory
    joint_actions: np.ndarray  # the game's joint action for each joint choice
    initial: np.ndarray  # (width,)
    carried: np.ndarray  # the columns on which the next row may depend
    views: Sequence[np.ndarray]  # the columns that each agent sees

    def update(
        self, rows: np.ndarray, observations: np.ndarray, choices: np.ndarray, rewards: np.ndarray
    ) -> np.ndarray:
        """The rows after one step, given joint observations and choices."""


class WrapperMemory:
    """Runs the `Team` that the wrappers run, so the solver defines no memory of its own."""

    def __init__(self, game: FiniteGame, options: Options) -> None:
        self.team = team = Team(game.observation_spaces, game.action_spaces, options, apart=True)
        self.choice_counts = game.tables.action_counts
        self.joint_actions = np.arange(game.tables.joint_actions)
        self._observation_counts = game.tables.observation_counts
        self._observation_values = [
            group.senses.observation.every_value()[0][:, None] for group in team.groups
        ]
        self._first = first = team.initial([(values[:1],) for values in self._observation_values])
        self.initial = pack(list(_planes(first)), 1)[0]

        views, carried, start = [], [], 0
        for group, state in zip(team.groups, first.groups):
            parts = [(group.local, state.local, options.window)]
            parts.append((group.shared, state.shared, options.shared_length))
            for memory, planes, length in parts:
                width = _width(planes)
                oldest = width // length if isinstance(memory, Window) and width else 0
                carried += [False] * oldest + [True] * (width - oldest)
            carried += [True] * _width(state.clock)
            views.append(np.arange(start, len(carried)))
            start = len(carried)
        self.views: Sequence[np.ndarray] = views
        self.carried = np.flatnonzero(carried + [True] * _width(first.in_transit))

    def update(
        self, rows: np.ndarray, observations: np.ndarray, choices: np.ndarray, rewards: np.ndarray
    ) -> np.ndarray:
        planes = _unpack(rows, list(_planes(self._first)))
        indices = np.unravel_index(observations, self._observation_counts)
        values = [(every[index],) for every, index in zip(self._observation_values, indices)]
        groups = [
            self._state(agent, observation, planes) for agent, observation in enumerate(values)
        ]
        actions = [(u[:, None, None],) for u in np.unravel_index(choices, self.choice_counts)]
        # The next observations are only stored, so any will do.
        state = self.team.update(TeamState(groups, tuple(planes)), actions, values, rewards)
        return pack(list(_planes(state)), len(rows))

    def information_states(self, agent: int, views: np.ndarray) -> Planes:
        """Each view with each observation, observation fastest, as planes of (states, width)."""
        first, values = self._first.groups[agent], self._observation_values[agent]
        like = [*first.local, *first.shared, *first.clock]
        planes = _unpack(views.repeat(len(values), axis=0), like)
        state = self._state(agent, (np.tile(values, (len(views), 1, 1)),), planes)
        return tuple(plane[:, 0] for plane in self.team.groups[agent].planes(state))

    def _state(self, agent: int, observation: Planes, planes: Iterator[np.ndarray]) -> GroupState:
        first = self._first.groups[agent]
        local, shared, clock = (tuple(next(planes) for _ in part) for part in first[1:4])
        identity = tuple(plane.repeat(len(observation[0]), axis=0) for plane in first.identity)
        return GroupState(observation, local, shared, clock, identity)


def team_rewards(game: FiniteGame, options: Options) -> Callable[[np.ndarray], np.ndarray]:
    """The function that applies the `reward` option to rewards of shape (..., agents)."""
    return WrapperMemory(game, Options(window=0, reward=options.reward)).team.pay


def pack(planes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Planes side by side as integers, with floats by their bits."""
    columns = [np.zeros((rows, 0), np.int64)]
    for plane in planes:
        if plane.dtype.kind == "f":
            plane = (plane.astype(np.float64) + 0.0).view(np.int64)
        columns.append(plane.reshape(rows, -1))
    return np.concatenate(columns, axis=1, dtype=np.int64, casting="unsafe")


def _unpack(rows: np.ndarray, like: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    start = 0
    for model in like:
        plane = rows[:, start : start + model.size].reshape(len(rows), *model.shape[1:])
        start += model.size
        if model.dtype.kind == "f":
            plane = np.ascontiguousarray(plane).view(np.float64)
        yield plane.astype(model.dtype, copy=False)


def _planes(state: TeamState) -> Iterator[np.ndarray]:
    for group in state.groups:
        yield from (*group.local, *group.shared, *group.clock)
    yield from state.in_transit


def _width(planes: Planes) -> int:
    return sum(plane.size for plane in planes)
