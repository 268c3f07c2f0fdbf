"""Memory for a single-agent Gymnasium `Env`."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.splicer import episode_for
from fsc_wrappers.memory.team import Team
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
        self.observation_space = self.team.spaces[SOLE_AGENT]
        self._episode = episode_for(self.team)
        self._needs_rewards = self.team.options.remember_rewards
        resetters = (x for x in layers(env) if isinstance(x, gymnasium.wrappers.Autoreset))
        self._resetter = next(resetters, None)
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._is_running = False
        observation, info = self.env.reset(seed=seed, options=options)
        return self._begin(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._resetter is not None and self._resetter.autoreset:  # this step is a reset
            observation, reward, terminated, truncated, info = self.env.step(action)
            return self._begin(observation), reward, terminated, truncated, info
        if not self._is_running:
            raise gymnasium.error.ResetNeeded(NOT_RUNNING)
        episode = self._episode
        move = episode.read({SOLE_AGENT: action})
        observation, reward, terminated, truncated, info = self.env.step(action)
        paid = np.array([float(reward)]) if self._needs_rewards else None
        wrapped = episode.advance(move, {SOLE_AGENT: observation}, paid, None)[SOLE_AGENT]
        if terminated or truncated:
            self._is_running = False
        return wrapped, reward, terminated, truncated, info

    def _begin(self, observation: Any) -> Any:
        wrapped = self._episode.begin({SOLE_AGENT: observation})[SOLE_AGENT]
        self._is_running = True
        return wrapped
