"""The agents of a Gymnasium environment: one, or a team with an entry each in Tuples or Dicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.codec import children
from fsc_wrappers.spaces.masks import MASK

SOLE_AGENT = "agent"


class GymAgents:
    """Converts between a Gymnasium environment's values and dicts by agent.

    A team's agents are named by the keys of its Dicts, or "0", "1", ... for Tuples.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        unwrapped: Any,
        multi_agent: bool | None,
    ) -> None:
        observations, actions = children(observation_space), children(action_space)
        fits = bool(observations) and observations.keys() == actions.keys()
        declared = [getattr(unwrapped, name, None) for name in ("n_agents", "num_agents")]
        if multi_agent and not fits:
            raise ValueError(
                "multi_agent=True needs observations and actions that are Tuples of one length, "
                f"or Dicts with the same keys, but they are {observation_space} and {action_space}"
            )
        if multi_agent is None and fits and len(actions) not in declared:
            raise ValueError(
                f"the observations and actions both have the {len(actions)} entries "
                f"{list(actions)}, and the environment does not say whether they are agents. Pass "
                "multi_agent=True to give each its own memory, or multi_agent=False for one agent"
            )
        self.is_team = fits and multi_agent is not False
        self._is_tuple = isinstance(observation_space, spaces.Tuple)
        self._keys = {str(key) if self._is_tuple else key: key for key in observations}
        self.agents: list[Any] = list(self._keys) if self.is_team else [SOLE_AGENT]
        self.observation_spaces = self.split(observation_space, "observation space")
        self.action_spaces = self.split(action_space, "action space")

    def split(self, value: Any, what: str) -> ByAgent:
        """Each agent's entry of an observation, an action or a space, which `what` names."""
        if not self.is_team:
            return {SOLE_AGENT: value}
        if value is None:  # some environments give no last observation
            return dict.fromkeys(self.agents)
        try:
            if not self._is_tuple or len(value) == len(self.agents):
                return {agent: value[key] for agent, key in self._keys.items()}
        except (LookupError, TypeError):
            pass
        raise ValueError(f"the {what} needs an entry for each of the agents {self.agents[:20]}")

    def spread(self, value: Any, what: str) -> ByAgent:
        """A reward or a flag for each agent, given either one for each or one for all."""
        if not self.is_team:
            return {SOLE_AGENT: value}
        if (
            not isinstance(value, Mapping)
            and len(numbers := np.ravel(np.asarray(value, object))) == 1
        ):
            return dict.fromkeys(self.agents, numbers[0])
        if isinstance(value, Mapping) or self._is_tuple:
            return self.split(value, what)
        return self.split(dict(zip(self.agents, value, strict=True)), what)

    def infos(self, info: Any) -> ByAgent:
        """The info for each agent. It is common to all, but each gets only its own mask."""
        if not self.is_team or MASK not in info:
            return dict.fromkeys(self.agents, info)
        return {x: {**info, MASK: mask} for x, mask in self.split(info[MASK], MASK).items()}

    def join(self, by_agent: ByAgent) -> Any:
        """Undo `split` for values."""
        if not self.is_team:
            return by_agent[SOLE_AGENT]
        entries = {agent: by_agent[agent] for agent in self.agents}
        return tuple(entries.values()) if self._is_tuple else entries

    def join_spaces(self, by_agent: ByAgent) -> Any:
        """Undo `split` for spaces."""
        joined = self.join(by_agent)
        if not self.is_team:
            return joined
        return spaces.Tuple(joined) if self._is_tuple else spaces.Dict(list(joined.items()))
