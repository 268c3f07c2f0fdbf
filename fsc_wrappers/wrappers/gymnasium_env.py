"""Memory for a single-agent Gymnasium `Env`."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import Team, TeamState
from fsc_wrappers.wrappers.common import NOT_RUNNING, SOLE_AGENT, layers


class SoleAgent:
    """What the Gymnasium wrappers share: a team of one."""

    team: Team

    def describe(self, *agent_and_observation: Any) -> dict[str, Any]:
        """Turn one observation back into readable parts. The agent may be left out."""
        return self.team.describe(SOLE_AGENT, agent_and_observation[-1])


class GymMemory(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs, SoleAgent):
    """Gives the agent of an `Env` its information state as its observation.

    After `reset` the window is empty. `GymVectorMemory` is the form for vector environments.

    >>> env = GymMemory(gymnasium.make("FrozenLake-v1", is_slippery=False), window=2)
    >>> _ = env.reset(seed=0)
    >>> env.describe(env.step(2)[0])["local"]
    [None, {'observation': 0, 'action': 2}]
    """

    def __init__(self, env: gymnasium.Env[Any, Any], **options: Any) -> None:
        RecordConstructorArgs.__init__(self, **options)
        gymnasium.Wrapper.__init__(self, env)
        self.team = Team(
            {SOLE_AGENT: env.observation_space}, {SOLE_AGENT: env.action_space}, Options(**options)
        )
        self._group = self.team.groups[0]
        self.observation_space = self._group.space
        self._autoresets = any(isinstance(x, gymnasium.wrappers.Autoreset) for x in layers(env))
        self._state = TeamState((), ())
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._is_running = False
        observation, info = self.env.reset(seed=seed, options=options)
        return self._begin(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if not self._is_running:
            if not (self._autoresets and self._state.groups):
                raise gymnasium.error.ResetNeeded(NOT_RUNNING)
            observation, reward, terminated, truncated, info = self.env.step(action)
            return self._begin(observation), reward, terminated, truncated, info
        group = self._group
        move = group.senses.action.read([action], group.agents)
        observation, reward, terminated, truncated, info = self.env.step(action)
        sight = group.senses.read([observation], group.agents)
        paid = np.array([float(reward)]) if self.team.options.remember_rewards else None
        self._state = state = self.team.update(self._state, (move,), (sight,), paid)
        self._is_running = not (terminated or truncated)
        return group.observe_each(state.groups[0])[0], reward, terminated, truncated, info

    def _begin(self, observation: Any) -> Any:
        group = self._group
        self._state = self.team.initial([group.senses.read([observation], group.agents)])
        self._is_running = True
        return group.observe_each(self._state.groups[0])[0]
