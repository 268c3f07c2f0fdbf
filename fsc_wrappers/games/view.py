"""One copy of a batched game as a PettingZoo `ParallelEnv`."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.memory.codec import Codec

ByAgent = dict[Any, Any]


class GameEnv(ParallelEnv[str, Any, Any]):
    """Plays `game`, which stays reachable as an attribute. The horizon is a truncation."""

    def __init__(self, game: BatchedGame, render_mode: str | None = None) -> None:
        if render_mode not in (None, "ansi"):
            raise ValueError(f"render_mode must be None or 'ansi', got {render_mode!r}")
        self.game = game
        self.render_mode = render_mode
        self.metadata = {"name": game.name, "render_modes": ["ansi"], "is_parallelizable": True}
        self.possible_agents = list(game.possible_agents)
        self.agents: list[Any] = []
        self.observation_spaces = game.observation_spaces
        # Each agent samples its actions from its own random stream.
        self.action_spaces = {agent: copy.deepcopy(x) for agent, x in game.action_spaces.items()}
        self._counts = [int(getattr(space, "n", 0)) for space in self.action_spaces.values()]
        self._is_tuple = isinstance(game.observation_spaces["0"], spaces.Tuple)
        self._rng = np.random.default_rng()
        self._state = np.zeros(1)
        self._steps = 0

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.observation_spaces[str(agent)]

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.action_spaces[str(agent)]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state, observations = self.game.start(1, self._rng)
        self._steps = 0
        self.agents = self.possible_agents[:]
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset() first")
        moves = [self._check(actions, agent, count) for agent, count in zip(agents, self._counts)]
        self._state, observations, rewards, ended = self.game.step(
            self._state, np.array([moves], np.int64), self._rng
        )
        self._steps += 1
        terminated, truncated = bool(ended[0]), self._steps == self.game.horizon
        if terminated or truncated:
            self.agents = []
        return (
            self._by_agent(observations),
            dict(zip(agents, rewards[0].tolist())),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: {} for agent in agents},
        )

    def _check(self, actions: ByAgent, agent: str, count: int) -> Any:
        if agent not in actions:
            raise ValueError(f"agent {agent!r} is playing, but has no action")
        action = actions[agent]
        if isinstance(action, int | np.integer) and 0 <= action < count:
            return action
        return Codec(self.action_spaces[agent], "action").read([action], [agent])[0].item()

    def _by_agent(self, observations: np.ndarray) -> ByAgent:
        if self._is_tuple:
            return dict(zip(self.possible_agents, map(tuple, observations[0].tolist())))
        return dict(zip(self.possible_agents, observations[0, :, 0]))

    def state(self) -> np.ndarray:
        return np.array(self._state[0], ndmin=1)

    def render(self) -> str | None:
        return self.game.draw(self._state[0]) if self.render_mode else None
