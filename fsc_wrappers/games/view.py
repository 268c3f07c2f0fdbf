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
from fsc_wrappers.memory.team import ByAgent

_MOST_AHEAD = 64  # outcomes drawn at once for one state and joint action
_MOST_KEPT = 50_000  # outcomes x agents, after which all are dropped


def check_render_mode(render_mode: str | None) -> None:
    """Games draw themselves as text alone."""
    if render_mode not in (None, "ansi"):
        raise ValueError(f"render_mode must be None or 'ansi', got {render_mode!r}")


class GameEnv(ParallelEnv[str, Any, Any]):
    """Plays `game`, which stays reachable as an attribute. The horizon is a truncation.

    A batched game steps many copies almost as quickly as one. So when a state and joint action
    recur, several independent outcomes are drawn at once, and each is used at most once.
    """

    def __init__(self, game: BatchedGame, render_mode: str | None = None) -> None:
        check_render_mode(render_mode)
        self.game = game
        self.render_mode = render_mode
        self.metadata = {"name": game.name, "render_modes": ["ansi"], "is_parallelizable": True}
        self.possible_agents = list(game.possible_agents)
        self.agents: list[Any] = []
        self.observation_spaces = game.observation_spaces
        # Each agent samples its actions from its own random stream.
        self.action_spaces = {agent: copy.deepcopy(x) for agent, x in game.action_spaces.items()}
        self._counts = [int(getattr(space, "n", 0)) for space in self.action_spaces.values()]
        sights = game.observation_spaces.values()
        self._are_numbers = all(isinstance(space, spaces.Discrete) for space in sights)
        self._codecs = [Codec(space, "observation") for space in sights]
        self._are_tuples = all(codec.is_row for codec in self._codecs)
        self._rng = np.random.default_rng()
        self._state = np.zeros(1)
        self._steps = 0
        self._ahead: dict[Hashable, list[Any]] = {}  # outcomes, by state and joint action
        self._drawn: dict[Hashable, int] = {}  # how many of them were drawn last time
        self._kept = 0

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.observation_spaces[str(agent)]

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.action_spaces[str(agent)]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
            self._forget()
        if not self._ahead.get(None):
            states, observations = self.game.start(self._how_many(None), self._rng)
            self._ahead[None] = list(zip(states.copy(), self._by_agent(observations)))
        self._state, first = self._ahead[None].pop()
        self._steps = 0
        self.agents = self.possible_agents[:]
        return first, {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset() first")
        try:
            ahead = self._ahead.get((self._state.tobytes(), *map(actions.__getitem__, agents)))
        except (KeyError, TypeError):  # only checked actions are ever keys
            ahead = None
        self._state, observations, rewards, terminated = (ahead or self._outcomes(actions)).pop()
        self._steps += 1
        truncated = self._steps == self.game.horizon
        if terminated or truncated:
            self.agents = []
        terminations: ByAgent = {}
        truncations: ByAgent = {}
        infos: ByAgent = {}
        for agent in agents:
            terminations[agent], truncations[agent], infos[agent] = terminated, truncated, {}
        return observations, rewards, terminations, truncations, infos

    def _outcomes(self, actions: ByAgent) -> list[Any]:
        agents = self.agents
        moves = [self._check(actions, agent, count) for agent, count in zip(agents, self._counts)]
        key = (self._state.tobytes(), *moves)
        if not self._ahead.get(key):
            count = self._how_many(key)
            states, observations, rewards, ended = self.game.step(
                np.array([self._state] * count), np.array([moves] * count, np.int64), self._rng
            )
            paid = [dict(zip(agents, row)) for row in rewards.tolist()]
            self._ahead[key] = [
                *zip(states.copy(), self._by_agent(observations), paid, ended.tolist())
            ]
        return self._ahead[key]

    def _how_many(self, key: Hashable) -> int:
        if self._kept > _MOST_KEPT:
            self._forget()
        last = self._drawn.get(key, 0)
        count = self._drawn[key] = min(2 * last or 1, _MOST_AHEAD)
        self._kept += (count - last) * len(self.possible_agents)
        return count

    def _forget(self) -> None:
        self._ahead, self._drawn, self._kept = {}, {}, 0

    def _check(self, actions: ByAgent, agent: str, count: int) -> Any:
        if agent not in actions:
            raise ValueError(f"agent {agent!r} is playing, but has no action")
        action = actions[agent]
        if isinstance(action, int | np.integer) and 0 <= action < count:
            return action
        return Codec(self.action_spaces[agent], "action").read([action], [agent])[0].item()

    def _by_agent(self, observations: np.ndarray) -> list[ByAgent]:
        agents = self.possible_agents
        if self._are_tuples:
            return [dict(zip(agents, map(tuple, row))) for row in observations.tolist()]
        if self._are_numbers:  # NumPy's integers, which PettingZoo's AEC test asks for
            numbers = iter(observations.astype(np.int64).ravel())
            return [dict(zip(agents, numbers)) for _ in range(len(observations))]
        each = [
            codec.write_each((observations[:, at] - codec.starts,))
            for at, codec in enumerate(self._codecs)
        ]
        return [dict(zip(agents, row)) for row in zip(*each)]

    def state(self) -> np.ndarray:
        return np.array(self._state, ndmin=1)

    def render(self) -> str | None:
        return self.game.draw(self._state) if self.render_mode else None
