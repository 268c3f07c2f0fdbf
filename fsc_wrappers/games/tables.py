"""The rules of a finite game as sparse tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-5  # published files miss 1 by up to 5e-6
MAX_ENTRIES = 20_000_000  # in any one table


class TooLarge(ValueError):
    """A game, or a game with a memory, whose tables would not fit."""


class Outcomes(NamedTuple):
    """Pr(next_state, observation | state, action), one entry for each that is not 0.

    Actions and observations are joint: counted from 0, with the last agent fastest.
    """

    state: ArrayLike
    action: ArrayLike
    next_state: ArrayLike
    observation: ArrayLike
    probability: ArrayLike


@dataclass(frozen=True, eq=False)
class Tables:
    """Row `state * joint_actions + action` lists that move's outcomes; the last row, the start's.

    Row k holds entries `offsets[k]` to `offsets[k + 1]` of `next_state`, `observation` and
    `probability`. Build one with `from_arrays` or `from_outcomes`, which check their input.
    """

    action_counts: tuple[int, ...]
    observation_counts: tuple[int, ...]
    offsets: np.ndarray
    next_state: np.ndarray
    observation: np.ndarray
    probability: np.ndarray
    rewards: np.ndarray  # (states, joint actions, agents)
    potential: np.ndarray | None  # (states, joint actions)

    @property
    def states(self) -> int:
        """The number of hidden states."""
        return len(self.rewards)

    @property
    def joint_actions(self) -> int:
        """The number of joint actions."""
        return math.prod(self.action_counts)

    @property
    def start_row(self) -> int:
        """The row that holds the first state and observation."""
        return self.states * self.joint_actions

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        observations: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike,
        potential: ArrayLike | None = None,
    ) -> Tables:
        """Build the tables from dense arrays; `FiniteGame.from_arrays` gives their axes."""
        moves, sights = np.asarray(transitions, float), np.asarray(observations, float)
        agents = moves.ndim - 2
        if agents < 1 or moves.shape[0] != moves.shape[-1] or not moves.size:
            raise ValueError(
                "transitions must be indexed [state, each agent's action, next state], "
                f"got shape {moves.shape}"
            )
        states, action_counts = moves.shape[0], moves.shape[1:-1]
        given, observation_counts = sights.shape[:-agents], sights.shape[-agents:]
        if given not in (moves.shape, moves.shape[1:]) or not sights.size:
            raise ValueError(
                f"observations must have shape {moves.shape[1:]} or {moves.shape} followed by one "
                f"axis for each of the {agents} agents, got {sights.shape}"
            )
        if np.ndim(start) and np.shape(start)[0] != states:
            raise ValueError(f"start has {np.shape(start)[0]} states, and transitions {states}")
        moves = _distributions("transitions", moves)
        sights = _distributions("observations", sights.reshape(*given, -1))
        sights = sights.reshape(-1, sights.shape[-1])
        moves = moves.reshape(states, -1, states)
        state, action, next_state = np.nonzero(moves)
        sight_row = np.ravel_multi_index((state, action, next_state), moves.shape) % len(sights)
        row, observation = np.nonzero(sights)
        move, sight = entries_of(sight_row, np.searchsorted(row, np.arange(len(sights) + 1)))
        probability = moves[state, action, next_state][move] * sights[row, observation][sight]
        outcomes = Outcomes(
            state[move], action[move], next_state[move], observation[sight], probability
        )
        return cls.from_outcomes(
            outcomes, action_counts, observation_counts, rewards, start, potential
        )

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        action_counts: Sequence[int],
        observation_counts: Sequence[int],
        rewards: ArrayLike,
        start: ArrayLike,
        potential: ArrayLike | None = None,
    ) -> Tables:
        """Build the tables from a list of outcomes. The other arrays are as in `from_arrays`."""
        actions, sights = tuple(map(int, action_counts)), tuple(map(int, observation_counts))
        if not actions or len(actions) != len(sights) or min(actions + sights) < 1:
            raise ValueError(
                "each agent needs at least one action and one observation, got the counts "
                f"{actions} and {sights}"
            )
        first = np.asarray(start, float)
        if not first.size or not first.ndim or first.shape[1:] not in ((), sights):
            raise ValueError(
                f"start must be indexed [state] or [state, each agent's observation {sights}], "
                f"got shape {first.shape}"
            )
        states, joint_actions = len(first), math.prod(actions)
        check_size("pairs of a state and a joint action", states * joint_actions)
        limits = (states, joint_actions, states, math.prod(sights))
        state, action, next_state, observation = (
            _indices(name, column, limit, np.shape(outcomes.probability))
            for name, column, limit in zip(Outcomes._fields, outcomes, limits)
        )
        row, probability = state * joint_actions + action, np.asarray(outcomes.probability, float)
        totals = np.bincount(row, probability, states * joint_actions)
        if not (probability >= 0).all():
            raise ValueError("the outcomes hold a probability that is negative or not a number")
        _check_totals("outcomes", totals.reshape(states, *actions))

        chances = _distributions("start", first.ravel())
        first_state, first_sight = np.divmod(np.flatnonzero(chances), first[0].size)
        if first.ndim == 1:  # every agent gets one more observation, the blank
            parts = np.unravel_index(observation, sights)
            sights = tuple(count + 1 for count in sights)
            observation = np.asarray(np.ravel_multi_index(parts, sights))
            first_sight = np.full(len(first_state), math.prod(sights) - 1)

        order = np.lexsort((observation, next_state, row))
        order = order[probability[order] > 0]
        offsets = np.searchsorted(row[order], np.arange(len(totals) + 1))
        shape = (states, *actions)
        payoffs = _payoffs("rewards", rewards, shape, (*shape, len(actions)))
        if potential is not None:
            potential = _payoffs("potential", potential, shape).reshape(states, -1)
        return cls(
            actions,
            sights,
            np.append(offsets, len(order) + len(first_state)),
            np.append(next_state[order], first_state),
            np.append(observation[order], first_sight),
            np.append((probability / totals[row])[order], chances[chances > 0]),
            np.broadcast_to(
                payoffs.reshape(states, joint_actions, -1), (states, joint_actions, len(actions))
            ),
            potential,
        )


def entries_of(
    rows: np.ndarray, offsets: np.ndarray, *, limit: int | None = MAX_ENTRIES
) -> tuple[np.ndarray, np.ndarray]:
    """Every entry of each of `rows`: its row's position in `rows`, and its own in the table."""
    counts = offsets[rows + 1] - offsets[rows]
    if limit is not None:
        check_size("outcomes", int(counts.sum()), limit)
    owner = np.arange(len(rows)).repeat(counts)
    return owner, np.arange(len(owner)) + (offsets[rows] - counts.cumsum() + counts)[owner]


