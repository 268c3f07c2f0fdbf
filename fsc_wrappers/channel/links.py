"""Reads who hears whom at one step, from a `neighbours` function or a `Radius`.

Links take one of two forms. *Flags* are Booleans of shape (*batch, listener, sender). *Lists* are
integers of shape (*batch, listener, n): each listener's senders in order, with -1 for none.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fsc_wrappers.channel.radius import Radius
from fsc_wrappers.channel.topology import Topology, padded
from fsc_wrappers.spaces.namespaces import Array, namespace


class LinkReader:
    """Called on an environment, it gives the links of the step that is about to be played.

    It gives lists if `prefers_lists` and the function allows, as they take linear time.
    """

    def __init__(
        self, neighbours: Any, agents: list[Any], topology: Topology, prefers_lists: bool
    ) -> None:
        self.neighbours = neighbours
        self._agents = agents
        self._positions = {key: at for at, x in enumerate(agents) for key in (str(x), x)}
        self._team_of = topology.team_of
        self._prefers_lists = prefers_lists

    def __call__(self, env: Any, batch: tuple[int, ...] = ()) -> Array:
        """Links with the axes `batch`, in NumPy's arrays or those of `env`."""
        count = len(self._agents)
        if isinstance(radius := self.neighbours, Radius):
            places = radius.locate(env, self._agents)
            links = radius.nearest(places) if self._prefers_lists else radius.in_range(places)
        elif isinstance(links := self.neighbours(env), Mapping):
            links = self.from_mapping(links)
        elif not (
            hasattr(links, "dtype") and are_flags(links) and links.shape[-2:] == (count,) * 2
        ):
            found = getattr(links, "dtype", type(links).__name__), *getattr(links, "shape", ())
            raise TypeError(
                "neighbours must give a mapping from agents to those they hear, or a Boolean array "
                f"of shape {(*batch, count, count)}; got {' '.join(map(str, found))}"
            )
        xp, given, own = namespace(links), tuple(links.shape[:-2]), tuple(links.shape[-2:])
        if given == batch:
            return links
        if given not in ((), (1,)):
            raise ValueError(f"neighbours gave links for the copies {given}, and not {batch}")
        return xp.broadcast_to(xp.reshape(links, own), (*batch, *own))

    def from_mapping(self, heard: Mapping[Any, Any]) -> np.ndarray:
        """The links of one copy. An agent that lists itself is passed over."""
        for listener, senders in heard.items():
            if type(senders) is not list and (
                isinstance(senders, str) or not isinstance(senders, Collection)
            ):
                raise TypeError(f"neighbours must list whom {listener!r} hears, got {senders!r}")
        find, count = self._positions.__getitem__, len(self._agents)
        lists: list[Collection[int]] = [()] * count
        try:
            for listener, senders in heard.items():
                lists[find(listener)] = dict.fromkeys(map(find, senders))
        except KeyError as error:
            raise ValueError(
                f"neighbours names the unknown agent {error}; the agents are {self._agents[:20]}"
            ) from None
        listeners = np.arange(count).repeat([*map(len, lists)])
        senders = np.fromiter(chain(*lists), np.int64, len(listeners))
        for at in np.flatnonzero(self._team_of[listeners] != self._team_of[senders]):
            names = self._agents[listeners[at]], self._agents[senders[at]]
            raise ValueError("neighbours lets {!r} hear {!r}, of another team".format(*names))
        if self._prefers_lists:
            rows, is_real = padded(lists)
            return np.where(is_real, rows, -1)
        flags = np.zeros((count, count), bool)
        flags[listeners, senders] = True
        return flags


def are_flags(links: Array) -> bool:
    """Whether `links`, of any array library, are Booleans."""
    return str(links.dtype).endswith("bool")


def stack_links(each: Sequence[np.ndarray], rows: Sequence[int], copies: int) -> np.ndarray:
    """The links of the copies `rows` as one array, in which the other copies have none."""
    if len({x.dtype.kind for x in each}) > 1:
        raise TypeError("neighbours must give every copy a mapping, or every copy an array")
    shape = copies, len(each[0]), max(x.shape[-1] for x in each)
    links = np.full(shape, False if are_flags(each[0]) else -1)
    for row, own in zip(rows, each):
        links[row, :, : own.shape[-1]] = own
    return links
