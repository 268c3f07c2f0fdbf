"""Games given by tables, which can be both sampled and solved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fsc_wrappers.checks import check_number
from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.games.tables import Tables

_GUIDE_SIZE = 2**17


class FiniteGame(BatchedGame):
    """A game with finitely many states, actions and observations, for any number of agents.

    Args:
        tables: The dynamics and rewards. `from_arrays` builds them from dense arrays.
        horizon: The steps in an episode, or None for no end.
        discount: The discount that the solver takes if it is given neither one nor a horizon.
        name: The name in reports.
        state_names: A name for each state.
        action_names: For each agent, a name for each action.
        observation_names: For each agent, a name for each observation.
        observation_parts: Sizes, such as (2, 3), that make every agent's observation a Tuple of
            Discrete parts, counted with the last part fastest.

    Example:
        >>> tables = Tables.from_arrays([[[1], [1]]], [[[1]], [[1]]], rewards=[[0, 5]], start=[1])
        >>> bandit, rng = FiniteGame(tables, horizon=3), np.random.default_rng(0)
        >>> states, observations = bandit.start(2, rng)
        >>> bandit.step(states, np.array([[0], [1]]), rng).rewards.tolist()
        [[0.0], [5.0]]
    """

    def __init__(
        self,
        tables: Tables,
        *,
        horizon: int | None = None,
        discount: float = 1.0,
        name: str = "finite",
        state_names: Sequence[str] | None = None,
        action_names: Sequence[Sequence[str]] | None = None,
        observation_names: Sequence[Sequence[str]] | None = None,
        observation_parts: Sequence[int] | None = None,
    ) -> None:
        counts = tables.observation_counts
        observation_spaces: list[spaces.Space[Any]] = [spaces.Discrete(count) for count in counts]
        if observation_parts is not None:
            if set(counts) != {math.prod(observation_parts)}:
                raise ValueError(
                    f"observation_parts {observation_parts} does not make up the agents' "
                    f"numbers of observations, {counts}"
                )
            observation_spaces = [
                spaces.Tuple(map(spaces.Discrete, observation_parts)) for _ in counts
            ]
        if state_names is not None and len(state_names) != tables.states:
            raise ValueError(f"got {len(state_names)} state_names for {tables.states} states")
        for names, wanted in ((action_names, tables.action_counts), (observation_names, counts)):
            if names is not None and [*map(len, names)] != list(wanted):
                raise ValueError(f"the agents need {list(wanted)} names, got {[*map(len, names)]}")
        check_discount(discount)
        super().__init__(
            observation_spaces, [spaces.Discrete(n) for n in tables.action_counts], horizon
        )
        self.tables = tables
        self.discount = discount
        self.name = name
        self.state_names = state_names
        self.action_names = action_names
        self.observation_names = observation_names
        self._observation_parts = observation_parts
        self._action_strides = tables.joint_actions // np.cumprod(tables.action_counts)

    @staticmethod
    def from_arrays(
        transitions: ArrayLike,
        observations: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike,
        *,
        potential: ArrayLike | None = None,
        **settings: Any,
    ) -> FiniteGame:
        """Build a game from dense arrays.

        Below, s is the state, and each agent has one axis u for its action and one y for its
        observation.

        Args:
            transitions: Probabilities indexed `[s, *u, s']`.
            observations: Probabilities indexed `[*u, s', *y]`, or `[s, *u, s', *y]` if they depend
                on the old state too.
            rewards: Indexed `[s, *u]` for a common reward, or `[s, *u, agent]`.
            start: Probabilities indexed `[s, *y]`, or `[s]`. With `[s]`, each agent first observes
                a blank, which is one more observation, numbered last.
            potential: Indexed `[s, *u]`, if the game has one that differs from a common reward.
            **settings: The keywords of the constructor, such as `horizon`.

        Returns:
            The game.

        Example:
            >>> coin = FiniteGame.from_arrays(  # one agent sees a coin, and earns 1 for naming it
            ...     transitions=np.full((2, 2, 2), 0.5),
            ...     observations=[np.eye(2), np.eye(2)],
            ...     rewards=np.eye(2),
            ...     start=np.eye(2) / 2,
            ... )
            >>> coin.observation_spaces
            {'0': Discrete(2)}
        """
        tables = Tables.from_arrays(transitions, observations, rewards, start, potential)
        return FiniteGame(tables, **settings)

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        entries = self._sample(np.full(copies, self.tables.start_row), rng)
        return self.tables.next_state.take(entries), self._observations.take(entries, axis=0)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        tables = self.tables
        rows = state * tables.joint_actions + actions @ self._action_strides
        entries = self._sample(rows, rng)
        if tables.outcome_rewards is None:
            rewards = self._rewards.take(rows, axis=0)
        else:
            rewards = tables.outcome_rewards.take(entries, axis=0)
        next_state = tables.next_state.take(entries)
        observations = self._observations.take(entries, axis=0)
        return Outcome(next_state, observations, rewards, np.zeros(len(rows), bool))

    def draw(self, state: np.ndarray) -> str:
        return f"state {state}" if self.state_names is None else self.state_names[int(state)]

    def _sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The index of one random outcome of each row."""
        # Scaled a little, so that adding the row cannot round a draw up into the next row.
        points = rows + rng.random(len(rows)) * (1 - 1e-8)
        bins, guide = self._guide
        entries = guide.take((points * bins).astype(np.int64))
        (unsure,) = (entries < 0).nonzero()
        if len(unsure):
            entries[unsure] = self._ends.searchsorted(points[unsure], "right")
        return np.asarray(entries)

    @cached_property
    def _ends(self) -> np.ndarray:
        """Running sums of the probabilities, in which row k spans exactly k to k + 1."""
        offsets, sums = self.tables.offsets, self.tables.probability.cumsum()
        rows = self.tables.outcome_rows()
        edges = np.append(0.0, sums)[offsets]
        return np.asarray(rows + (sums - edges[rows]) / np.diff(edges)[rows])

    @cached_property
    def _guide(self) -> tuple[int, np.ndarray]:
        """A guide table for inverse sampling, which saves most binary searches.

        Returns the number of bins in a row, and for each bin the outcome that covers it, or -1.
        """
        rows = self.tables.start_row + 1
        bins = 2 ** min(10, (_GUIDE_SIZE // rows).bit_length())
        edges = np.arange(rows * bins + 1) / bins
        first, last = (
            self._ends.searchsorted(edges[:-1], "right"),
            self._ends.searchsorted(edges[1:]),
        )
        return bins, np.where(first == last, first, -1)

    @cached_property
    def _observations(self) -> np.ndarray:
        """Each outcome's observations, of shape (outcomes, agents, parts)."""
        counts = self.tables.observation_counts
        each = np.stack(np.unravel_index(self.tables.observation, counts), axis=-1)
        # Flat, as NumPy 2.4 unravels a long array wrongly if its last axis has length 1.
        parts = np.unravel_index(each.ravel(), self._observation_parts or max(counts))
        return np.stack(parts, axis=-1).reshape(*each.shape, -1)

    @cached_property
    def _rewards(self) -> np.ndarray:
        return np.ascontiguousarray(self.tables.rewards.reshape(self.tables.start_row, -1))


def is_finite(game: object) -> bool:
    """Whether a game is a `FiniteGame`, or has a `tabulate` method that gives one.

    Args:
        game: Any object.

    >>> from fsc_wrappers.games import load_game
    >>> is_finite(load_game("matiger")), is_finite(load_game("lbf"))
    (True, False)
    """
    return isinstance(game, FiniteGame) or hasattr(game, "tabulate")


def as_finite(game: Any) -> FiniteGame:
    """A game as a `FiniteGame`, whose `tables` hold its rules.

    Args:
        game: A game for which `is_finite` holds.

    >>> from fsc_wrappers.games import load_game
    >>> as_finite(load_game("dectiger")).tables.states
    2
    """
    finite: FiniteGame = game if isinstance(game, FiniteGame) else game.tabulate()
    finite.shares_by_default = game.shares_by_default
    return finite


def check_discount(discount: float) -> None:
    """Refuse a discount outside 0 to 1."""
    check_number("discount", discount, least=0, most=1)


def check_probability(name: str, value: float) -> None:
    """Refuse a probability outside 0 to 1."""
    check_number(name, value, least=0, most=1)
