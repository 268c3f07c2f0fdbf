"""Memory for PettingZoo's Parallel API."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from fsc_wrappers.envs.adapters import still_playing, without_missing_ends
from fsc_wrappers.envs.api_checks import refuse_old_step, unpack_reset
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.wrappers.base import NOT_RUNNING, AgentsWrapper, memory_for
from fsc_wrappers.wrappers.episode import EpisodeMemory


class ParallelMemory(AgentsWrapper, BaseParallelWrapper[Any, Any, Any]):
    """Gives each agent of a `ParallelEnv` its information state as its observation.

    After `reset` every window is empty. Actions for agents that have left are dropped. An entry of
    the observations that is no agent's, such as "common", passes through.

    Args:
        env: The environment, which must have `possible_agents`.
        **options: The fields of `Options`.

    >>> import fsc_wrappers as fsc
    >>> env = ParallelMemory(fsc.make_game("mabc"), window=1)
    >>> observations, _ = env.reset(seed=0)
    >>> env.describe("0", observations["0"])
    {'observation': 1, 'local': [None], 'shared': {'1': [None]}, 'agent': '0'}
    """

    @takes_fields(Options)
    def __init__(self, env: ParallelEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> None:
        super().__init__(env)
        self.observation_spaces = self._use(memory_for(env, Options(**options)))
        self.action_spaces = self.memory.spaces.action_spaces
        self.metadata = getattr(env, "metadata", {})
        self._episode = EpisodeMemory(self.memory, self.encodings)
        self._has_signals = bool(self.memory.spaces.signals)
        self._everyone = self.memory.agents
        self._is_one_group = len(self.encodings) == 1  # so the results come in the agents' order
        self._playing: list[Any] = []  # the very list `_everyone` while they all are

    @property
    def agents(self) -> list[Any]:
        return self.env.agents

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._playing = []
        observations, infos = unpack_reset(self.env.reset(seed=seed, options=options))
        playing = self._players(observations, {}, {})
        wrapped, self._playing = self._episode.reset(observations, seed), playing
        infos = self._with_signal_masks(infos) if self._has_signals else infos
        return {key: wrapped.get(key, x) for key, x in observations.items()}, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        everyone, episode = self._everyone, self._episode
        recorded, acted, paid = actions, None, None
        if self._playing is not everyone or [*actions] != everyone:
            actions, recorded, acted = self._sort_actions(actions)
        arrays = episode.read(recorded, self.env)
        actions = self.memory.spaces.bare_actions(actions) if self._has_signals else actions
        try:
            observations, rewards, terminations, truncations, infos = self.env.step(actions)
        except ValueError as error:
            refuse_old_step(error)
            raise
        if self._needs_rewards:
            rewards, paid = self._apply_reward_option(rewards)
        is_routine = acted is None and self._is_one_group and [*observations] == everyone
        if is_routine and not (any(terminations.values()) or any(truncations.values())):
            wrapped = episode.step(arrays, observations, paid, acted)
        else:
            playing = self._players(observations, terminations, truncations)
            wrapped = episode.step(arrays, without_missing_ends(observations, playing), paid, acted)
            wrapped = {key: wrapped.get(key, x) for key, x in observations.items()}
            self._playing = playing
        infos = self._with_signal_masks(infos) if self._has_signals else infos
        return wrapped, rewards, terminations, truncations, infos

    def _players(self, observations: ByAgent, *flags: ByAgent) -> list[Any]:
        playing = still_playing(self.env.agents, observations, *flags)
        self.memory.spaces.check_agents(playing)
        return self._everyone if len(playing) == len(self._everyone) else playing

    def _sort_actions(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, np.ndarray | None]:
        """The actions to pass on, those to record, and who made the latter (None: everyone)."""
        listed = set(self.env.agents) if self._playing else set()
        playing = [agent for agent in self._playing if agent in listed]
        if not playing:
            raise RuntimeError(NOT_RUNNING)
        self.memory.spaces.check_agents(actions)
        for agent in playing:
            if agent not in actions:
                raise ValueError(f"agent {agent!r} is playing, but has no action")
        if len(playing) == len(self._everyone):
            return actions, actions, None
        recorded = {agent: actions[agent] for agent in playing}
        acted = np.array([agent in recorded for agent in self._everyone])
        return {agent: u for agent, u in actions.items() if agent in listed}, recorded, acted