def check_size(what: str, size: int, limit: int = MAX_ENTRIES) -> None:
    """Refuse a table before it is built."""
    if size > limit:
        raise TooLarge(f"the game is too large for tables: {size:,} {what}, where {limit:,} fit")


def is_off(totals: np.ndarray) -> np.ndarray:
    """Where a sum of probabilities is too far from 1 to be a rounding error."""
    return ~(np.abs(totals - 1) <= TOLERANCE + 1e-12)


def _distributions(name: str, array: np.ndarray) -> np.ndarray:
    if not (array >= 0).all():
        raise ValueError(f"{name} holds a probability that is negative or not a number")
    totals = array.sum(axis=-1, keepdims=True)
    _check_totals(name, totals[..., 0])
    return np.asarray(array / totals)


def _check_totals(name: str, totals: np.ndarray) -> None:
    for index in np.argwhere(is_off(totals))[:1].tolist():
        raise ValueError(f"{name}{index or ''} sums to {totals[tuple(index)]:.7g}, not 1")


def _indices(name: str, column: ArrayLike, limit: int, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(column)
    if array.ndim != 1 or array.shape != shape or array.dtype.kind not in "iu":
        raise ValueError(f"outcomes.{name} must hold one whole number for each probability")
    if ((array < 0) | (array >= limit)).any():
        raise ValueError(f"outcomes.{name} must lie in 0..{limit - 1}")
    return array.astype(np.int64)


def _payoffs(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{name} must have shape {wanted}, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
