"""The memory state of one turn-based game: own moves count at once, messages by the round."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.arrays import Arrays


class Turn(NamedTuple):
    """A checked move, with the mover's state before it and the message that it sends."""

    state: AgentState
    action: Arrays
    message: Arrays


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
        self._sent: dict[int, Arrays] = {}  # in this round

    def reset(self) -> None:
        """Forget everything."""
        absent = [group.observations.one({}) for group in self._memory.spaces.groups]
        self._state, self._last_turns, self._sent = self._memory.initial(absent), {}, {}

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

    def prepare(self, agent: int, observation: Arrays, action: Any, earned: float) -> Turn:
        """Check and copy an action, and do whatever else might fail, before it is played."""
        memory = self._memory.groups[self._places[agent][0]]
        state = self.agent_state(agent, observation, earned)
        arrays = memory.spaces.action.read([action], [self._memory.agents[agent]])
        message = () if self._memory.channel.is_silent else memory.send(state, arrays)
        return Turn(state, arrays, message)

    def record(self, agent: int, turn: Turn) -> None:
        """Keep what `prepare` gave."""
        self._last_turns[agent], self._sent[agent] = turn, turn.message

    def end_round(self) -> None:
        """Pass the round's messages on, and advance the clock."""
        memory, (states, queue) = self._memory, self._state
        inboxes: list[Arrays] = [()] * len(states)
        if not memory.channel.is_silent:
            messages = []
            for own, agents in zip(memory.groups, memory.spaces.partition):
                silence = tuple([x[None] for x in own.recorder.message.blank])
                sent = [self._sent.get(agent, silence) for agent in agents]
                messages.append(tuple(map(np.concatenate, zip(*sent))))
            inboxes, queue = memory.channel.deliver(queue, messages)
        states = [
            AgentState(*state[:2], *own.receive(state.shared, state.clock, inbox), state.identity)
            for own, state, inbox in zip(memory.groups, states, inboxes)
        ]
        self._state, self._sent = JointState(states, queue), {}
