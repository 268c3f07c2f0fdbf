"""A quicker `Episode` for plain windows, which only ever move values about.

A step is one reordering of a tuple of bytes and one join, in place of many NumPy calls.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from fsc_wrappers.memory.encodings import Flat
from fsc_wrappers.memory.episode import Episode
from fsc_wrappers.memory.options import Message
from fsc_wrappers.memory.pieces import MAX_SYMBOLS, Cutter, cutter_for
from fsc_wrappers.memory.records import Form
from fsc_wrappers.memory.team import ByAgent, Team
from fsc_wrappers.memory.tracing import Trace

join = bytearray().join  # gives a new, writable buffer
_FLOAT32 = np.dtype(np.float32)
_HUGE = 2**23  # bytes in a step, past which NumPy's large pages beat many buffers' page faults
_PIECES_PER_CALL = 12  # moving this many costs as much as one array costs NumPy


def episode_for(team: Team) -> Episode | Splicer:
    """The quicker of the two ways to run one copy of `team`. Both give the same results."""
    numbers = sum(len(group.agents) * group.width for group in team.groups)
    is_huge = numbers * (4 if team.options.encoding == "flat" else 1) > _HUGE
    return Splicer(team) if not is_huge and is_spliceable(team) else Episode(team)


def is_spliceable(team: Team) -> bool:
    """Whether a team holds only windows of simple values, in few enough pieces."""
    options = team.options
    if (
        options.local is not None
        or options.shared is not None
        or options.pool != "none"
        or options.remember_rewards
        or isinstance(options.share, Message)
        or (options.clock or 0) > MAX_SYMBOLS
    ):
        return False
    pieces, calls = 0, 0
    for group in team.groups:
        senses = group.senses
        if senses.mask or not (cutter_for(senses.observation) and cutter_for(senses.action)):
            return False
        each = sum(block.senders * _leaves(block.form) for block in group.layout.blocks)
        pieces += len(group.agents) * (each + (options.delay - 1) * _leaves(senses.message))
        calls += (
            50
            + len(group.agents)
            + len(group.layout.columns)
            + len(group.agents) * group.width // 2000
        )
    return pieces <= _PIECES_PER_CALL * calls


def cutters(team: Team) -> tuple[list[Cutter], list[Cutter]]:
    """Each group's cutter of observations, and of actions."""
    sights, moves = [], []
    for group in team.groups:
        sight, move = group.senses.observation, group.senses.action
        kinds: Any = cutter_for(sight), cutter_for(move, clips=True)
        sights.append(kinds[0](sight, group.encoding, group.agents))
        moves.append(kinds[1](move, group.encoding, group.agents))
    return sights, moves


def _leaves(form: Form) -> int:
    return sum(len(codec.leaves) for codec in form.fields.values())


class Splicer:
    """Does what `Episode` does, by following a `Trace` of the team."""

    def __init__(self, team: Team) -> None:
        self._trace = trace = Trace(team)
        self._first = itemgetter(*trace.first)
        self._next = itemgetter(*trace.next)
        self._ticks, self._marks = trace.ticks, trace.marks
        self._sight_cutters, self._move_cutters = cutters(team)
        self._agents = team.agents
        self._together, self._alone = [], []
        for group, stretches in zip(team.groups, trace.by_group):
            if len(group.agents) > 2:
                self._together.append((group, stretches))
            else:
                self._alone += [
                    (agent, group.encoding.assemble_one, trace.by_agent[position])
                    for agent, position in zip(group.agents, group.positions)
                ]
        self._shape: Any = None  # of the whole state, where that is one float32 array
        first = team.groups[0].encoding
        if len(team.groups) == 1 and isinstance(first, Flat) and not trace.has_queue:
            self._shape = first.width if len(team.agents) == 1 else (len(team.agents), first.width)
        self._state: tuple[Any, ...] = ()
        self._steps = 0

    def begin(self, observations: Mapping[Any, Any]) -> ByAgent:
        pieces = self._trace.blank[:]
        for cutter in self._sight_cutters:
            cutter.cut(observations, pieces)
        self._state, self._steps = self._first(pieces + self._ticks[:1]), 0
        return self._show()

    def read(self, actions: Mapping[Any, Any]) -> Any:
        pieces = [*self._state, *self._marks]
        for cutter in self._move_cutters:
            cutter.cut(actions, pieces)
        return pieces

    def advance(
        self,
        pieces: Any,
        observations: Mapping[Any, Any],
        rewards: np.ndarray | None,
        acted: np.ndarray | None,
    ) -> ByAgent:
        for cutter in self._sight_cutters:
            cutter.cut(observations, pieces)
        if acted is not None:
            for agent in np.flatnonzero(~acted).tolist():
                for place, blank in self._trace.idle[agent]:
                    pieces[place] = blank
        if self._ticks:
            self._steps = (self._steps + 1) % len(self._ticks)
            pieces.append(self._ticks[self._steps])
        self._state = state = self._next(pieces)
        shape = self._shape
        if shape is None:
            return self._show()
        flat = np.ndarray(shape, _FLOAT32, join(state))
        if type(shape) is int:
            return {self._agents[0]: flat}
        if shape[0] > 8:
            return dict(zip(self._agents, flat))
        shown = {}
        for row, agent in enumerate(self._agents):  # an iterator over an array is slow to start
            shown[agent] = flat[row]
        return shown

    def _show(self) -> ByAgent:
        state = self._state
        shown: ByAgent = {}
        for group, stretches in self._together:
            arrays = [np.ndarray(shape, dtype, join(state[at])) for at, shape, dtype in stretches]
            shown.update(zip(group.agents, group.encoding.assemble(arrays)))
        for agent, assemble, stretches in self._alone:
            arrays = []
            for at, shape, dtype in stretches:
                arrays.append(np.ndarray(shape, dtype, join(state[at])))
            shown[agent] = assemble(arrays)
        return shown
