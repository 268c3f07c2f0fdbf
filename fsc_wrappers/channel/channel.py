"""Turns the messages that are sent into the inboxes that arrive."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from fsc_wrappers.channel.links import are_flags
from fsc_wrappers.channel.routes import Route
from fsc_wrappers.channel.slots import Listener, SlotPlan
from fsc_wrappers.channel.topology import Topology
from fsc_wrappers.spaces.arrays import Arrays, broadcast
from fsc_wrappers.spaces.namespaces import Array
from fsc_wrappers.spaces.records import RecordSpec
from fsc_wrappers.spaces.regrouping import Regrouping

Inboxes = list[Arrays]  # one for each group of listeners
Queue = tuple[Inboxes, ...]  # those on their way, soonest first


class Channel:
    """Routes each agent's message to those who hear it; loses, pools and delays messages.

    Agents whose inboxes have the same slots form one of `groups`, and are served as one array.
    `slots` lists the parts of each group's inbox.

    Args:
        topology: Who may hear whom.
        messages: The spec of each agent's message.
        listeners: How each agent reads its messages; None if it does not.
        keys: Agents are in one group only if these are equal too.
        delay: The steps before a message arrives, at least 1.
        pool: "none" for a slot for each sender, or "sum" or "mean" for one for each kind.
        drop: The probability that a message is lost to a listener.

    >>> import numpy as np, fsc_wrappers as fsc
    >>> channel = fsc.make("mabc", delay=2).memory.channel
    >>> sent = [(np.array([[0], [1]]),)]  # one group of two agents
    >>> inboxes, queue = channel.deliver(channel.initial(sent[0][0]), sent)
    >>> inboxes[0][0].tolist(), channel.deliver(queue, sent)[0][0][0].tolist()
    ([[-1], [-1]], [[1], [0]])
    """

    def __init__(
        self,
        topology: Topology,
        messages: Sequence[RecordSpec],
        listeners: Sequence[Listener | None],
        keys: Sequence[Hashable],
        delay: int = 1,
        pool: str = "none",
        drop: float = 0.0,
    ) -> None:
        self.plan = plan = SlotPlan(topology, messages, listeners, is_pooled=pool != "none")
        self._delay = delay
        self._pool, self._drop = pool, drop
        groups: dict[Hashable, list[int]] = {}
        for agent, key in enumerate(zip(keys, listeners, plan.parts)):
            groups.setdefault(key, []).append(agent)
        self.groups = list(groups.values())
        self._by_kind = Regrouping(self.groups, plan.by_kind)
        self._routes = list(map(self._routes_to, self.groups))
        self._single_routes: dict[int, list[Route]] = {}
        self.slots = [[route.slots for route in routes] for routes in self._routes]
        self.is_silent = not any(self.slots)
        self._empty = [sum((slots.empty() for slots in parts), ()) for parts in self.slots]

    @property
    def takes_lists(self) -> bool:
        """Whether no slot belongs to one sender, so that links may be lists of senders."""
        topology = self.plan.topology
        return topology.is_dynamic and (topology.limit is not None or self._pool != "none")

    def _routes_to(self, listeners: list[int]) -> list[Route]:
        parts = range(len(self.plan.parts[listeners[0]]))
        return [Route(self.plan, listeners, part, self._pool, self._drop) for part in parts]

    def initial(self, example: Array) -> Queue:
        """The queue before any message is sent.

        Args:
            example: Any array of shape (*batch, agents, width), for its library and batch axes.
        """
        if self._delay == 1 or self.is_silent:
            return ()
        inboxes = [
            broadcast(empty, (*example.shape[:-2], len(agents)), example)
            for agents, empty in zip(self.groups, self._empty)
        ]
        return (inboxes,) * (self._delay - 1)

    def deliver(
        self,
        queue: Queue,
        messages: Sequence[Arrays],
        links: Array | None = None,
        key: Array | None = None,
    ) -> tuple[Inboxes, Queue]:
        """Send one step's messages.

        Args:
            queue: The inboxes still on their way, from `initial` or from the last call.
            messages: For each group, records of shape (*batch, agents, width).
            links: Flags of shape (*batch, listener, sender). A message reaches a listener only
                where its flag is set, and leaves an empty slot elsewhere. By default all are set.
                If the channel `takes_lists`, they may be integers of shape (*batch, listener, n):
                each one's senders in order, with -1 for none.
            key: Decides the losses, with shape (*batch, 1). Without one nothing is lost.

        Returns:
            The inbox of each group that arrives now, and the new queue.
        """
        by_kind, links = self._by_kind(messages), self._checked(links)
        inboxes = [_fill(routes, by_kind, links, key) for routes in self._routes]
        return (queue[0], (*queue[1:], inboxes)) if queue else (inboxes, queue)

    def inbox(self, listener: int, by_kind: Sequence[Arrays], links: Array | None) -> Arrays:
        """One listener's inbox, of shape (1, width), with no loss and no delay.

        Args:
            listener: Its position among the agents.
            by_kind: For each kind of message, the records of `plan.by_kind`: (senders, width).
            links: As for `deliver`, with no batch axis.
        """
        if listener not in self._single_routes:
            self._single_routes[listener] = self._routes_to([listener])
        return _fill(self._single_routes[listener], by_kind, self._checked(links), None)

    def _checked(self, links: Array | None) -> Array | None:
        topology = self.plan.topology
        if links is None:
            if topology.is_dynamic:
                raise ValueError("neighbours change at each step, so a step needs its links")
            return None
        if are_flags(links) and not (topology.is_dynamic and topology.limit):
            return links
        if not self.takes_lists:
            raise TypeError("each slot here has its own sender, so links must be Booleans")
        return topology.allowed(links, are_flags(links))


def _fill(
    routes: list[Route], by_kind: Sequence[Arrays], links: Array | None, key: Array | None
) -> Arrays:
    inbox: Arrays = ()
    for route in routes:
        inbox += route(by_kind[route.kind], links, key)
    return inbox
