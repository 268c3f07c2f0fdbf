"""Any environment as a `ParallelEnv`, which is the form in which copies are stepped."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from fsc_wrappers.envs.api_checks import unpack_reset
from fsc_wrappers.envs.gymnasium_agents import SOLE_AGENT, GymAgents
from fsc_wrappers.envs.posggym_adapter import PosggymAsParallel, any_action, is_posggym
from fsc_wrappers.spaces.agents import ByAgent

_PARALLEL_METHODS = ("possible_agents", "reset", "step", "observation_space", "action_space")


def as_parallel(env: Any, multi_agent: bool | None = None) -> ParallelEnv[Any, Any, Any]:
    """Adapt the API of `env`. `multi_agent` is the option of that name."""
    if isinstance(env, ParallelEnv):
        return env
    if isinstance(env, gymnasium.Env):
        return GymAsParallel(env, multi_agent)
    if is_posggym(env):
        return PosggymAsParallel(env)
    if isinstance(env, AECEnv):
        if not env.metadata.get("is_parallelizable"):
            raise TypeError(f"{env} is turn-based and has no parallel form, which is needed here")
        return aec_to_parallel(env)
    if all(hasattr(env, name) for name in _PARALLEL_METHODS) and not hasattr(env, "agent_iter"):
        return LooseParallel(env)
    raise TypeError(
        "expected an environment of Gymnasium, PettingZoo, posggym, JaxMARL, Jumanji or VMAS, or "
        f"one with PettingZoo's parallel methods, got {type(env).__name__}"
    )


def still_playing(
    listed: list[Any],
    observations: Mapping[Any, Any],
    terminations: Mapping[Any, Any],
    truncations: Mapping[Any, Any],
) -> list[Any]:
    """Those of the `listed` agents that have an observation, and must now act on it."""
    return [
        x for x in listed if x in observations and not (terminations.get(x) or truncations.get(x))
    ]


def without_missing_ends(observations: ByAgent, playing: list[Any]) -> ByAgent:
    """The observations, less those that are None for an agent that has stopped playing."""
    return {agent: x for agent, x in observations.items() if x is not None or agent in playing}


class LooseParallel(BaseParallelWrapper[Any, Any, Any]):
    """Makes a `ParallelEnv` of an object that has its methods without its base class."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.metadata = getattr(env, "metadata", {})
        self.render_mode = getattr(env, "render_mode", None)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def state(self) -> Any:
        if not hasattr(self.env, "state"):
            raise NotImplementedError(f"{type(self.env).__name__} has no global state")
        return self.env.state()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class GymAsParallel(ParallelEnv[Any, Any, Any]):
    """A Gymnasium `Env` as a game of one agent, or of its team.

    An agent whose own flag is set leaves, and a fixed action is played for it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], multi_agent: bool | None = None) -> None:
        self.env = env
        self.team = GymAgents(env.observation_space, env.action_space, env.unwrapped, multi_agent)
        self.possible_agents = self.team.agents
        self.agents: list[Any] = []
        self.metadata = env.metadata
        self.render_mode = env.render_mode

    def observation_space(self, agent: Hashable) -> gymnasium.Space[Any]:
        return self.team.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gymnasium.Space[Any]:
        return self.team.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observation, info = unpack_reset(self.env.reset(seed=seed, options=options))
        self.agents = self.possible_agents[:]
        return self.team.split(observation, "observation"), self.team.infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if self.team.is_team:
            return self._step_team(actions)
        observation, reward, terminated, truncated, info = self.env.step(actions[SOLE_AGENT])
        if terminated or truncated:
            self.agents = []
        a = SOLE_AGENT
        return {a: observation}, {a: reward}, {a: terminated}, {a: truncated}, {a: info}

    def _step_team(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        team = self.team
        left = [agent for agent in team.agents if agent not in self.agents]
        actions = {**actions, **{agent: any_action(team.action_spaces[agent]) for agent in left}}
        observation, reward, terminated, truncated, info = self.env.step(team.join(actions))
        observations, rewards = (
            team.split(observation, "observation"),
            team.spread(reward, "reward"),
        )
        flags = team.spread(terminated, "terminated flag"), team.spread(truncated, "truncated flag")
        self.agents = still_playing(self.agents, observations, *flags)
        return observations, rewards, *flags, team.infos(info)

    def state(self) -> Any:
        raise NotImplementedError("a Gymnasium environment has no global state")

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class ParallelTimeLimit(BaseParallelWrapper[Any, Any, Any]):
    """Truncates every agent after `max_cycles` steps."""

    def __init__(self, env: ParallelEnv[Any, Any, Any], max_cycles: int) -> None:
        super().__init__(env)
        self.max_cycles = max_cycles
        self._steps = 0

    @property
    def agents(self) -> list[Any]:
        return self.env.agents if self._steps < self.max_cycles else []

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._steps += 1
        if self._steps >= self.max_cycles:
            truncations = dict.fromkeys(terminations, True)
        return observations, rewards, terminations, truncations, infos


class TurnLimit(BaseWrapper[Any, Any, Any]):
    """Truncates every agent of a turn-based game after `max_episode_steps` moves in all."""

    def __init__(self, env: AECEnv[Any, Any, Any], max_episode_steps: int) -> None:
        super().__init__(env)
        self.max_episode_steps = max_episode_steps
        self._moves = 0

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._moves = 0
        self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> None:
        self.env.step(action)
        self._moves += action is not None
        if self._moves >= self.max_episode_steps:
            self.env.truncations.update(dict.fromkeys(self.env.agents, True))
