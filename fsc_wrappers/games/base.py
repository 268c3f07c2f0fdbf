"""The interface of a game that steps many copies as arrays."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.checks import check_count


class Outcome(NamedTuple):
    """One joint step of a batch of copies of a `BatchedGame`.

    Args:
        state: Shape (copies, ...).
        observations: Shape (copies, agents, parts), in integers as the space counts them.
        rewards: Shape (copies, agents).
        terminated: Shape (copies,). The horizon is kept by whoever runs the game.

    >>> import fsc_wrappers as fsc
    >>> game, rng = fsc.make_game("mabc").game, np.random.default_rng(0)
    >>> game.step(game.start(3, rng)[0], np.zeros((3, 2), int), rng).rewards.shape
    (3, 2)
    """

    state: np.ndarray
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


class BatchedGame(ABC):
    """The rules of a game, with no state of their own.

    Agents are named "0", "1", ... Each has a Discrete action space that starts at 0, and an
    observation of the same number of discrete parts. Agents share nothing unless an option or
    `shares_by_default` says so.

    Args:
        observation_spaces: The space of each agent.
        action_spaces: Likewise.
        horizon: The steps in an episode; None for an endless game.

    >>> import fsc_wrappers as fsc
    >>> state, observations = fsc.make_game("mabc").game.start(5, np.random.default_rng(0))
    >>> observations.shape  # copies, agents, parts
    (5, 2, 1)
    """

    name = "game"
    shares_by_default = False

    def __init__(
        self,
        observation_spaces: Sequence[spaces.Space[Any]],
        action_spaces: Sequence[spaces.Space[Any]],
        horizon: int | None,
    ) -> None:
        if horizon is not None:
            check_count("horizon", horizon, least=1)
        self.possible_agents = [str(index) for index in range(len(action_spaces))]
        self.observation_spaces = dict(zip(self.possible_agents, observation_spaces))
        self.action_spaces = dict(zip(self.possible_agents, action_spaces))
        self.horizon = horizon

    def with_horizon(self, horizon: int | None) -> BatchedGame:
        """The same game with episodes of another length."""
        if horizon is not None:
            check_count("horizon", horizon, least=1)
        game = copy.copy(self)
        game.horizon = horizon
        return game

    @abstractmethod
    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw the first states, (copies, ...), and observations, (copies, agents, parts)."""

    @abstractmethod
    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        """Play `actions`, of shape (copies, agents). The arguments are left unchanged."""

    def positions(self, state: np.ndarray) -> np.ndarray:
        """Where the agents are, of shape (copies, agents, dimensions), for a `Radius`."""
        raise ValueError(f"the agents of {self.name} have no positions")

    def draw(self, state: np.ndarray) -> str:
        """Show one copy's hidden state as text."""
        return f"state {state.tolist()}"
