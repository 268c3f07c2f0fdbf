"""One copy of a turn-based game's memories: own moves count at once, messages by the round."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.splicer import cutters, is_spliceable, join
from fsc_wrappers.memory.team import Team
from fsc_wrappers.memory.tracing import Trace


def rounds_for(team: Team) -> Rounds | SplicedRounds:
    """The quicker of two ways to run a team whose agents are `apart`, with the same results."""
    return SplicedRounds(team) if is_spliceable(team) else Rounds(team)


class Rounds:
    """Agents go by their positions. Each moves at most once in a round.

    `earned` is what the agent has been paid since its last move.
    """

    def __init__(self, team: Team) -> None:
        self._team = team
        self._states: list[GroupState] = []
        self._in_transit: Planes = ()
        # A move enters its window at the mover's next move, once its reward is complete.
        self._last_moves: dict[int, tuple[Planes, Planes]] = {}
        self._sent: dict[int, Planes] = {}  # in this round

    def begin(self) -> None:
        """Forget everything."""
        blanks = [tuple(plane[None] for plane in g.senses.blank_sight) for g in self._team.groups]
        states, self._in_transit = self._team.initial(blanks)
        self._states, self._last_moves, self._sent = list(states), {}, {}

    def see(self, agent: int, observation: Any) -> Any:
        """Check and copy an observation."""
        group = self._team.groups[agent]
        return group.senses.read([observation], group.agents)

    def show(self, agent: int, sight: Any, earned: float) -> Any:
        """The wrapped observation."""
        state = GroupState(sight, self._local(agent, earned), *self._states[agent][2:])
        return self._team.groups[agent].observe_each(state)[0]

    def read(self, agent: int, sight: Any, action: Any, earned: float) -> Any:
        """Check and copy an action, and do whatever else might fail, before it is played."""
        group = self._team.groups[agent]
        senses = group.senses
        seen = sight[: senses.seen]
        move = senses.action.clip(senses.action.read([action], group.agents))
        sent = senses.send(seen, move, None) if self._team.shares else ()
        return self._local(agent, earned), (seen, move), sent

    def record(self, agent: int, move: Any) -> None:
        """Keep what `read` gave."""
        local, self._last_moves[agent], self._sent[agent] = move
        self._states[agent] = self._states[agent]._replace(local=local)

    def end_round(self) -> None:
        """Pass the round's messages on, and advance the clock."""
        team = self._team
        board: Planes = ()
        if team.shares:
            sent = [
                self._sent.get(agent) or group.senses.message.blanks(1)
                for agent, group in enumerate(team.groups)
            ]
            board, self._in_transit = team.deliver(sent, self._in_transit)
        self._states = [
            GroupState(sight, local, group.hear(shared, board), group.tick(clock), identity)
            for group, (sight, local, shared, clock, identity) in zip(team.groups, self._states)
        ]
        self._sent = {}

    def _local(self, agent: int, earned: float) -> Planes:
        local = self._states[agent].local
        if agent not in self._last_moves:
            return local
        rewards = np.array([earned]) if self._team.options.remember_rewards else None
        return self._team.groups[agent].remember(local, *self._last_moves[agent], rewards, None)


class SplicedRounds:
    """Does what `Rounds` does, by taking the parts of a `Trace` one at a time, in place."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._trace = trace = Trace(team)
        self._sight_cutters, self._move_cutters = cutters(team)
        self._own = [_mover(trace, places) for places in trace.local_places]
        self._heard = _mover(trace, trace.shared_places)
        self._marks = [[(at, trace.marks[0]) for at in places] for places in trace.mark_places]
        self._pieces: list[Any] = []
        self._moved: set[int] = set()
        self._rounds = 0

    def begin(self) -> None:
        trace = self._trace
        self._pieces = [*trace.blank, *[b""] * sum(map(len, trace.sight_places)), *trace.ticks[:1]]
        for at in trace.clock_places:
            self._pieces[at] = trace.ticks[0]
        self._moved, self._rounds = set(), 0

    def see(self, agent: int, observation: Any) -> Any:
        sight: list[Any] = []
        self._sight_cutters[agent].cut({self._team.agents[agent]: observation}, sight)
        return sight

    def show(self, agent: int, sight: Any, earned: float) -> Any:
        # The state's own place for a sight keeps the one that this round's move was made on.
        pieces, places = self._pieces, self._trace.sight_places[agent]
        kept = [pieces[at] for at in places]
        for at, piece in zip(places, sight):
            pieces[at] = piece
        arrays = [
            np.ndarray(shape, dtype, join(pieces[at]))
            for at, shape, dtype in self._trace.by_agent[agent]
        ]
        for at, piece in zip(places, kept):
            pieces[at] = piece
        return self._team.groups[agent].encoding.assemble_one(arrays)

    def read(self, agent: int, sight: Any, action: Any, earned: float) -> Any:
        move = sight[:]
        self._move_cutters[agent].cut({self._team.agents[agent]: action}, move)
        return move

    def record(self, agent: int, move: Any) -> None:
        pieces, trace = self._pieces, self._trace
        for at, piece in zip(trace.sight_places[agent] + trace.move_places[agent], move):
            pieces[at] = piece
        for at, piece in self._marks[agent]:
            pieces[at] = piece
        self._shift(*self._own[agent])
        self._moved.add(agent)

    def end_round(self) -> None:
        pieces, trace = self._pieces, self._trace
        if len(self._moved) < len(trace.idle):
            for agent in set(range(len(trace.idle))) - self._moved:
                for at, blank in trace.idle[agent]:
                    pieces[at] = blank
        if trace.ticks:
            self._rounds += 1
            pieces[-1] = trace.ticks[self._rounds % len(trace.ticks)]
        self._shift(*self._heard)
        self._moved = set()

    def _shift(self, places: Sequence[int], pick: Callable[[list[Any]], Any]) -> None:
        pieces = self._pieces
        for at, piece in zip(places, pick(pieces)):
            pieces[at] = piece


def _mover(trace: Trace, places: list[int]) -> tuple[list[int], Any]:
    # Two spare picks, which `zip` drops, so that the result is a tuple even with no places.
    return places, itemgetter(*(trace.next[at] for at in places), 0, 0)
