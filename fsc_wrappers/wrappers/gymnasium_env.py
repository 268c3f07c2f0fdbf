"""Memory for a Gymnasium `Env`, with one agent or a team."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from fsc_wrappers.envs.adapters import still_playing, without_missing_ends
from fsc_wrappers.envs.api_checks import refuse_old_step, unpack_reset
from fsc_wrappers.envs.gymnasium_agents import GymAgents
from fsc_wrappers.envs.layers import layers
from fsc_wrappers.memory.joint import JointMemory
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.wrappers.base import NOT_RUNNING, MemoryWrapper
from fsc_wrappers.wrappers.episode import EpisodeMemory


class GymMemory(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs, MemoryWrapper):
    """Gives the agent of an `Env` its information state as its observation.

    A team keeps its tuples or dicts, in which each entry is one agent's own information state.
    After `reset` the windows are empty. `GymVectorMemory` is the form for vector environments.

    Args:
        env: The environment.
        **options: The fields of `Options`.

    >>> env = GymMemory(gymnasium.make("FrozenLake-v1", is_slippery=False), window=2)
    >>> _ = env.reset(seed=0)
    >>> env.describe(env.step(2)[0])["local"]
    [None, {'observation': 0, 'action': 2}]
    """

    @takes_fields(Options)
    def __init__(self, env: gymnasium.Env[Any, Any], **options: Unpack[OptionKeywords]) -> None:
        RecordConstructorArgs.__init__(self, **options)
        gymnasium.Wrapper.__init__(self, env)
        chosen = Options(**options)
        team = GymAgents(env.observation_space, env.action_space, env.unwrapped, chosen.multi_agent)
        memory = JointMemory(team.observation_spaces, team.action_spaces, chosen)
        self.observation_space = team.join_spaces(self._use(memory))
        if memory.spaces.signals:
            self.action_space = team.join_spaces(memory.spaces.action_spaces)
        self._team = team
        self._episode = EpisodeMemory(memory, self.encodings)
        resetters = (x for x in layers(env) if isinstance(x, gymnasium.wrappers.Autoreset))
        self._resetter = next(resetters, None)
        self._playing: list[Any] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._playing = []
        observation, info = unpack_reset(self.env.reset(seed=seed, options=options))
        return self._begin(observation, seed), info

    def _begin(self, observation: Any, seed: int | None = None) -> Any:
        wrapped = self._episode.reset(self._team.split(observation, "observation"), seed)
        self._playing = self._team.agents
        return self._team.join(wrapped)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._resetter is not None and self._resetter.autoreset:  # this step is a reset
            observation, reward, terminated, truncated, info = self.env.step(self._bare(action))
            return self._begin(observation), reward, terminated, truncated, info
        team, playing, acted, paid = self._team, self._playing, None, None
        if not playing:
            raise gymnasium.error.ResetNeeded(NOT_RUNNING)
        actions = team.split(action, "action")
        if len(playing) < len(actions):
            acted = np.array([agent in playing for agent in actions])
            actions = {agent: actions[agent] for agent in playing}
        arrays = self._episode.read(actions, self.env)
        action = self._bare(action)
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:
            refuse_old_step(error)
            raise
        if self._needs_rewards:
            rewards, paid = self._apply_reward_option(team.spread(reward, "reward"))
            reward = self._in_form_of(reward, rewards)
        observations = team.split(observation, "observation")
        if team.is_team or terminated or truncated:
            flags = (
                team.spread(terminated, "terminated flag"),
                team.spread(truncated, "truncated flag"),
            )
            playing = still_playing(playing, observations, *flags)
            observations = without_missing_ends(observations, playing)
        wrapped, self._playing = self._episode.step(arrays, observations, paid, acted), playing
        return team.join(wrapped), reward, terminated, truncated, info

    def _bare(self, action: Any) -> Any:
        if not self.memory.spaces.signals:
            return action
        return self._team.join(self.memory.spaces.bare_actions(self._team.split(action, "action")))

    def _in_form_of(self, given: Any, rewards: ByAgent) -> Any:
        """Rewards by agent, in the kind of container that the environment gave."""
        values = list(rewards.values())
        if not self._team.is_team or self.memory.options.reward == "individual":
            return given
        if isinstance(given, Mapping):
            return rewards
        if np.ndim(given) == 0 and len(set(values)) == 1:
            return values[0]
        return np.array(values) if isinstance(given, np.ndarray) else values
