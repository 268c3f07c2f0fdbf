"""Which sender fills which slot of each agent's inbox."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fsc_wrappers.channel.topology import Topology
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.records import RecordSpec


class Slots(NamedTuple):
    """`size` records of one spec, side by side on the last axis."""

    spec: RecordSpec
    size: int = 1

    def empty(self) -> Arrays:
        """The NumPy arrays of these slots when they hold nothing."""
        return tuple(np.broadcast_to(x[0], self.size * len(x)) for x in self.spec.blank)


class Listener(NamedTuple):
    """How an agent reads its messages.

    Args:
        padded_with: Listeners with one key get the same slots: sorted by the kind of message, and
            as many of each kind as any of them needs. With None, each sender has a slot in turn.
        hears_self: Whether its own message comes first.

    >>> Listener(padded_with="scouts").hears_self
    False
    """

    padded_with: Hashable = None
    hears_self: bool = False


class SlotPlan:
    """Cuts each inbox into parts, each of which holds one kind of message.

    Messages with equal specs are of one kind. `parts[agent]` lists the kind and the number of
    slots of each part. A listener of None hears nothing.
    """

    def __init__(
        self,
        topology: Topology,
        messages: Sequence[RecordSpec],
        listeners: Sequence[Listener | None],
        is_pooled: bool,
    ) -> None:
        self.topology = topology
        self.listeners = listeners
        kinds: dict[Hashable, int] = {}
        by_spec = {x: kinds.setdefault(x.signature, len(kinds)) for x in dict.fromkeys(messages)}
        self.kind = np.array([by_spec[spec] for spec in messages])  # of each sender
        self.by_kind = [np.flatnonzero(self.kind == kind).tolist() for kind in range(len(kinds))]
        self.specs = [messages[senders[0]] for senders in self.by_kind]
        self.row = np.zeros(len(messages), np.int64)  # of each sender, among those of its kind
        for senders in self.by_kind:
            self.row[senders] = np.arange(len(senders))

        counts = self._counts()
        keys = [listener and listener.padded_with for listener in listeners]
        most = {key: counts[[x == key for x in keys]].max(axis=0) for key in set(keys) - {None}}
        is_sorted = is_pooled or len(kinds) == 1 or topology.limit is not None
        self._is_sorted = [is_sorted or key is not None for key in keys]
        self.parts: list[tuple[tuple[int, int], ...]] = []
        for agent, key in enumerate(keys):
            own = most.get(key, counts[agent]).tolist()
            parts = [(kind, count) for kind, count in enumerate(own) if count]
            if parts and not self._is_sorted[agent]:
                parts = [(int(self.kind[run[0]]), len(run)) for run in self.senders(agent)]
            self.parts.append(tuple(parts))

    def _counts(self) -> np.ndarray:
        """How many senders of each kind each agent hears."""
        topology, kinds = self.topology, len(self.specs)
        in_team = np.zeros((len(topology.teams), kinds), np.int64)
        np.add.at(in_team, (topology.team_of, self.kind), 1)
        counts = np.zeros((topology.size, kinds), np.int64)
        for agent, listener in enumerate(self.listeners):
            if listener and topology.limit is not None:  # the same slots in a team of any size
                is_own = np.arange(kinds) == self.kind[agent]
                is_there = in_team[topology.team_of[agent]] > is_own
                counts[agent] = topology.limit * is_there + listener.hears_self * is_own
            elif listener and topology.is_complete:  # listing the senders would take quadratic time
                counts[agent] = in_team[topology.team_of[agent]]
                counts[agent, self.kind[agent]] -= not listener.hears_self
            elif listener:
                counts[agent] = np.bincount(self.kind[self._heard(agent)], minlength=kinds)
        return counts

    def _heard(self, agent: int) -> np.ndarray:
        senders, listener = self.topology.senders(agent), self.listeners[agent]
        return np.append(agent, senders) if listener and listener.hears_self else senders

    def senders(self, agent: int) -> list[np.ndarray]:
        """The senders in each part of an agent's inbox. Any further slots are padding."""
        heard = self._heard(agent)
        if self._is_sorted[agent]:
            return [heard[self.kind[heard] == kind] for kind, _ in self.parts[agent]]
        return np.split(heard, np.flatnonzero(np.diff(self.kind[heard])) + 1)
