"""Memory for PettingZoo's Parallel API."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import TeamState
from fsc_wrappers.wrappers.common import NOT_RUNNING, gather, still_playing, team_for

ByAgent = dict[Any, Any]


class ParallelMemory(BaseParallelWrapper[Any, Any, Any]):
    """Gives each agent of a `ParallelEnv` its information state as its observation.

    After `reset` every window is empty. Actions for agents that have left are dropped.

    >>> import fsc_wrappers as fsc
    >>> env = ParallelMemory(fsc.make_game("mabc"), window=1)
    >>> observations, _ = env.reset(seed=0)
    >>> env.describe("0", observations["0"])
    {'observation': 1, 'local': [None], 'shared': {'1': [None]}, 'agent': '0'}
    """

    def __init__(self, env: ParallelEnv[Any, Any, Any], **options: Any) -> None:
        super().__init__(env)
        self.team = team = team_for(env, Options(**options))
        self.observation_spaces = team.spaces
        self.action_spaces = team.action_spaces
        self.metadata = getattr(env, "metadata", {})
        self._needs_rewards = team.options.remember_rewards or team.options.reward != "individual"
        self._state = TeamState((), ())
        self._playing: list[Any] = []

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.team.group(agent).space

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one of an agent's observations back into readable parts."""
        return self.team.describe(agent, observation)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._playing = []
        observations, infos = self.env.reset(seed=seed, options=options)
        self._state = self.team.initial(self._read(observations))
        self._playing = still_playing(self.env, observations, {}, {})
        return self._observe(observations), infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        team, env = self.team, self.env
        acted = None
        recorded = actions
        if len(self._playing) != len(team.agents) or actions.keys() != team.group_of.keys():
            actions, recorded, acted = self._sort_actions(actions)
        moves = [
            gather(group.senses.action.read, group.senses.action.blank, group.agents, (recorded,))
            for group in team.groups
        ]
        observations, rewards, terminations, truncations, infos = env.step(actions)
        sights = self._read(observations)
        paid = None
        if self._needs_rewards:
            rewards, paid = self._pay(rewards)
        self._state = team.update(self._state, moves, sights, paid, acted)
        if (
            acted is not None
            or len(observations) != len(team.agents)
            or len(env.agents) != len(team.agents)
            or any(terminations.values())
            or any(truncations.values())
        ):
            self._playing = still_playing(env, observations, terminations, truncations)
        return self._observe(observations), rewards, terminations, truncations, infos

    def _sort_actions(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, np.ndarray]:
        """The actions to pass on, those to record, and who made the latter."""
        if not self._playing:
            raise RuntimeError(NOT_RUNNING)
        for agent in actions:
            self.team.group(agent)
        for agent in self._playing:
            if agent not in actions:
                raise ValueError(f"agent {agent!r} is playing, but has no action")
        listed = set(self.env.agents)
        recorded = {agent: actions[agent] for agent in self._playing}
        acted = np.array([agent in recorded for agent in self.team.agents])
        return {agent: u for agent, u in actions.items() if agent in listed}, recorded, acted

    def _read(self, observations: Mapping[Any, Any]) -> list[Planes]:
        if not observations.keys() <= self.team.group_of.keys():
            for agent in observations:
                self.team.group(agent)
        return [
            gather(group.senses.read, group.senses.blank_sight, group.agents, (observations,))
            for group in self.team.groups
        ]

    def _pay(self, rewards: ByAgent) -> tuple[ByAgent, np.ndarray]:
        agents = self.team.agents
        own = np.array([rewards.get(agent, 0.0) for agent in agents], np.float64)
        if self.team.options.reward == "individual":
            return rewards, own
        paid = self.team.pay(own, np.array([agent in rewards for agent in agents]))
        return {agent: x for agent, x in zip(agents, paid.tolist()) if agent in rewards}, paid

    def _observe(self, observations: Mapping[Any, Any]) -> ByAgent:
        wrapped: ByAgent = {}
        for group, state in zip(self.team.groups, self._state.groups):
            wrapped.update(zip(group.agents, group.observe_each(state)))
        if len(self.team.groups) == 1 and len(wrapped) == len(observations):
            return wrapped
        return {agent: wrapped[agent] for agent in observations}
