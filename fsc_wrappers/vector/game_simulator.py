"""Copies of a batched game."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import Team
from fsc_wrappers.vector.simulator import Move, Start


class GameSimulator:
    """Steps all copies with one call to the game, and keeps their horizons."""

    def __init__(self, game: BatchedGame, num_envs: int, options: Options) -> None:
        self.game = game
        self.team = Team(game.observation_spaces, game.action_spaces, options)
        self.team.check_copies(num_envs)
        self.num_envs = num_envs
        self.rng = np.random.default_rng()
        self.state = np.zeros(num_envs)
        self.steps = np.zeros(num_envs, np.int64)

    def reset(self, seed: int | None) -> Start:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.state, observations = self.game.start(self.num_envs, self.rng)
        self.steps = np.zeros(self.num_envs, np.int64)
        return Start(self._sights(observations), None, None)

    def step(self, actions: Sequence[Planes]) -> Move:
        agents = len(self.team.agents)
        joint = np.empty((self.num_envs, agents), np.int64)
        for group, (symbols,) in zip(self.team.groups, actions):
            joint[:, group.columns] = symbols[..., 0]
        state, observations, rewards, terminated = self.game.step(self.state, joint, self.rng)
        sights = self._sights(observations)
        self.steps += 1
        truncated = self.steps == (self.game.horizon or 0)
        ended = np.flatnonzero(terminated | truncated)
        restart = None
        if len(ended):
            state = state.copy(order="K")  # a game may hand back the array that it was given
            state[ended], first = self.game.start(len(ended), self.rng)
            self.steps[ended] = 0
            restart = Start(self._sights(first), None, None)
        self.state = state
        terminated, truncated = (x[:, None].repeat(agents, axis=1) for x in (terminated, truncated))
        return Move(sights, rewards, None, terminated, truncated, None, None, ended, restart)

    def _sights(self, observations: np.ndarray) -> list[Planes]:
        return [
            (observations[:, group.columns] - group.senses.observation.starts,)
            for group in self.team.groups
        ]

    def close(self) -> None:
        """A batched game holds nothing to release."""
