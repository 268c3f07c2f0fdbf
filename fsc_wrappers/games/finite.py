"""Games given by tables, which can be both sampled and solved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.games.tables import Tables
from fsc_wrappers.memory.checks import check_number

_GUIDE_SIZE = 2**17


class FiniteGame(BatchedGame):
    """A game with finitely many states, actions and observations, for any number of agents.

    `discount` is the one that the solver takes if it is given neither a discount nor a horizon.
    With `observation_parts`, such as (2, 3), every agent's observation is a Tuple of that many
    values, counted with the last part fastest. Actions and observations take a list of names for
    each agent.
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
        sights: list[spaces.Space[Any]] = [spaces.Discrete(count) for count in counts]
        if observation_parts is not None:
            if set(counts) != {math.prod(observation_parts)}:
                raise ValueError(
                    f"observation_parts {observation_parts} does not make up the agents' "
                    f"numbers of observations, {counts}"
                )
            sights = [spaces.Tuple(map(spaces.Discrete, observation_parts)) for _ in counts]
        if state_names is not None and len(state_names) != tables.states:
            raise ValueError(f"got {len(state_names)} state_names for {tables.states} states")
        for names, wanted in ((action_names, tables.action_counts), (observation_names, counts)):
            if names is not None and [*map(len, names)] != list(wanted):
                raise ValueError(f"the agents need {list(wanted)} names, got {[*map(len, names)]}")
        check_discount(discount)
        super().__init__(sights, [spaces.Discrete(n) for n in tables.action_counts], horizon)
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
        """Build a game from dense arrays, with one axis u or y for each agent.

        - `transitions[s, *u, s']`.
        - `observations[*u, s', *y]`, or `[s, *u, s', *y]` if they depend on the old state too.
        - `rewards[s, *u]` if all agents share one, or else `[s, *u, agent]`.
        - `start[s, *y]`, or `start[s]`: each agent then begins with a blank, which is one more
          observation, numbered last.
        - `potential[s, *u]`, if the game has one that differs from a common reward.

        `settings` are the keywords of the constructor.
        """
        tables = Tables.from_arrays(transitions, observations, rewards, start, potential)
        return FiniteGame(tables, **settings)

    def start(self, copies: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(np.full(copies, self.tables.start_row), rng)

    def step(self, state: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        rows = state * self.tables.joint_actions + actions @ self._action_strides
        rewards = self._rewards.take(rows, axis=0)
        return Outcome(*self._draw(rows, rng), rewards, np.zeros(len(rows), bool))

    def draw(self, state: np.ndarray) -> str:
        return f"state {state}" if self.state_names is None else self.state_names[int(state)]

    def _draw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        # Scaled a little, so that adding the row cannot round a draw up into the next row.
        points = rows + rng.random(len(rows)) * (1 - 1e-8)
        bins, guide = self._guide
        entries = guide.take((points * bins).astype(np.int64))
        (unsure,) = (entries < 0).nonzero()
        if len(unsure):
            entries[unsure] = self._ends.searchsorted(points[unsure], "right")
        return self.tables.next_state.take(entries), self._sights.take(entries, axis=0)

    @cached_property
    def _ends(self) -> np.ndarray:
        """Running sums of the probabilities, in which row k spans exactly k to k + 1."""
        offsets, sums = self.tables.offsets, self.tables.probability.cumsum()
        rows = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        edges = np.append(0.0, sums)[offsets]
        return np.asarray(rows + (sums - edges[rows]) / np.diff(edges)[rows])

    @cached_property
    def _guide(self) -> tuple[int, np.ndarray]:
        """Bins to a row, and the entry that fills each bin, or -1. It saves most of the search."""
        rows = self.tables.start_row + 1
        bins = 2 ** min(10, (_GUIDE_SIZE // rows).bit_length())
        edges = np.arange(rows * bins + 1) / bins
        first, last = (
            self._ends.searchsorted(edges[:-1], "right"),
            self._ends.searchsorted(edges[1:]),
        )
        return bins, np.where(first == last, first, -1)

    @cached_property
    def _sights(self) -> np.ndarray:
        """Each outcome's observations, of shape (outcomes, agents, parts)."""
        counts = self.tables.observation_counts
        each = np.stack(np.unravel_index(self.tables.observation, counts), axis=-1)
        return np.stack(np.unravel_index(each, self._observation_parts or max(counts)), axis=-1)

    @cached_property
    def _rewards(self) -> np.ndarray:
        return np.ascontiguousarray(self.tables.rewards.reshape(self.tables.start_row, -1))


def is_finite(game: object) -> bool:
    """Whether a game is a `FiniteGame`, or has a `tabulate` method that gives one."""
    return isinstance(game, FiniteGame) or hasattr(game, "tabulate")


def as_finite(game: Any) -> FiniteGame:
    """A game for which `is_finite` holds, as tables."""
    return game if isinstance(game, FiniteGame) else game.tabulate()


def check_discount(discount: float) -> None:
    """Refuse a discount outside 0 to 1."""
    check_number("discount", discount, least=0, most=1)


def check_probability(name: str, value: float) -> None:
    """Refuse a probability outside 0 to 1."""
    check_number(name, value, least=0, most=1)
