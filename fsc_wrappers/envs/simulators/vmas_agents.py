"""The agents of a VMAS environment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsc_wrappers.envs.foreign_spaces import to_gymnasium
from fsc_wrappers.envs.simulators.base import Agents
from fsc_wrappers.spaces.agents import ByAgent


class VmasAgents(Agents):
    """VMAS gives lists in the order of its agents, or with `dict_spaces` dicts by their names."""

    def __init__(self, env: Any, multi_agent: bool | None = None) -> None:
        self.env = env
        self.agents = [agent.name for agent in env.agents]
        if len(set(self.agents)) < len(self.agents):
            raise ValueError(f"the scenario's agents need distinct names, got {self.agents[:20]}")
        self.observation_spaces, self.action_spaces = (
            {agent: to_gymnasium(space) for agent, space in self.split(joint.spaces).items()}
            for joint in (env.observation_space, env.action_space)
        )

    def split(self, values: Any) -> ByAgent:
        """Each agent's entry of a list or a dict."""
        if isinstance(values, Mapping):
            return {agent: values[agent] for agent in self.agents}
        return dict(zip(self.agents, values, strict=True))

    def like(self, values: Any, by_agent: ByAgent) -> Any:
        """Entries by agent, in the kind of container that `values` is."""
        return by_agent if isinstance(values, Mapping) else list(by_agent.values())
