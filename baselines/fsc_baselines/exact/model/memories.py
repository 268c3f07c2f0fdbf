"""The wrappers' memories, with the joint state of all agents packed into one row of integers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from fsc_wrappers import FiniteGame, JointMemory, JointState, Options
from fsc_wrappers.games import TooLarge, check_size
from fsc_wrappers.spaces import Arrays, from_integers, to_integers

_MOST_LOSSY_LINKS = 12


class PackedMemory(Protocol):
    """All agents' memories, with each joint state as a row. Current observations are not in it."""

    choice_counts: tuple[int, ...]  # of each agent; its actions, unless it also picks its memory
    joint_actions: np.ndarray  # the game's joint action for each joint choice
    initial: np.ndarray  # (width,)
    carried: np.ndarray  # the columns on which the next row may depend
    views: Sequence[np.ndarray]  # the columns that each agent sees
    losses: np.ndarray  # the probability of each pattern of lost messages; [1] if none is lost

    def update(
        self,
        rows: np.ndarray,
        observations: np.ndarray,
        choices: np.ndarray,
        rewards: np.ndarray,
        loss: np.ndarray,
    ) -> np.ndarray:
        """The rows after one step, given joint observations and choices, and a pattern of loss."""


class WrapperMemory:
    """Runs the `JointMemory` that the wrappers run, so the solver defines no memory of its own.

    A row holds each agent's internal states and clock, group by group, and then the inboxes that
    are on their way.
    """

    def __init__(self, game: FiniteGame, options: Options) -> None:
        options = options.resolved(game.shares_by_default)
        self.joint = joint = JointMemory(game.observation_spaces, game.action_spaces, options)
        if joint.read_links is not None:
            raise TooLarge("neighbours that change at each step cannot be solved exactly")
        counts, signals = game.tables.action_counts, max(joint.spaces.signals, 1)
        self.choice_counts = tuple(count * signals for count in counts)
        check_size("joint actions with their signals", math.prod(self.choice_counts))
        choices = np.indices(self.choice_counts).reshape(len(counts), -1)
        self.joint_actions = np.asarray(np.ravel_multi_index(tuple(choices // signals), counts))
        self.losses, self._links = _loss_patterns(joint)
        self._observation_counts = game.tables.observation_counts
        self._first = joint.initial(self._observations(np.zeros(1, np.int64)), [0])
        self._examples = _parts(self._first)
        self.initial = _pack(self._first, 1)[0]

        views: dict[int, np.ndarray] = {}
        carried: list[bool] = []
        for group, state in zip(joint.spaces.groups, self._first.groups):
            own = []
            # A window's oldest step is dropped by the next update.
            memory = joint.of(group.agents[0])
            for part, internal in ((state.local, memory.local), (state.shared, memory.shared)):
                steps = getattr(internal, "length", 0)
                oldest = _width(part) // steps if steps else 0
                own += [False] * oldest + [True] * (_width(part) - oldest)
            own += [True] * _width(state.clock)
            for position in group.positions.tolist():
                views[position] = len(carried) + np.arange(len(own))
                carried += own
        self.views: Sequence[np.ndarray] = [views[at] for at in range(len(views))]
        self.carried = np.flatnonzero(carried + [True] * (len(self.initial) - len(carried)))

    def _observations(self, joint: np.ndarray) -> list[Arrays]:
        indices = np.stack(np.unravel_index(joint, self._observation_counts), axis=1)
        return [
            (group.spaces.observation.all_values[indices[:, group.positions]],)
            for group in self.joint.spaces.groups
        ]

    def update(
        self,
        rows: np.ndarray,
        observations: np.ndarray,
        choices: np.ndarray,
        rewards: np.ndarray,
        loss: np.ndarray,
    ) -> np.ndarray:
        parts, start = [], 0
        for examples in self._examples:
            shape = (len(rows), examples[0].shape[1] if examples else 0, _width(examples))
            columns = rows[:, start : (start := start + shape[1] * shape[2])]
            parts.append(from_integers(columns.reshape(shape), examples) if examples else ())
        seen, count = self._observations(observations), len(self.joint.groups)
        groups = list(map(_refilled, self._first.groups, seen, parts))
        queue = tuple(parts[at : at + count] for at in range(count, len(parts), count))
        played = np.stack(np.unravel_index(choices, self.choice_counts), axis=1)
        actions = [
            (group.spaces.action.all_values[played[:, group.positions]],)
            for group in self.joint.spaces.groups
        ]
        links = None if self._links is None else self._links[loss]
        # The next observations are only stored, so any will do.
        moved = self.joint.update(JointState(groups, queue), actions, seen, rewards, None, links)
        return _pack(moved, len(rows))

    def information_states(self, agent: int, views: np.ndarray) -> Arrays:
        """Each view with each observation, observation fastest, as arrays of (states, width)."""
        number = self.joint.spaces.group_numbers[agent]
        memory, first = self.joint.groups[number], self._first.groups[number]
        values, examples = memory.spaces.observation.all_values, self._examples[number]
        internal = from_integers(views.repeat(len(values), axis=0), examples) if examples else ()
        state = _refilled(first, (np.tile(values, (len(views), 1)),), internal)
        identity = tuple(np.full((len(views) * len(values), 1), agent) for _ in first.identity)
        return memory.information_state(state._replace(identity=identity))


def _loss_patterns(joint: JointMemory) -> tuple[np.ndarray, np.ndarray | None]:
    """The probability of each pattern of lost messages, and its links: (listener, sender)."""
    if not joint.is_lossy:
        return np.ones(1), None
    count, plan, drop = len(joint.agents), joint.channel.plan, joint.options.drop or 0.0
    pairs = [(x, y) for x in range(count) if plan.parts[x] for y in joint.topology.senders(x)]
    if drop == 1:
        return np.ones(1), np.zeros((1, count, count), bool)
    if len(pairs) > _MOST_LOSSY_LINKS:
        raise TooLarge(f"drop acts on {len(pairs):,} links, and {_MOST_LOSSY_LINKS} fit")
    arrives = np.indices([2] * len(pairs), bool).reshape(len(pairs), 2 ** len(pairs)).T
    links = np.zeros((len(arrives), count, count), bool)
    links[:, [x for x, _ in pairs], [y for _, y in pairs]] = arrives
    return np.where(arrives, 1 - drop, drop).prod(axis=1), links


def team_rewards(game: FiniteGame, options: Options) -> Callable[[np.ndarray], np.ndarray]:
    """The function that applies the `reward` option to rewards of shape (..., agents)."""
    return WrapperMemory(game, reactive(options)).joint.pay


def reactive(options: Options) -> Options:
    """No memory, and the rewards of `options`."""
    return Options(window=0, reward=options.reward, teams=options.teams)


def _parts(state: JointState) -> list[Arrays]:
    internal = [own.local + own.shared + own.clock for own in state.groups]
    return internal + [inbox for inboxes in state.queue for inbox in inboxes]


def _refilled(first: Any, observation: Arrays, internal: Arrays) -> Any:
    """An agent's state like `first`, with other arrays."""
    local, clock = len(first.local), len(first.local) + len(first.shared)
    parts = observation, internal[:local], internal[local:clock], internal[clock:]
    return first._make([*parts, first.identity])


def _pack(state: JointState, rows: int) -> np.ndarray:
    columns = [to_integers(part).reshape(rows, -1) for part in _parts(state) if part]
    return columns[0] if len(columns) == 1 else np.hstack([np.zeros((rows, 0), np.int64), *columns])


def _width(arrays: Arrays) -> int:
    return sum(array.shape[-1] for array in arrays)
