"""The memory state of one copy of an environment, fed and read through dicts by agent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.arrays import Arrays


class EpisodeMemory:
    """Keeps the state of a `JointMemory`. A call that raises leaves that state as it was.

    The wrapped observations include a stand-in for each agent that was given no observation.
    """

    def __init__(self, memory: JointMemory, encodings: list[Encoding]) -> None:
        self._memory = memory
        groups = memory.spaces.groups
        self._read_observations = [group.observations.one for group in groups]
        self._read_actions = [group.actions.one for group in groups]
        self._outputs = [(at, x.agents, encodings[at]) for at, x in enumerate(groups)]
        self._state = JointState([], ())
        self._links: np.ndarray | None = None

    def reset(self, observations: Mapping[Any, Any], seed: int | None = None) -> ByAgent:
        """Forget everything, and return the first wrapped observations."""
        arrays = [read(observations) for read in self._read_observations]
        self._state = self._memory.initial(arrays, [seed], self._state)
        return self._encode()

    def read(self, actions: Mapping[Any, Any], env: Any) -> list[Arrays]:
        """Check and copy the actions, and see who hears whom, before `env` steps."""
        if self._memory.read_links is not None:
            self._links = np.array(self._memory.read_links(env))
        return [read(actions) for read in self._read_actions]

    def step(
        self,
        actions: list[Arrays],
        observations: Mapping[Any, Any],
        rewards: np.ndarray | None,
        acted: np.ndarray | None,
    ) -> ByAgent:
        """Record what `read` gave, as `JointMemory.update` does, and return the observations."""
        arrays = [read(observations) for read in self._read_observations]
        self._state = self._memory.update(self._state, actions, arrays, rewards, acted, self._links)
        return self._encode()

    def _encode(self) -> ByAgent:
        wrapped: ByAgent = {}
        for number, agents, encoding in self._outputs:
            encoded = encoding.encode(self._state.groups[number])
            wrapped.update(zip(agents, encoding.split(encoded)))
        return wrapped
