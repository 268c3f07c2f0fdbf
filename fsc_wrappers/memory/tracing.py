"""Runs one step of a team of windows on labels in place of values, to see where each goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.encodings import Encoding
from fsc_wrappers.memory.group import Group, GroupState
from fsc_wrappers.memory.records import MARK, Form
from fsc_wrappers.memory.team import Team

_SPARE, _TICK = 0, 1  # the first two labels


class Trace:
    """A step as a reordering of *pieces*, each the encoded bytes of one leaf of one value.

    A state is the pieces of every output, then those of the messages in transit, then an empty
    one. `next` picks the new state out of: the state, `marks`, the actions, the observations and
    one of `ticks`. `first` does so at a reset, with `blank` in place of the first three.
    """

    def __init__(self, team: Team) -> None:
        self._team = team
        self._labels = labels = _Labels(team.groups[0].encoding)
        mark = Form({}).fields[MARK]
        olds = [labels.of_state(group) for group in team.groups]
        sights, records = [], []
        for group, old in zip(team.groups, olds):
            senses, size = group.senses, len(group.agents)
            sights.append(labels.of_value(senses.observation, size))
            moved, marked = labels.of_value(senses.action, size), labels.of_value(mark, size)
            records.append({"observation": old.sight, "action": moved, MARK: marked})
        queue, board, new_queue = self._send(records)
        firsts, news = [], []
        for group, old, sight, fields in zip(team.groups, olds, sights, records):
            clock = old.clock and (np.full_like(old.clock[0], _TICK),)
            firsts.append(old._replace(sight=sight, clock=clock))
            own = _record(group.senses.own, fields)
            local = group.local.update(old.local, own) if group.local.is_used else ()
            news.append(firsts[-1]._replace(local=local, shared=group.hear(old.shared, board)))

        # Only a record with no discrete part needs a mark to show that it is not empty.
        marked_fields = [
            fields
            for group, fields in zip(team.groups, records)
            if group.senses.own.is_marked or (team.shares and group.senses.message.is_marked)
        ]
        marks = _joined([fields[MARK] for fields in marked_fields])
        kept = [*self._in_order(olds, queue), *marks, *_joined([x["action"] for x in records])]
        place = {label: at for at, label in enumerate([*kept, *_joined(sights), _TICK])}
        self.first = [place[label] for label in self._in_order(firsts, queue)]
        self.next = [place[label] for label in self._in_order(news, new_queue)]
        self.has_queue = bool(queue)
        self.marks = labels.pieces(mark, np.zeros(len(marks), np.int64))
        self.blank = [labels.blanks[label] for label in kept]
        self._find_stretches(olds)
        self._find_places(olds, records, queue, place)
        self._fill_counters(olds, place)

    def _find_places(
        self,
        states: list[GroupState],
        records: list[dict[str, Planes]],
        queue: Planes,
        place: dict[int, int],
    ) -> None:
        def by_agent(parts: list[Planes]) -> list[list[int]]:
            found: list[list[int]] = [[] for _ in self._team.agents]
            for group, planes in zip(self._team.groups, parts):
                for position, row in zip(group.positions, np.hstack(planes) if planes else ()):
                    found[position] = [place[label] for label in row.tolist() if label in place]
            return found

        self.sight_places = by_agent([state.sight for state in states])
        self.local_places = by_agent([state.local for state in states])
        self.move_places = by_agent([fields["action"] for fields in records])
        self.mark_places = by_agent([fields[MARK] for fields in records])
        self.clock_places = [place[label] for label in _joined([x.clock for x in states])]
        heard = _joined([queue, *(state.shared for state in states)])
        self.shared_places = [place[label] for label in heard] + self.clock_places
        # For each agent: the places to overwrite, and with what, at a step when it made no move.
        self.idle = [
            [(at, self.blank[at]) for places in parts for at in places]
            for parts in zip(self.sight_places, self.move_places, self.mark_places)
        ]

    def _fill_counters(self, states: list[GroupState], place: dict[int, int]) -> None:
        self.ticks: list[bytes] = []
        for group, state in zip(self._team.groups, states):
            for section, form, _, _ in group.layout.blocks[-2:]:
                codec = form.fields.get(section)
                if codec and section == "clock" and not self.ticks:
                    self.ticks = self._labels.pieces(codec, np.arange(codec.count))
                elif codec and section == "agent":
                    pieces = self._labels.pieces(codec, group.positions)
                    for label, piece in zip(_joined([state.identity]), pieces):
                        self.blank[place[label]] = piece

    def _send(self, records: list[dict[str, Planes]]) -> tuple[Planes, Planes, Planes]:
        """The queue of messages before the step, the board that arrives, and the queue after."""
        team = self._team
        if not team.shares:
            return (), (), ()
        forms = [(group.senses.message, len(group.agents)) for group in team.groups]
        queue: list[np.ndarray] = []
        for _ in range(team.options.delay - 1):
            queue += team.post([self._labels.of_record(form, size) for form, size in forms])
        sent = [_record(form, fields) for (form, _), fields in zip(forms, records)]
        return tuple(queue), *team.deliver(sent, tuple(queue))

    def _in_order(self, states: list[GroupState], queue: Planes) -> list[int]:
        outputs = [
            labels
            for group, state in zip(self._team.groups, states)
            for labels, _, _ in group.encoding.stretches(group.planes(state))
        ]
        return [*_joined([outputs, queue]), _SPARE]

    def _find_stretches(self, states: list[GroupState]) -> None:
        """For each array of a group, and of an agent: its pieces in the state, shape and dtype."""
        self.by_group: list[list[tuple[slice, Any, Any]]] = []
        self.by_agent: list[list[tuple[slice, Any, Any]]] = [[] for _ in self._team.agents]
        end = 0
        for group, state in zip(self._team.groups, states):
            self.by_group.append([])
            for labels, shape, kind in group.encoding.stretches(group.planes(state)):
                dtype, (agents, each) = np.dtype(kind), labels.shape
                self.by_group[-1].append((slice(end, end + labels.size), (agents, *shape), dtype))
                for position in group.positions:
                    self.by_agent[position].append((slice(end, end + each), shape, dtype))
                    end += each


class _Labels:
    """Hands out planes of labels, with a column for each leaf, and keeps each label's blank."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._known: dict[tuple[Codec, int], list[bytes]] = {}
        self.blanks = [b"", b""]

    def of_value(self, codec: Codec, agents: int, senders: int = 1) -> Planes:
        planes = []
        for plane, blank in enumerate(codec.blank):
            if (codec, plane) not in self._known:
                self._known[codec, plane] = [
                    self._encoding.piece(leaf, blank[leaf.column :][: leaf.width]).tobytes()
                    for leaf in codec.leaves
                    if leaf.plane == plane
                ]
            first = len(self.blanks)
            self.blanks += self._known[codec, plane] * (agents * senders)
            planes.append(np.arange(first, len(self.blanks)).reshape(agents, -1))
        return tuple(planes)

    def of_record(self, form: Form, agents: int, senders: int = 1) -> Planes:
        return sum((self.of_value(codec, agents, senders) for codec in form.fields.values()), ())

    def of_state(self, group: Group) -> GroupState:
        parts: dict[str, list[np.ndarray]] = {
            name: [] for name in ("observation", "local", "shared", "clock", "agent")
        }
        for section, form, senders, _ in group.layout.blocks:
            parts[section] += self.of_record(form, len(group.agents), senders)
        return GroupState._make(map(tuple, parts.values()))

    def pieces(self, codec: Codec, symbols: np.ndarray) -> list[bytes]:
        """The piece for each of some values of a Discrete."""
        return [row.tobytes() for row in self._encoding.piece(codec.leaves[0], symbols[:, None])]


def _record(form: Form, fields: dict[str, Planes]) -> Planes:
    return sum((fields[name] for name in form.fields), ())


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> list[int]:
    return [label for planes in parts for plane in planes for label in plane.ravel().tolist()]
