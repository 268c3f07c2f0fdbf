"""Level-Based Foraging, as posggym 0.6.0 simulates it, with the sum of all rewards for each."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.checks import check_count, check_flag
from fsc_wrappers.games.base import BatchedGame, Outcome

LOAD = 5
_DX = np.array([0, 0, 0, -1, 1, 0])  # stay, north, south, west, east, load
_DY = np.array([0, -1, 1, 0, 0, 0])
GONE = 10**6  # the place of a food that is not on the grid: beside and in sight of nobody
_sum, _any = np.add.reduce, np.logical_or.reduce  # quicker to call than the methods
MAX_SIZE = 64


class LBF(BatchedGame):
    """Agents on a grid load a food when the levels of those loading beside it reach its level.

    The state has shape (copies, 2, agents + foods + 1): the place and level of each agent and
    then each food, and last the total level of the food at the start. Inside, copies are the last
    axis, as NumPy is slow over a short one.

    Args:
        horizon: The most steps in an episode; None for no limit.
        num_agents: The number of agents.
        size: The side of the square grid.
        max_food: The most foods that are placed at the start.
        sight: How many cells an agent sees in each direction.
        max_agent_level: The highest level of an agent.
        force_coop: Give every food the highest level, so that no agent can load it alone.

    >>> LBF(num_agents=3).start(5, np.random.default_rng(0))[1].shape  # copies, agents, parts
    (5, 3, 12)
    """

    name = "lbf"

    def __init__(
        self,
        horizon: int | None = 50,
        *,
        num_agents: int = 2,
        size: int = 4,
        max_food: int = 1,
        sight: int = 1,
        max_agent_level: int = 3,
        force_coop: bool = False,
    ) -> None:
        check_count("size", size, least=3, most=MAX_SIZE)
        check_count("num_agents", num_agents, least=2, most=min(size * size, 256))
        check_count("max_food", max_food, least=1, most=256)
        # Beyond this posggym's observations leave posggym's own space.
        check_count("sight", sight, least=1, most=(size - 1) // 2)
        check_count("max_agent_level", max_agent_level, least=1, most=1000)
        check_flag("force_coop", force_coop)
        self.agents, self.size, self.foods, self.sight = num_agents, size, max_food, sight
        self.max_agent_level, self.force_coop = max_agent_level, force_coop
        agent: list[Any] = [spaces.Discrete(size + 1, start=-1)] * 2 + [
            spaces.Discrete(max_agent_level + 1)
        ]
        food: list[Any] = [spaces.Discrete(size + 2, start=-1)] * 2
        food.append(spaces.Discrete(max_agent_level * min(num_agents, 4) + 1))
        view = spaces.Tuple(agent * num_agents + food * max_food)
        super().__init__([view] * num_agents, [spaces.Discrete(6)] * num_agents, horizon)
        self.action_names = [["stay", "north", "south", "west", "east", "load"]] * num_agents
        # Each agent sees itself first, then the others in order, then the food.
        things = range(num_agents + max_food)
        self._order = np.array([[i, *(j for j in things if j != i)] for i in range(num_agents)])
        # Tables by the offset between two places. Their last entry is out of reach, as is GONE.
        self._span = 2 * size + 1
        self._centre = self.place(size, size)
        x, y = np.divmod(np.arange(self._span**2), self._span)
        dx, dy = x - size, y - size
        distance = np.maximum(abs(dx), abs(dy))
        self._is_beside, self._touches = abs(dx) + abs(dy) == 1, distance <= 1
        seen = np.stack([dx + sight, dy + sight, np.ones_like(dx)], axis=1)
        self._views = np.where((distance <= sight)[:, None], seen, [-1, -1, 0])
        self._destinations = self.place(
            *((at[:, None] + by).clip(0, size - 1) for at, by in ((x, _DX), (y, _DY)))
        )

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        n, size = self.agents, self.size
        fields = np.zeros((2, n + self.foods + 1, copies), np.int64)
        place, level = fields
        cells = rng.integers(size * size - np.arange(n)[:, None], size=(n, copies))
        for i in range(n - 1, 0, -1):  # ranks among the cells still free become distinct cells
            cells[i:] += cells[i:] >= cells[i - 1]
        place[:n] = self.place(*np.divmod(cells, size))
        level[:n] = rng.integers(1, self.max_agent_level + 1, size=(n, copies))
        most = (level[:n] if n <= 3 else np.sort(level[:n], axis=0)[:3]).sum(axis=0)
        inner = self.place(*(1 + np.indices((size - 2, size - 2)).reshape(2, -1, 1)))
        free = ~(inner == place[:n, None]).any(axis=0)
        for food in range(n, n + self.foods):
            ranks = free.cumsum(axis=0)
            fits = ranks[-1] > 0
            cell = (ranks <= rng.random(copies) * ranks[-1]).sum(axis=0) * fits
            place[food] = np.where(fits, inner[cell, 0], GONE)
            level[food] = fits * (most if self.force_coop else rng.integers(1, most + 1))
            free &= ~self._touches.take(inner - place[food] + self._centre, mode="clip")
        level[-1] = np.maximum(level[n:-1].sum(axis=0), 1)
        state = fields.transpose(2, 0, 1)
        return state, self._observe(state)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        n, by_agent = self.agents, actions.T
        fields = state.transpose(1, 2, 0).copy()
        place, level, food, food_level = (
            fields[0, :n],
            fields[1, :n],
            fields[0, n:-1],
            fields[1, n:-1],
        )
        is_beside = self._is_beside.take(food[:, None] + (self._centre - place), mode="clip")
        strength = _sum(is_beside * (level * (by_agent == LOAD)), axis=1)
        to = self._destinations[place, by_agent]
        np.copyto(to, place, where=_any(to == food[:, None]))
        np.copyto(place, to, where=_sum(to == to[:, None]) == 1)
        is_eaten = strength >= food_level
        reward = _sum(food_level * is_eaten) / fields[1, -1]
        food[is_eaten], food_level[is_eaten] = GONE, 0
        state, rewards = fields.transpose(2, 0, 1), reward.repeat(n).reshape(-1, n)
        return Outcome(state, self._observe(state), rewards, _sum(food_level) == 0)

    def _observe(self, state: np.ndarray) -> np.ndarray:
        n, things = self.agents, state.take(self._order, axis=2)  # (copy, 2, watcher, thing)
        offsets = things[:, 0] + (self._centre - things[:, 0, :, :1])
        view = self._views.take(offsets, axis=0, mode="clip")
        view[..., 2] *= things[:, 1]
        if self.foods > 1:  # the food in sight is listed first
            first = (view[:, :, n:, 2:] == 0).argsort(axis=2, kind="stable")
            view[:, :, n:] = np.take_along_axis(view[:, :, n:], first, axis=2)
        return view.reshape(len(state), n, -1)

    def place(self, x: Any, y: Any) -> Any:
        """A cell as one number, spaced so that a difference of two tells their offset."""
        return x * self._span + y

    def things(self, state: np.ndarray) -> list[tuple[int, int, int, int]]:
        """The number, x, y and level of each agent and each food left, in one copy's state."""
        listed = enumerate(state.T[:-1].tolist())
        return [(k, at // self._span, at % self._span, level) for k, (at, level) in listed if level]

    def positions(self, state: np.ndarray) -> np.ndarray:
        return np.stack(np.divmod(state[:, 0, : self.agents], self._span), axis=-1)

    def draw(self, state: np.ndarray) -> str:
        grid = [[" . "] * self.size for _ in range(self.size)]
        for thing, x, y, level in self.things(state):
            mark = chr(ord("A") + thing % 26) if thing < self.agents else "*"
            grid[y][x] = f"{mark}{level}".ljust(3)
        return "\n".join(map("".join, grid))
