"""Fills one part of the inboxes of a group of listeners."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fsc_wrappers.channel.links import are_flags
from fsc_wrappers.channel.loss import survives
from fsc_wrappers.channel.pooling import Pool, sums_without_each
from fsc_wrappers.channel.slots import SlotPlan, Slots
from fsc_wrappers.channel.topology import first_listed, padded
from fsc_wrappers.spaces.arrays import Arrays, select
from fsc_wrappers.spaces.namespaces import Array, Namespace, namespace


class Route:
    """Takes the messages of one kind, (*batch, senders, width), to part `part` of some inboxes."""

    def __init__(
        self, plan: SlotPlan, listeners: list[int], part: int, pool: str, drop: float = 0.0
    ) -> None:
        self.kind, self._size = plan.parts[listeners[0]][part]
        self._plan = plan
        self._listeners = np.array(listeners)
        self._column = self._listeners[:, None]
        self._part = part
        self._drop = drop
        self._spec = spec = plan.specs[self.kind]
        self._pool = None if pool == "none" else Pool(spec, self._size, pool == "mean")
        self.slots = Slots(spec, self._size) if self._pool is None else Slots(self._pool.spec)
        listener = plan.listeners[listeners[0]]
        is_own_kind = plan.kind[listeners[0]] == self.kind
        self._hears_self = bool(listener and listener.hears_self and is_own_kind)

    def __call__(self, messages: Arrays, links: Array | None, key: Array | None) -> Arrays:
        """The part's arrays. `links` are flags, or lists that `Topology.allowed` has cut."""
        xp, pool, topology = namespace(messages[0]), self._pool, self._plan.topology
        if pool is not None and links is None and key is None and topology.is_complete:
            return pool.record(self._team_sums(pool, messages))
        is_listed = links is not None and not are_flags(links)
        senders, rows, arrives = self._listed(xp, links) if is_listed else self._fixed(xp, links)
        if key is not None:
            listeners = xp.asarray(self._column)
            kept = survives(key, listeners * topology.size + senders, self._drop)
            kept = kept | (senders == listeners) if self._hears_self else kept
            arrives = kept if arrives is None else arrives & kept
        if pool is not None:
            terms = _gather(pool.terms(messages), rows, arrives)
            return pool.record(tuple([xp.sum(x, -2) for x in terms]))
        heard = _gather(messages, rows, None)
        heard = heard if arrives is None else self._spec.keep(heard, arrives)
        return tuple([xp.reshape(x, (*x.shape[:-2], -1)) for x in heard])

    def _fixed(self, xp: Namespace, flags: Array | None) -> tuple[Array, Array, Array | None]:
        """For each listener and slot: its own sender, that one's row, and whether it is heard."""
        senders, rows, link_numbers, is_real = self._senders
        arrives = None if is_real is None else xp.asarray(is_real)
        if flags is not None:
            flags = xp.reshape(flags, (*flags.shape[:-2], -1))
            linked = xp.take(flags, xp.asarray(link_numbers), -1)
            if self._hears_self:
                linked = linked | (xp.asarray(senders) == xp.asarray(self._column))
            arrives = linked if arrives is None else linked & arrives
        return xp.asarray(senders), xp.asarray(rows), arrives

    def _listed(self, xp: Namespace, lists: Array) -> tuple[Array, Array, Array]:
        """Likewise, where the slots go to whoever is listed first."""
        plan, senders = self._plan, xp.take(lists, xp.asarray(self._listeners), -2)
        if len(plan.specs) > 1:
            is_kind = xp.take(xp.asarray(plan.kind), senders, 0) == self.kind
            senders = first_listed(senders, is_kind & (senders >= 0), senders.shape[-1])
        if self._hears_self:
            own = xp.broadcast_to(xp.asarray(self._column), (*senders.shape[:-1], 1))
            senders = xp.concat([own, senders], -1)
        senders = senders[..., : self._size]
        is_real = senders >= 0
        return senders, xp.take(xp.asarray(plan.row), senders, 0) * is_real, is_real

    @cached_property
    def _senders(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """By listener and slot: the sender, its row, its link's number, and if there is one."""
        plan = self._plan
        each = [plan.senders(listener)[self._part] for listener in self._listeners.tolist()]
        senders, is_real = padded(each, self._size)
        links = self._column * plan.topology.size + senders
        return senders, plan.row[senders] * is_real, links, None if is_real.all() else is_real

    def _team_sums(self, pool: Pool, messages: Arrays) -> Arrays:
        """Each listener's sums over its team, in time that is linear in the agents."""
        xp, (rows, is_real, wanted) = namespace(messages[0]), self._teams
        counts = None if is_real is None else xp.asarray(is_real)
        terms = _gather(pool.terms(messages), xp.asarray(rows), counts)
        sums = map(sums_without_each, terms, pool.is_exact)
        listed = [xp.reshape(x, (*x.shape[:-3], -1, x.shape[-1])) for x in sums]
        return tuple([xp.take(x, xp.asarray(wanted), -2) for x in listed])

    @cached_property
    def _teams(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The rows of each team's senders, which are real, and which sum each listener wants."""
        plan = self._plan
        teams = [[x for x in team if plan.kind[x] == self.kind] for team in plan.topology.teams]
        senders, is_real = padded(teams)
        total = senders.shape[1]
        listener = plan.listeners[self._listeners[0]]
        left_out = {agent: column for team in teams for column, agent in enumerate(team)}
        left_out = {} if listener and listener.hears_self else left_out
        wanted = [left_out.get(agent, total) for agent in self._listeners.tolist()]
        numbers = plan.topology.team_of[self._listeners] * (total + 1) + wanted
        return plan.row[senders] * is_real, None if is_real.all() else is_real, numbers


def _gather(terms: Arrays, rows: Array, counts: Array | None) -> Arrays:
    """The terms of the senders `rows`, which may differ by copy, and 0 where `counts` is False."""
    xp = namespace(terms[0])
    if rows.ndim == 2:
        taken = tuple([xp.take(x, rows, -2) for x in terms])
    else:
        listed = xp.reshape(rows, (*rows.shape[:-2], -1, 1))
        each = (xp.take_along_axis(x, listed, -2) for x in terms)
        taken = tuple([xp.reshape(x, (*rows.shape, x.shape[-1])) for x in each])
    return taken if counts is None else select(counts, taken, (0,) * len(taken))
