"""Turns the messages that are sent into the inboxes that arrive."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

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
    """Routes each agent's message to those who hear it, pools messages, and delays them.

    Agents whose inboxes have the same slots form one of `groups`, and are served as one array.
    `slots` lists the parts of each group's inbox.

    Args:
        topology: Who may hear whom.
        messages: The spec of each agent's message.
        listeners: How each agent reads its messages; None if it does not.
        keys: Agents are in one group only if these are equal too.
        delay: The steps before a message arrives, at least 1.
        pool: "none" for a slot for each sender, or "sum" or "mean" for one for each kind.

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
    ) -> None:
        self.plan = plan = SlotPlan(topology, messages, listeners, is_pooled=pool != "none")
        self._delay = delay
        groups: dict[Hashable, list[int]] = {}
        for agent, key in enumerate(zip(keys, listeners, plan.parts)):
            groups.setdefault(key, []).append(agent)
        self.groups = list(groups.values())
        self._by_kind = Regrouping(self.groups, plan.by_kind)
        self._routes = [
            [Route(plan, agents, part, pool) for part in range(len(plan.parts[agents[0]]))]
            for agents in self.groups
        ]
        self.slots = [[route.slots for route in routes] for routes in self._routes]
        self.is_silent = not any(self.slots)
        self._empty = [sum((slots.empty() for slots in parts), ()) for parts in self.slots]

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
        self, queue: Queue, messages: Sequence[Arrays], links: Array | None = None
    ) -> tuple[Inboxes, Queue]:
        """Send one step's messages.

        Args:
            queue: The inboxes still on their way, from `initial` or from the last call.
            messages: For each group, records of shape (*batch, agents, width).
            links: Flags of shape (*batch, listener, sender). A message reaches a listener only
                where its flag is set, and leaves an empty slot elsewhere. By default all are set.

        Returns:
            The inbox of each group that arrives now, and the new queue.
        """
        by_kind, inboxes = self._by_kind(messages), []
        for routes in self._routes:
            inbox: Arrays = ()
            for route in routes:
                inbox += route(by_kind[route.kind], links)
            inboxes.append(inbox)
        return (queue[0], (*queue[1:], inboxes)) if queue else (inboxes, queue)
