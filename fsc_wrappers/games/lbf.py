"""Level-Based Foraging, as posggym 0.6.0 simulates it, with the sum of all rewards for each."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.memory.checks import check_count

LOAD = 5
_DX = np.array([0, 0, 0, -1, 1, 0])  # stay, north, south, west, east, load
_DY = np.array([0, -1, 1, 0, 0, 0])
_GONE = -1000  # the coordinates of a food that is not on the grid: beside and in sight of nobody
MAX_SIZE = 64


class LBF(BatchedGame):
    """Agents on a grid load a food when the levels of those loading beside it reach its level.

    The state has shape (copies, 3, agents + foods + 1): x, y and level of each agent and then
    each food, and last the total level of the food at the start. Inside, copies are the last
    axis, as NumPy is slow over a short one.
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
        self.agents, self.size, self.foods, self.sight = num_agents, size, max_food, sight
        self.max_agent_level, self.force_coop = max_agent_level, force_coop
        agent = [spaces.Discrete(size + 1, start=-1)] * 2 + [spaces.Discrete(max_agent_level + 1)]
        food = [spaces.Discrete(size + 2, start=-1)] * 2
        food.append(spaces.Discrete(max_agent_level * min(num_agents, 4) + 1))
        view = spaces.Tuple(agent * num_agents + food * max_food)
        super().__init__([view] * num_agents, [spaces.Discrete(6)] * num_agents, horizon)
        self.action_names = [["stay", "north", "south", "west", "east", "load"]] * num_agents
        # Each agent sees itself first, then the others in order, then the food.
        things = range(num_agents + max_food)
        self._order = np.array([[i, *(j for j in things if j != i)] for i in range(num_agents)])

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        n, size = self.agents, self.size
        board = np.zeros((3, n + self.foods + 1, copies), np.int32)
        x, y, level = board
        cells = rng.integers(size * size - np.arange(n)[:, None], size=(n, copies))
        for i in range(n - 1, 0, -1):  # ranks among the cells still free become distinct cells
            cells[i:] += cells[i:] >= cells[i - 1]
        x[:n], y[:n] = np.divmod(cells, size)
        level[:n] = rng.integers(1, self.max_agent_level + 1, size=(n, copies))
        most = (level[:n] if n <= 3 else np.sort(level[:n], axis=0)[:3]).sum(axis=0)
        inner_x, inner_y = 1 + np.indices((size - 2, size - 2)).reshape(2, -1, 1)
        free = ~((inner_x == x[:n, None]) & (inner_y == y[:n, None])).any(axis=0)
        for food in range(n, n + self.foods):
            ranks = free.cumsum(axis=0)
            fits = ranks[-1] > 0
            cell = (ranks <= rng.random(copies) * ranks[-1]).sum(axis=0) * fits
            x[food] = np.where(fits, inner_x[cell, 0], _GONE)
            y[food] = np.where(fits, inner_y[cell, 0], _GONE)
            level[food] = fits * (most if self.force_coop else rng.integers(1, most + 1))
            free &= (np.abs(inner_x - x[food]) > 1) | (np.abs(inner_y - y[food]) > 1)
        level[-1] = level[n:-1].sum(axis=0)
        return board.transpose(2, 0, 1), self.observe(board)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        n = self.agents
        board = state.transpose(1, 2, 0).copy()
        (x, y, level), (food_x, food_y, food_level) = board[:, :n], board[:, n:-1, None]
        moves = np.ascontiguousarray(actions.T)
        to_x = np.minimum(np.maximum(x + _DX[moves], 0), self.size - 1)
        to_y = np.minimum(np.maximum(y + _DY[moves], 0), self.size - 1)
        is_blocked = ((to_x == food_x) & (to_y == food_y)).any(axis=0)
        cell = np.where(is_blocked, x * self.size + y, to_x * self.size + to_y)
        goes = ((cell == cell[:, None]).sum(axis=0) == 1) & ~is_blocked
        is_beside = np.abs(x - food_x) + np.abs(y - food_y) == 1
        strength = (is_beside * (level * (moves == LOAD))).sum(axis=1, keepdims=True)
        is_eaten = strength >= np.maximum(food_level, 1)
        reward = (is_eaten * food_level).sum(axis=(0, 1)) / np.maximum(board[2, -1], 1)
        np.copyto(x, to_x, where=goes, casting="unsafe")
        np.copyto(y, to_y, where=goes, casting="unsafe")
        food_x[is_eaten] = food_y[is_eaten] = _GONE
        food_level[is_eaten] = 0
        rewards = reward[:, None].repeat(n, axis=1)
        is_over = ~food_level.any(axis=(0, 1))
        return Outcome(board.transpose(2, 0, 1), self.observe(board), rewards, is_over)

    def observe(self, board: np.ndarray) -> np.ndarray:
        """What each agent sees of a state whose last axis is the copies."""
        n = self.agents
        view = board[:, self._order]  # (3, watcher, thing, copy)
        view[:2] -= board[:2, :n, None]
        is_seen = np.maximum(np.abs(view[0]), np.abs(view[1])) <= self.sight
        view[:2] += self.sight + 1
        view *= is_seen
        view[:2] -= 1
        if self.foods > 1:  # the food in sight is listed first
            food = view[:, :, n:]
            places = np.maximum(is_seen[:, n:].cumsum(axis=1) - 1, 0)
            watcher, thing, copy = np.nonzero(is_seen[:, n:])
            seen = food[:, watcher, thing, copy]
            food[:2], food[2] = -1, 0
            food[:, watcher, places[watcher, thing, copy], copy] = seen
        return view.transpose(3, 1, 2, 0).reshape(board.shape[-1], n, -1)

    def draw(self, state: np.ndarray) -> str:
        grid = [[" . "] * self.size for _ in range(self.size)]
        for thing, (x, y, level) in reversed(list(enumerate(state.T[:-1].tolist()))):
            if level:
                mark = chr(ord("A") + thing % 26) if thing < self.agents else "*"
                grid[y][x] = f"{mark}{level}".ljust(3)
        return "\n".join(map("".join, grid))
