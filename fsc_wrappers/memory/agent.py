"""One agent's local and shared internal state."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.channel.slots import Slots
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.memory.internal_states import internal_state
from fsc_wrappers.memory.layout import Layout, plain_block
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.recorder import Recorder
from fsc_wrappers.memory.summaries import ReadyMade, Window
from fsc_wrappers.spaces.arrays import Arrays, broadcast, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import Array


class AgentState(NamedTuple):
    """What an agent knows, as arrays of shape (*batch, width). An unused part has none."""

    observation: Arrays  # y, then any unsized parts and any action mask
    local: Arrays  # l
    shared: Arrays  # w
    clock: Arrays
    identity: Arrays


class AgentMemory:
    """The rule for one agent's information state. It sends a message, and receives an inbox.

    It keeps no state of its own and needs no other agent. Arrays may have any batch axes, such as
    copies and alike agents, and be NumPy's, torch's or JAX's. `JointMemory` builds these.

    Args:
        recorder: Makes the records of a step, for the agent's spaces.
        inbox: The parts of the inbox that it receives.
        options: The clock and the identity.
        local: The memories of its own steps, which run side by side.
        shared: Those of its inbox.
        team_size: The number of identities.
        owner: The agent that errors name.

    >>> import fsc_wrappers as fsc
    >>> memory = fsc.make("mabc", window=1).memory.groups[0]
    >>> state = memory.initial((np.array([1]),), np.array([0]))  # agent 0 observes 1
    >>> state = memory.update(state, (np.array([0]),), (np.array([1]),), inbox=(np.array([0]),))
    >>> np.concatenate(memory.information_state(state))  # y, own y and u, the other's y, identity
    array([1, 1, 0, 0, 0])
    """

    def __init__(
        self,
        recorder: Recorder,
        inbox: list[Slots],
        options: Options,
        local: Sequence[Memory | Window],
        shared: Sequence[Memory | Window],
        team_size: int,
        owner: Hashable,
    ) -> None:
        self.recorder = recorder
        self.spaces = recorder.spaces
        self.inbox = inbox
        self.local = internal_state(local, "local", [Slots(recorder.own)], owner)
        self.shared = internal_state(shared, "shared", inbox, owner)
        self._period = options.clock or 0
        self._has_identity = options.agent_id and team_size > 1
        blocks = [plain_block("observation", self.spaces.observation)]
        blocks += self.local.blocks + self.shared.blocks
        for name, size in (("clock", self._period), ("agent", team_size * self._has_identity)):
            blocks += [plain_block(name, Codec(spaces.Discrete(size), name))] if size else []
        self.layout = Layout(blocks)
        self._seen = len(self.spaces.observation.blank)
        self._first_tick = (np.zeros(1, np.int64),) if self._period else ()
        self._memories = identity_of(local), identity_of(shared)

    @property
    def signature(self) -> Hashable:
        """Equal for agents whose information states and actions mean the same."""
        return self.spaces.signature, self.layout.signature, self._memories

    def initial(self, observation: Arrays, identity: np.ndarray) -> AgentState:
        """The state at the first observation.

        Args:
            observation: Arrays of shape (*batch, width).
            identity: The agent's position in `possible_agents`, of a shape that broadcasts to
                (*batch, 1).
        """
        example = observation[0]
        parts = self.local.initial, self.shared.initial, self._first_tick
        identities = (identity,) if self._has_identity else ()
        batch = tuple(example.shape[:-1])
        return AgentState(
            observation, *[broadcast(x, batch, example) for x in (*parts, identities)]
        )

    def send(self, state: AgentState, action: Arrays, acted: Array | None = None) -> Arrays:
        """The message for playing `action` in `state`; empty wherever `acted` is False."""
        return self.recorder.send(state.observation, action, acted)

    def update(
        self,
        state: AgentState,
        action: Arrays,
        observation: Arrays,
        inbox: Arrays = (),
        reward: Array | None = None,
        acted: Array | None = None,
    ) -> AgentState:
        """The state after one step.

        Args:
            state: The state in which the agent acted.
            action: Its action, as arrays of shape (*batch, width).
            observation: The observation that followed, likewise.
            inbox: The messages that arrive now, likewise.
            reward: Shape (*batch,). It is needed only if rewards are remembered.
            acted: Shape (*batch,). Where it is False the step is an empty slot. None is all True.
        """
        last, local, shared, clock, identity = state
        if local:
            local = self.local.update(local, self.recorder.step(last, action, reward, acted))
        if inbox or clock:
            shared, clock = self.receive(shared, clock, inbox)
        return AgentState(observation, local, shared, clock, identity)

    def receive(self, shared: Arrays, clock: Arrays, inbox: Arrays) -> tuple[Arrays, Arrays]:
        """The shared state and the clock one step on, once `inbox` has arrived."""
        shared = self.shared.update(shared, inbox) if inbox else shared
        return shared, clock and ((clock[0] + 1) % self._period,)

    def information_state(self, state: AgentState) -> Arrays:
        """What a policy acts on: the arrays of `layout`, each of shape (*batch, width)."""
        observation, local, shared, clock, identity = state
        return observation[: self._seen] + local + shared + clock + identity


def restart(ended: Array, initial: AgentState, state: AgentState) -> AgentState:
    """`initial` wherever `ended`, which broadcasts over the batch axes, and `state` elsewhere."""
    parts = [select(ended, new, old) if old else () for new, old in zip(initial[:-1], state)]
    return AgentState._make([*parts, state.identity])


def identity_of(memories: Sequence[Memory | Window]) -> Hashable:
    """Equal for two lists of memories that are sure to act alike."""
    return tuple(x if isinstance(x, ReadyMade) else id(x) for x in memories)
