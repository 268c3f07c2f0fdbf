"""Agents whose information states have one layout, and so are stepped as one array."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.encodings import ENCODINGS, Encoding, Flat, Named
from fsc_wrappers.memory.layout import Layout
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.records import Form, repeat, spread
from fsc_wrappers.memory.registers import Block, Register, Window
from fsc_wrappers.memory.senses import MASK, Senses


class GroupState(NamedTuple):
    """Planes of shape (*copies, agents, width); an unused part has no planes."""

    sight: Planes  # y, then the action mask
    local: Planes  # l
    shared: Planes  # w
    clock: Planes
    identity: Planes


class Group:
    """The memories and the encoding of some agents of a `Team`."""

    def __init__(
        self,
        everyone: Sequence[Hashable],
        members: list[int],
        senses: Senses,
        local: Window | Register,
        shared: Window | Register,
        options: Options,
    ) -> None:
        self.agents = [everyone[index] for index in members]
        self.positions = np.array(members)
        is_unbroken = members == list(range(members[0], members[-1] + 1))
        # Picks the group out of an axis over all agents, as a view where it can.
        self.columns = slice(members[0], members[-1] + 1) if is_unbroken else self.positions
        self.senses = senses
        self.local = local
        self.shared = shared
        self.feeds: list[Callable[[Planes], Planes]] = []
        self._options = options
        self._spread_start: tuple[Any, list[Planes]] = None, []  # for the last batch axes asked for
        self._counters = {"clock": options.clock or 0}
        self._counters["agent"] = len(everyone) if options.agent_id and len(everyone) > 1 else 0
        self._observed = Form({"observation": senses.observation}, may_be_empty=False)
        parts = (self._observed, local, shared)
        self.flat_width = sum(part.flat_width for part in parts) + sum(self._counters.values())

    @cached_property
    def layout(self) -> Layout:
        """Where each part stands among `planes(state)`."""
        blocks = [Block("observation", self._observed), *self.local.blocks(), *self.shared.blocks()]
        for name, size in self._counters.items():
            if size:
                form = Form({name: Codec(spaces.Discrete(size), name)}, may_be_empty=False)
                blocks.append(Block(name, form))
        return Layout(blocks)

    @cached_property
    def encoding(self) -> Encoding:
        """The encoding that the options ask for."""
        try:
            return ENCODINGS[self._options.encoding](self.layout)
        except ValueError as error:
            raise ValueError(f"agent {self.agents[0]!r}: {error}") from None

    @cached_property
    def flat(self) -> Flat:
        """The flat encoding, which networks read whatever the options say."""
        return self.encoding if isinstance(self.encoding, Flat) else Flat(self.layout)

    @property
    def width(self) -> int:
        """The numbers held for one agent's observation."""
        return self.flat_width if self._options.encoding == "flat" else self.layout.width

    @cached_property
    def space(self) -> spaces.Space[Any]:
        """The wrapped observation space of each agent."""
        space, mask = self.encoding.space, self.senses.mask
        if mask is None:
            return space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        return spaces.Dict([*parts.items(), (MASK, mask.space)])

    @cached_property
    def _start(self) -> GroupState:
        clock = (np.zeros((len(self.agents), 1), np.int64),) if self._counters["clock"] else ()
        identity = (self.positions[:, None],) if self._counters["agent"] else ()
        return GroupState((), self.local.initial(), self.shared.initial(), clock, identity)

    def initial(self, sight: Planes) -> GroupState:
        """The state at the first observation."""
        lead = sight[0].shape[:-2]
        if self._spread_start[0] != lead:
            self._spread_start = lead, [repeat(planes, lead) for planes in self._start[1:]]
        return GroupState(sight, *self._spread_start[1])

    def restart(self, state: GroupState, rows: np.ndarray, sight: Planes) -> GroupState:
        """Begin a new episode, at `sight`, in some copies."""
        fresh = (sight, *self._start[1:4])
        renewed = (spread(new, rows, old) for new, old in zip(fresh, state))
        return GroupState._make((*renewed, state.identity))

    def remember(
        self,
        local: Planes,
        observation: Planes,
        action: Planes,
        rewards: np.ndarray | None,
        acted: np.ndarray | None,
    ) -> Planes:
        """The local state after a move. `rewards` is given if they are remembered."""
        if not self.local.is_used:
            return local
        planes = observation + action
        if rewards is not None:
            planes += (rewards[..., None].astype(np.float32),)
        return self.local.update(local, self.senses.own.record(planes, acted))

    def hear(self, shared: Planes, board: Planes) -> Planes:
        """The shared state once the records on the board have arrived."""
        if not self.feeds:
            return shared
        slot: Planes = ()
        for feed in self.feeds:
            slot += feed(board)
        return self.shared.update(shared, slot)

    def tick(self, clock: Planes) -> Planes:
        """The clock one step on."""
        return clock and ((clock[0] + 1) % self._counters["clock"],)

    def planes(self, state: GroupState) -> Planes:
        """The information state, in the order of `layout`."""
        sight, local, shared, clock, identity = state
        return sight[: self.senses.seen] + local + shared + clock + identity

    def observe(self, state: GroupState) -> Any:
        """The wrapped observations, as a nest of new arrays with the state's batch axes."""
        encoded = self.encoding.encode(self.planes(state))
        if self.senses.mask is None:
            return encoded
        return self._with_mask(encoded, self.senses.mask.write(state.sight[self.senses.seen :]))

    def observe_each(self, state: GroupState) -> Any:
        """The wrapped observation of each agent, from a state with no axis of copies."""
        each = self.encoding.each(self.encoding.encode(self.planes(state)))
        if self.senses.mask is None:
            return each
        masks = self.senses.mask.write_each(state.sight[self.senses.seen :])
        return [self._with_mask(*pair) for pair in zip(each, masks)]

    def _with_mask(self, encoded: Any, mask: Any) -> dict[str, Any]:
        parts = encoded if isinstance(self.encoding, Named) else {"observation": encoded}
        return {**parts, MASK: mask}

    def decode(self, observation: Any) -> Planes:
        """Undo `observe`, leaving out the mask."""
        if self.senses.mask is not None and not isinstance(self.encoding, Named):
            observation = observation["observation"]
        return self.encoding.decode(observation)
