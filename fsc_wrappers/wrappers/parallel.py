"""Memory for PettingZoo's Parallel API."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.splicer import episode_for
from fsc_wrappers.memory.team import ByAgent
from fsc_wrappers.wrappers.common import NOT_RUNNING, still_playing, team_for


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
        self._episode = episode_for(team)
        self._everyone = team.agents
        self._is_one_group = len(team.groups) == 1  # so the results come in the agents' order
        self._playing: list[Any] = []  # the very list `_everyone` while they all are

    @property
    def agents(self) -> list[Any]:
        return self.env.agents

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
        self.team.check_agents(observations)
        wrapped = self._episode.begin(observations)
        self._note_players(observations, {}, {})
        return {agent: wrapped[agent] for agent in observations}, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        everyone, episode = self._everyone, self._episode
        recorded, acted, paid = actions, None, None
        if self._playing is not everyone or [*actions] != everyone:
            actions, recorded, acted = self._sort_actions(actions)
        moves = episode.read(recorded)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        is_routine = acted is None and [*observations] == everyone
        if not is_routine:
            self.team.check_agents(observations)
        if self._needs_rewards:
            rewards, paid = self._pay(rewards)
        wrapped = episode.advance(moves, observations, paid, acted)
        if not is_routine or any(terminations.values()) or any(truncations.values()):
            self._note_players(observations, terminations, truncations)
        if not (is_routine and self._is_one_group):
            wrapped = {agent: wrapped[agent] for agent in observations}
        return wrapped, rewards, terminations, truncations, infos

    def _note_players(self, observations: ByAgent, *flags: ByAgent) -> None:
        playing = still_playing(self.env, observations, *flags)
        self._playing = self._everyone if len(playing) == len(self._everyone) else playing

    def _sort_actions(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, np.ndarray | None]:
        """The actions to pass on, those to record, and who made the latter (None: everyone)."""
        listed = set(self.env.agents) if self._playing else set()
        playing = [agent for agent in self._playing if agent in listed]
        if not playing:
            raise RuntimeError(NOT_RUNNING)
        self.team.check_agents(actions)
        for agent in playing:
            if agent not in actions:
                raise ValueError(f"agent {agent!r} is playing, but has no action")
        if len(playing) == len(self._everyone):
            return actions, actions, None
        recorded = {agent: actions[agent] for agent in playing}
        acted = np.array([agent in recorded for agent in self._everyone])
        return {agent: u for agent, u in actions.items() if agent in listed}, recorded, acted

    def _pay(self, rewards: ByAgent) -> tuple[ByAgent, np.ndarray]:
        agents = self.team.agents
        own = np.array([rewards.get(agent, 0.0) for agent in agents], np.float64)
        if self.team.options.reward == "individual":
            return rewards, own
        paid = self.team.pay(own, np.array([agent in rewards for agent in agents]))
        return {agent: x for agent, x in zip(agents, paid.tolist()) if agent in rewards}, paid
