"""One copy of a batched game as a PettingZoo `ParallelEnv`."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.spaces.agents import ByAgent, JointSpaces


def check_render_mode(render_mode: str | None) -> None:
    """Games draw themselves as text alone."""
    if render_mode not in (None, "ansi"):
        raise ValueError(f"render_mode must be None or 'ansi', got {render_mode!r}")


class GameEnv(ParallelEnv[str, Any, Any]):
    """Plays `game`, which stays reachable as an attribute. The horizon is a truncation."""

    def __init__(self, game: BatchedGame, render_mode: str | None = None) -> None:
        check_render_mode(render_mode)
        self.game = game
        self.render_mode = render_mode
        self.metadata = {"name": game.name, "render_modes": ["ansi"], "is_parallelizable": True}
        self.metadata["shares_by_default"] = game.shares_by_default
        self.max_cycles = game.horizon
        self.possible_agents = list(game.possible_agents)
        self.agents: list[Any] = []
        self.observation_spaces = game.observation_spaces
        # Each agent samples its actions from its own random stream.
        self.action_spaces = {agent: copy.deepcopy(x) for agent, x in game.action_spaces.items()}
        self._spaces = JointSpaces(game.observation_spaces, game.action_spaces)
        self._rng = np.random.default_rng()
        self._state = np.zeros(1)  # as a batch of one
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
        return self._by_agent(observations[0]), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset() first")
        for agent in (agent for agent in agents if agent not in actions):
            raise ValueError(f"agent {agent!r} is playing, but has no action")
        joint = np.empty((1, len(agents)), np.int64)
        for group in self._spaces.groups:
            joint[0, group.positions] = group.actions.one(actions)[0][:, 0]
        self._state, observations, rewards, ended = self.game.step(self._state, joint, self._rng)
        self._steps += 1
        terminated, truncated = bool(ended[0]), self._steps == self.game.horizon
        if terminated or truncated:
            self.agents = []
        return (
            self._by_agent(observations[0]),
            dict(zip(agents, rewards[0].tolist())),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: {} for agent in agents},
        )

    def _by_agent(self, observations: np.ndarray) -> ByAgent:
        by_agent: ByAgent = dict.fromkeys(self.possible_agents)
        for group in self._spaces.groups:
            codec, own = group.spaces.observation, observations.take(group.positions, 0)
            if isinstance(codec.space, spaces.Discrete):  # PettingZoo's AEC test wants NumPy's
                by_agent.update(zip(group.agents, own[:, 0].astype(np.int64)))
            else:
                by_agent.update(zip(group.agents, codec.write_each((own - codec.starts,))))
        return by_agent

    def at(self, state: np.ndarray, steps: int) -> GameEnv:
        """This environment, put in a `state` with a batch axis of 1 after that many `steps`."""
        self._state, self._steps, self.agents = state, steps, self.possible_agents[:]
        return self

    @property
    def positions(self) -> np.ndarray:
        """Where the agents are, of shape (agents, dimensions)."""
        return np.asarray(self.game.positions(self._state)[0])

    def state(self) -> np.ndarray:
        return np.array(self._state[0], ndmin=1)

    def render(self) -> str | None:
        return self.game.draw(self._state[0]) if self.render_mode else None
