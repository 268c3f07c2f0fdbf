"""The memory state of one turn-based game: own moves count at once, messages by the round."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.channel.links import are_flags
from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.arrays import Arrays


class Turn(NamedTuple):
    """A checked move, with the mover's state before it and the message that it sends."""

    state: AgentState
    action: Arrays
    message: Arrays
    ranks: np.ndarray | None  # the mover's place in each listener's list; infinite if in none


class RoundMemory:
    """Agents go by their positions, and each moves at most once in a round.

    A move enters its agent's window only when that agent is next looked at, since its reward,
    `earned`, is all that is paid until then. One agent's arrays have the shape (1, width).
    """

    def __init__(self, memory: JointMemory) -> None:
        self._memory = memory
        self._places = {
            position: (number, slice(row, row + 1))
            for number, positions in enumerate(memory.spaces.partition)
            for row, position in enumerate(positions)
        }
        self._state = JointState([], ())  # its observations and local states stay the first ones
        self._last_turns: dict[int, Turn] = {}
        self._sent: dict[int, Turn] = {}  # in this round
        self.audible = np.ones(len(memory.agents), bool)  # the others' messages are not sent

    def reset(self, seed: int | None = None) -> None:
        """Forget everything."""
        absent = [group.observations.one({}) for group in self._memory.spaces.groups]
        self._state = self._memory.initial(absent, [seed], self._state)
        self._last_turns, self._sent = {}, {}

    def read_observation(self, agent: int, observation: Any) -> Arrays:
        """Check and copy an observation."""
        spaces = self._memory.spaces
        return spaces.of_agent[agent].read([observation], [spaces.agents[agent]])

    def agent_state(self, agent: int, observation: Arrays, earned: float) -> AgentState:
        """What the agent knows now."""
        number, row = self._places[agent]
        _, first, *rest = self._state.groups[number]
        if (turn := self._last_turns.get(agent)) is None:
            local = tuple([x[row] for x in first])
        else:
            memory, reward = self._memory.groups[number], np.array([earned])
            local = memory.update(turn.state, turn.action, observation, reward=reward).local
        return AgentState(observation, local, *[tuple([x[row] for x in part]) for part in rest])

    def prepare(
        self, agent: int, observation: Arrays, action: Any, earned: float, env: Any
    ) -> Turn:
        """Check and copy an action, and do whatever else might fail, before `env` plays it."""
        memory = self._memory.groups[self._places[agent][0]]
        state = self.agent_state(agent, observation, earned)
        arrays = memory.spaces.action.read([action], [self._memory.agents[agent]])
        message = () if self._memory.channel.is_silent else memory.send(state, arrays)
        return Turn(state, arrays, message, self._ranks(agent, env))

    def _ranks(self, sender: int, env: Any) -> np.ndarray | None:
        memory = self._memory
        if memory.read_links is None:
            return None
        links = memory.read_links(env)
        is_sender = memory.topology.allowed(links, are_flags(links)) == sender
        return np.where(is_sender.any(axis=1), is_sender.argmax(axis=1), np.inf)

    def _links(self) -> np.ndarray | None:
        """Those of this round, in which each sender was heard as it moved."""
        if self._memory.read_links is None:
            return None
        ranks = np.full((len(self._places),) * 2, np.inf)
        for sender, turn in self._sent.items():
            ranks[:, sender] = turn.ranks
        if not self._memory.channel.takes_lists:
            return np.isfinite(ranks)
        return np.where(np.isfinite(np.sort(ranks)), ranks.argsort(kind="stable"), -1)

    def record(self, agent: int, turn: Turn) -> None:
        """Keep what `prepare` gave."""
        self._last_turns[agent] = turn
        if self.audible[agent]:
            self._sent[agent] = turn

    def end_round(self) -> None:
        """Pass the round's messages on, and advance the clock."""
        memory, (states, queue, key) = self._memory, self._state
        inboxes: list[Arrays] = [()] * len(states)
        if not memory.channel.is_silent:
            messages = []
            for own, agents in zip(memory.groups, memory.spaces.partition):
                silence = tuple([x[None] for x in own.recorder.message.blank])
                sent = [self._sent[x].message if x in self._sent else silence for x in agents]
                messages.append(tuple(map(np.concatenate, zip(*sent))))
            inboxes, queue, key = memory.deliver(self._state, messages, self._links())
        states = [
            AgentState(*state[:2], *own.receive(state.shared, state.clock, inbox), state.identity)
            for own, state, inbox in zip(memory.groups, states, inboxes)
        ]
        self._state, self._sent = JointState(states, queue, key), {}
