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
        self.stretches = self._find_stretches(olds)
        self.marks = labels.pieces(mark, np.zeros(len(marks), np.int64))
        self.ticks: list[bytes] = []
        self.blank = [labels.blanks[label] for label in kept]
        # For each agent: the places to overwrite, and with what, at a step when it made no move.
        self.idle: list[list[tuple[int, bytes]]] = [[] for _ in team.agents]
        for group, old, fields in zip(team.groups, olds, records):
            for position, row in zip(group.positions, np.hstack(old.sight + fields[MARK]).tolist()):
                self.idle[position] = [(place[x], labels.blanks[x]) for x in row if x in place]
            for section, form, _, _ in group.layout.blocks[-2:]:
                if section == "clock":
                    clock_codec = form.fields[section]
                    self.ticks = labels.pieces(clock_codec, np.arange(clock_codec.count))
                elif section == "agent":
                    pieces = labels.pieces(form.fields[section], group.positions)
                    for label, piece in zip(_joined([old.identity]), pieces):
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

    def _find_stretches(self, states: list[GroupState]) -> list[list[tuple[slice, Any, Any]]]:
        """For each array of each group: its pieces in the state, its shape and its dtype."""
        found: list[list[tuple[slice, Any, Any]]] = []
        end = 0
        for group, state in zip(self._team.groups, states):
            found.append([])
            for labels, shape, dtype in group.encoding.stretches(group.planes(state)):
                start, end = end, end + labels.size
                found[-1].append((slice(start, end), (len(labels), *shape), np.dtype(dtype)))
        return found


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
