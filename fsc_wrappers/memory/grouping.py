"""Sorts the agents into groups and wires each group to the senders it hears."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import Group
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.records import Form
from fsc_wrappers.memory.registers import Input, Register, Window
from fsc_wrappers.memory.rules import Memory
from fsc_wrappers.memory.senses import Senses
from fsc_wrappers.memory.sharing import CommonPool, Feed, Network, PooledFeed, pooled_form

MAX_NUMBERS = 2**28  # in one step's observations, over all agents: 1 GiB of float32

Runs = tuple[tuple[int, int], ...]  # (kind of sender, how many of them in a row)


def arrange(
    observation_spaces: Mapping[Any, spaces.Space[Any]],
    action_spaces: Mapping[Any, spaces.Space[Any]],
    options: Options,
    network: Network,
    apart: bool,
) -> tuple[list[Group], list[list[int]]]:
    """Return the groups, and for each kind of message the numbers of the groups that send it."""
    agents = list(observation_spaces)
    if not agents:
        raise ValueError("the environment has no possible_agents")
    senses = _senses(observation_spaces, action_spaces, options)
    local = _for_each(options.local, agents, "local")
    shared = _for_each(options.shared, agents, "shared")
    wiring = _Wiring(senses, network, options)
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for index in range(len(agents)):
        runs = wiring.runs(index, shared[index])
        key = (id(senses[index]), id(local[index]), id(shared[index]), runs, apart and index)
        alike[key].append(index)

    memberships = list(alike.values())
    kinds: list[list[int]] = [[] for _ in wiring.forms]
    for number, members in enumerate(memberships):
        kinds[wiring.seat(members)].append(number)

    groups, numbers = [], 0
    for members in memberships:
        first, size = members[0], len(members)
        inputs = wiring.inputs(first, shared[first])
        own: Window | Register = Window(options.window, "local", [Input(senses[first].own)], size)
        heard: Window | Register = Window(options.shared_length, "shared", inputs, size)
        if (memory := local[first]) is not None:
            own = Register(memory, "local", [Input(senses[first].own)], size, agents[first])
        if (memory := shared[first]) is not None:
            heard = Register(memory, "shared", inputs, size, agents[first])
        group = Group(agents, members, senses[first], own, heard, options)
        numbers += size * _size(group, inputs, options)
        if numbers > MAX_NUMBERS:
            raise ValueError(
                f"agent {agents[first]!r} would have an observation of {group.flat_width:,} "
                f"numbers (local {own.flat_width:,}, shared {heard.flat_width:,}), which takes one "
                f"step of all {len(agents):,} agents past the limit of {MAX_NUMBERS:,}. Shorten "
                "the windows or the delay, or use neighbours or pool"
            )
        group.feeds = wiring.feeds(members, shared[first])
        groups.append(group)
    return groups, kinds


def _size(group: Group, inputs: list[Input], options: Options) -> int:
    """The numbers that one agent holds. Only the flat encoding pays for one-hot flags."""
    senses = group.senses
    if options.encoding == "flat":
        return group.flat_width + (options.delay - 1) * bool(inputs) * senses.message.width
    local = senses.own.width * (options.window if options.local is None else 1)
    slot = sum(form.width * count for form, count in inputs)
    shared = slot * (options.shared_length if options.shared is None else 1)
    return senses.own.width + local + shared + (options.delay - 1) * senses.message.width


class _Wiring:
    """Senders whose messages have one form are of one kind, and share planes of the board."""

    def __init__(self, senses: list[Senses], network: Network, options: Options) -> None:
        self._network = network
        self._options = options
        self._is_pooled = options.pool != "none"
        self._is_whole = self._is_pooled and network.is_complete
        distinct = {id(sense): sense for sense in senses}
        signatures = {key: sense.message.signature for key, sense in distinct.items()}
        forms = {signatures[key]: sense.message for key, sense in distinct.items()}
        kinds = {key: list(forms).index(signature) for key, signature in signatures.items()}
        self.forms: list[Form] = list(forms.values())
        self._kind = np.array([kinds[id(sense)] for sense in senses])
        self._totals = np.bincount(self._kind)
        self._row = np.zeros(len(senses), np.int64)  # each sender's row in its kind's planes
        self._pools: dict[tuple[int, int], CommonPool] = {}
        self._seated = [0] * len(self.forms)
        ends = np.cumsum([len(form.blank) for form in self.forms]).tolist()
        self._planes = [slice(start, end) for start, end in zip([0, *ends], ends)]

    def seat(self, members: list[int]) -> int:
        """Give a group the next rows of its kind, and return that kind."""
        kind = int(self._kind[members[0]])
        self._row[members] = self._seated[kind] + np.arange(len(members))
        self._seated[kind] += len(members)
        return kind

    def _senders(self, listener: int, memory: Memory | None) -> np.ndarray:
        senders = self._network.heard_by(listener, hears_self=_hears_self(memory))
        if self._is_pooled:
            return senders[np.argsort(self._kind[senders], kind="stable")]
        return senders

    def runs(self, listener: int, memory: Memory | None) -> Runs:
        """The senders that a listener hears, as runs of one kind."""
        if memory is None and not self._options.shared_length:
            return ()
        if self._is_whole or (self._network.is_complete and len(self.forms) == 1):
            counts = self._totals.tolist()
            counts[self._kind[listener]] -= not _hears_self(memory)
            return tuple((kind, count) for kind, count in enumerate(counts) if count)
        kinds = self._kind[self._senders(listener, memory)]
        starts = np.flatnonzero(np.diff(kinds, prepend=-1))
        return tuple(zip(kinds[starts].tolist(), np.diff(starts, append=len(kinds)).tolist()))

    def inputs(self, listener: int, memory: Memory | None) -> list[Input]:
        """The records that reach a listener at each step."""
        runs = self.runs(listener, memory)
        if not self._is_pooled:
            return [Input(self.forms[kind], count) for kind, count in runs]
        mean = self._options.pool == "mean"
        return [Input(pooled_form(self.forms[kind], count, mean)) for kind, count in runs]

    def feeds(self, members: list[int], memory: Memory | None) -> list[Callable[[Planes], Planes]]:
        """What brings those records to a group."""
        runs = self.runs(members[0], memory)
        if self._is_whole or not runs:
            return [self._whole_pool(members, kind, count) for kind, count in runs]
        rows = self._row[np.stack([self._senders(member, memory) for member in members])]
        feeds: list[Callable[[Planes], Planes]] = []
        for kind, count in runs:
            senders, rows = np.ascontiguousarray(rows[:, :count]), rows[:, count:]
            if self._is_pooled:
                feeds.append(self._pool(kind, senders, count))
            else:
                feeds.append(Feed(self._planes[kind], senders))
        return feeds

    def _whole_pool(self, members: list[int], kind: int, count: int) -> Callable[[Planes], Planes]:
        total = int(self._totals[kind])
        left_out = total - count  # 1 if the listeners are of this kind and do not hear themselves
        if (kind, count) not in self._pools:
            senders = np.arange(total)[:, None] if left_out else np.zeros((1, 0), np.int64)
            self._pools[kind, count] = CommonPool(self._pool(kind, senders, count))
        return partial(self._pools[kind, count].rows, self._row[members] * left_out)

    def _pool(self, kind: int, senders: np.ndarray, count: int) -> PooledFeed:
        mean = self._options.pool == "mean"
        form, planes = self.forms[kind], self._planes[kind]
        return PooledFeed(form, planes, senders, count, mean=mean, whole=self._is_whole)


def _hears_self(memory: Memory | None) -> bool:
    return getattr(memory, "hears_self", False)


def _senses(
    observation_spaces: Mapping[Any, spaces.Space[Any]],
    action_spaces: Mapping[Any, spaces.Space[Any]],
    options: Options,
) -> list[Senses]:
    """Each agent's senses; agents with equal spaces share one object."""
    distinct: dict[Hashable, Senses] = {}
    known: dict[tuple[int, int], Senses] = {}
    senses = []
    for agent, observation_space in observation_spaces.items():
        key = id(observation_space), id(action_spaces[agent])
        if key not in known:
            sense = Senses(observation_space, action_spaces[agent], options, agent)
            known[key] = distinct.setdefault(sense.signature, sense)
        senses.append(known[key])
    return senses


def _for_each(memory: Any, agents: list[Any], name: str) -> list[Memory | None]:
    if not isinstance(memory, Mapping):
        return [memory] * len(agents)
    for agent in memory.keys() - set(agents):
        raise ValueError(f"{name} names the unknown agent {agent!r}; the agents are {agents[:20]}")
    return [memory.get(agent) for agent in agents]
