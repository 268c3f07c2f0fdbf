"""A posggym environment as a PettingZoo `ParallelEnv`, and the loader behind `posggym:ID`."""

from __future__ import annotations

import copy
import sys
from collections.abc import Hashable
from typing import Any

from gymnasium import spaces
from gymnasium.vector.utils import space_utils
from pettingzoo import ParallelEnv

from fsc_wrappers.extras import require
from fsc_wrappers.spaces.agents import ByAgent


def is_posggym(env: Any) -> bool:
    """Whether `env` is a posggym environment, without importing posggym."""
    return "posggym" in sys.modules and isinstance(env, sys.modules["posggym"].Env)


def load_posggym() -> Any:
    """Import posggym, whose 0.6.0 asks Gymnasium 1.x for a module by its former name."""
    sys.modules.setdefault("gymnasium.vector.utils.spaces", space_utils)
    return require("posggym", extra="posggym")


class PosggymAsParallel(ParallelEnv[Any, Any, Any]):
    """Adapts the API alone; it adds no memory.

    posggym keeps reporting, and asking actions of, an agent that is done. Here that agent leaves,
    as PettingZoo expects, and a fixed action is played for it. It is still paid any later reward.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.possible_agents = list(env.possible_agents)
        self.agents: list[Any] = []
        self.observation_spaces = dict(env.observation_spaces)
        self.action_spaces = dict(env.action_spaces)
        self.metadata = {"name": type(env.unwrapped).__name__, **env.metadata}
        self.render_mode = env.render_mode
        self._idle = {agent: any_action(space) for agent, space in self.action_spaces.items()}
        self._left: set[Any] = set()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self.agents, self._left = list(observations), set()
        return observations, {agent: infos.get(agent, {}) for agent in observations}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        left = self._left
        if left:
            actions = {a: self._idle[a] if a in left else actions[a] for a in self.env.agents}
        observations, rewards, terminations, truncations, all_done, infos = self.env.step(actions)
        results = observations, rewards, terminations, truncations, infos
        is_routine = not (
            all_done or left or any(terminations.values()) or any(truncations.values())
        )
        if is_routine and len(observations) == len(self.agents):
            return results
        late = {agent: reward for agent, reward in rewards.items() if agent in left and reward}
        observations, rewards, terminations, truncations, infos = (
            {agent: x for agent, x in by_agent.items() if agent not in left} for by_agent in results
        )
        for agent in observations:
            if all_done and not truncations[agent]:
                terminations[agent] = True
            if terminations[agent] or truncations[agent]:
                left.add(agent)
        self.agents = [agent for agent in observations if agent not in left]
        return observations, rewards | late, terminations, truncations, infos

    def state(self) -> Any:
        return self.env.state

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def any_action(space: spaces.Space[Any]) -> Any:
    """An action of `space`, the same one each time."""
    space = copy.deepcopy(space)  # sampling would move the user's random stream
    space.seed(0)
    return space.sample()
