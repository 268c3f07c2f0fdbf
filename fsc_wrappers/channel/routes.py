"""Fills one part of the inboxes of a group of listeners."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fsc_wrappers.channel.pooling import Pool, sums_without_each
from fsc_wrappers.channel.slots import SlotPlan, Slots
from fsc_wrappers.channel.topology import padded
from fsc_wrappers.spaces.arrays import Arrays, select
from fsc_wrappers.spaces.namespaces import Array, namespace


class Route:
    """Takes the messages of one kind, (*batch, senders, width), to part `part` of some inboxes."""

    def __init__(self, plan: SlotPlan, listeners: list[int], part: int, pool: str) -> None:
        self.kind, self._size = plan.parts[listeners[0]][part]
        self._plan = plan
        self._listeners = listeners
        self._part = part
        self._spec = spec = plan.specs[self.kind]
        self._pool = None if pool == "none" else Pool(spec, self._size, pool == "mean")
        self.slots = Slots(spec, self._size) if self._pool is None else Slots(self._pool.spec)

    def __call__(self, messages: Arrays, links: Array | None) -> Arrays:
        xp, pool = namespace(messages[0]), self._pool
        if pool is not None and links is None and self._plan.topology.is_complete:
            return pool.record(self._team_sums(pool, messages))
        rows, link_numbers, is_real = self._senders
        arrives = None if is_real is None else xp.asarray(is_real)
        if links is not None:
            flags = xp.reshape(links, (*links.shape[:-2], -1))
            linked = xp.take(flags, xp.asarray(link_numbers), -1)
            arrives = linked if arrives is None else linked & arrives
        if pool is not None:
            terms = _gather(pool.terms(messages), rows, arrives)
            return pool.record(tuple([xp.sum(x, -2) for x in terms]))
        heard = tuple([xp.take(x, xp.asarray(rows), -2) for x in messages])
        heard = heard if arrives is None else self._spec.keep(heard, arrives)
        return tuple([xp.reshape(x, (*x.shape[:-2], -1)) for x in heard])

    @cached_property
    def _senders(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For each listener and slot: the sender's row, its link's number, and if there is one."""
        plan = self._plan
        each = [plan.senders(listener)[self._part] for listener in self._listeners]
        senders, is_real = padded(each, self._size)
        links = np.array(self._listeners)[:, None] * plan.topology.size + senders
        return plan.row[senders] * is_real, links, None if is_real.all() else is_real

    def _team_sums(self, pool: Pool, messages: Arrays) -> Arrays:
        """Each listener's sums over its team, in time that is linear in the agents."""
        xp, (rows, is_real, wanted) = namespace(messages[0]), self._teams
        counts = None if is_real is None else xp.asarray(is_real)
        sums = map(sums_without_each, _gather(pool.terms(messages), rows, counts), pool.is_exact)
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
        wanted = [left_out.get(agent, total) for agent in self._listeners]
        numbers = plan.topology.team_of[self._listeners] * (total + 1) + wanted
        return plan.row[senders] * is_real, None if is_real.all() else is_real, numbers


def _gather(terms: Arrays, rows: np.ndarray, counts: Array | None) -> Arrays:
    """The terms of the senders `rows`, and 0 wherever `counts` is False."""
    xp = namespace(terms[0])
    taken = tuple([xp.take(x, xp.asarray(rows), -2) for x in terms])
    return taken if counts is None else select(counts, taken, (0,) * len(taken))
