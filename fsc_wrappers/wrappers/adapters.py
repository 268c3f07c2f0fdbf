"""Any environment as a `ParallelEnv`, which is the form that copies and learners step."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper

from fsc_wrappers.memory.team import ByAgent
from fsc_wrappers.wrappers.common import SOLE_AGENT
from fsc_wrappers.wrappers.posggym_env import PosggymAsParallel, is_posggym


def as_parallel(env: Any) -> ParallelEnv[Any, Any, Any]:
    """Adapt the API of `env`, adding no memory."""
    if isinstance(env, ParallelEnv):
        return env
    if isinstance(env, gymnasium.Env):
        return GymAsParallel(env)
    if is_posggym(env):
        return PosggymAsParallel(env)
    if isinstance(env, AECEnv):
        if not env.metadata.get("is_parallelizable"):
            raise TypeError(f"{env} is turn-based and has no parallel form, which is needed here")
        return aec_to_parallel(env)
    raise TypeError(
        f"expected a Gymnasium, PettingZoo or posggym environment, got {type(env).__name__}"
    )


class GymAsParallel(ParallelEnv[Any, Any, Any]):
    """A Gymnasium `Env` as a game with one agent."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self.possible_agents = [SOLE_AGENT]
        self.agents: list[Any] = []
        self.metadata = env.metadata
        self.render_mode = env.render_mode

    def observation_space(self, agent: Hashable) -> gymnasium.Space[Any]:
        return self.env.observation_space

    def action_space(self, agent: Hashable) -> gymnasium.Space[Any]:
        return self.env.action_space

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.agents = [SOLE_AGENT]
        return {SOLE_AGENT: observation}, {SOLE_AGENT: info}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observation, reward, terminated, truncated, info = self.env.step(actions[SOLE_AGENT])
        if terminated or truncated:
            self.agents = []
        a = SOLE_AGENT
        return {a: observation}, {a: reward}, {a: terminated}, {a: truncated}, {a: info}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class ParallelTimeLimit(BaseParallelWrapper[Any, Any, Any]):
    """Truncates every agent after `horizon` steps."""

    def __init__(self, env: ParallelEnv[Any, Any, Any], horizon: int) -> None:
        super().__init__(env)
        self.horizon = horizon
        self._steps = 0

    @property
    def agents(self) -> list[Any]:
        return self.env.agents if self._steps < self.horizon else []

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._steps += 1
        if self._steps >= self.horizon:
            truncations = dict.fromkeys(observations, True)
        return observations, rewards, terminations, truncations, infos
