"""A potential game for any number of agents: choosing a road when one of them is blocked."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
from gymnasium import spaces

from fsc_wrappers.checks import check_count, check_number
from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.games.finite import FiniteGame, check_discount, check_probability
from fsc_wrappers.games.tables import Tables, TooLarge

MAX_AGENTS = 1_000_000
MAX_ROADS = 1_000
MAX_OUTCOMES = 5_000_000  # as tables; the exact solver could hold no more


class Congestion(BatchedGame):
    """Each agent gets a private signal of which road is blocked, and picks a road.

    An agent that shares its road with m - 1 others earns `1 - crowding * (m - 1) / num_agents`,
    less 1 if the road is blocked. The signal is right with probability `accuracy`, and the block
    stays put with probability `persistence`, whatever the agents do; otherwise each names
    another road at random.

    The sum over roads of the reward for m = 1, 2, ... up to the road's load is an exact potential,
    as long as no agent learns of another's actions.
    """

    name = "congestion"

    def __init__(
        self,
        *,
        num_agents: int = 2,
        roads: int = 2,
        accuracy: float = 0.75,
        persistence: float = 0.9,
        crowding: float = 1.0,
        horizon: int | None = None,
        discount: float = 0.9,
    ) -> None:
        check_count("num_agents", num_agents, least=1, most=MAX_AGENTS)
        check_count("roads", roads, least=2, most=MAX_ROADS)
        check_probability("accuracy", accuracy)
        check_probability("persistence", persistence)
        check_discount(discount)
        check_number("crowding", crowding, least=0)
        super().__init__(
            [spaces.Discrete(roads) for _ in range(num_agents)],
            [spaces.Discrete(roads) for _ in range(num_agents)],
            horizon,
        )
        self.num_agents = num_agents
        self.roads = roads
        self.accuracy = accuracy
        self.persistence = persistence
        self.crowding = crowding
        self.discount = discount

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        blocked = rng.integers(self.roads, size=copies)
        return blocked, self._observe(blocked, rng)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        blocked = self._corrupt(state, self.persistence, rng)
        rewards = self._reward(state[:, None], actions, self._loads(actions))
        return Outcome(blocked, self._observe(blocked, rng), rewards, np.zeros(len(state), bool))

    def draw(self, state: np.ndarray) -> str:
        return f"road {state} is blocked"

    def tabulate(self) -> FiniteGame:
        """The same game as tables, with its potential. They grow as roads ** (2 * num_agents)."""
        roads, agents = self.roads, self.num_agents
        most = int(math.log(MAX_OUTCOMES, roads) / 2) - 1
        if agents > most:
            raise TooLarge(
                f"congestion with {agents:,} agents is too large for tables: it has "
                f"{roads}^{2 * agents + 2} outcomes, and {MAX_OUTCOMES:,} fit, which is up to "
                f"{most} agents on {roads} roads"
            )
        joint = (roads,) * agents
        actions = np.indices(joint).reshape(agents, -1).T
        blocked = np.arange(roads)[:, None, None]
        rewards = self._reward(blocked, actions, self._loads(actions))
        # Let the agents arrive one by one: each adds its reward at the load that it finds.
        arrivals = np.tril(actions[:, :, None] == actions[:, None, :]).sum(axis=-1)
        potential = self._reward(blocked, actions, arrivals).sum(axis=-1)
        observations = np.array(
            [reduce(np.multiply.outer, [row] * agents) for row in self._kernel(self.accuracy)]
        )
        transitions = np.expand_dims(self._kernel(self.persistence), tuple(range(1, agents + 1)))
        return FiniteGame(
            Tables.from_arrays(
                np.broadcast_to(transitions, (roads, *joint, roads)),
                np.broadcast_to(observations, joint + observations.shape),
                rewards.reshape(roads, *joint, agents),
                start=observations / roads,
                potential=potential.reshape(roads, *joint),
            ),
            horizon=self.horizon,
            discount=self.discount,
            name=self.name,
        )

    def _reward(self, blocked: np.ndarray, road: np.ndarray, load: np.ndarray) -> np.ndarray:
        return np.asarray((road != blocked) - (load - 1) * (self.crowding / self.num_agents))

    def _loads(self, actions: np.ndarray) -> np.ndarray:
        """The number of agents on each agent's road."""
        roads = actions + self.roads * np.arange(len(actions))[:, None]
        return np.bincount(roads.ravel())[roads]

    def _observe(self, blocked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        truth = np.broadcast_to(blocked[:, None, None], (len(blocked), self.num_agents, 1))
        return self._corrupt(truth, self.accuracy, rng)

    def _corrupt(self, road: np.ndarray, keep: float, rng: np.random.Generator) -> np.ndarray:
        """Draw from `_kernel(keep)`, whose rows are shifts of its first."""
        edges = keep + (1 - keep) * np.arange(self.roads - 1) / (self.roads - 1)
        return np.asarray((road + edges.searchsorted(rng.random(road.shape), "right")) % self.roads)

    def _kernel(self, keep: float) -> np.ndarray:
        return np.where(np.eye(self.roads), keep, (1 - keep) / (self.roads - 1))
