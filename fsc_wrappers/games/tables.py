"""The rules of a finite game as sparse tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fsc_wrappers.checks import check_flag

TOLERANCE = 1e-5  # published files miss 1 by up to 5e-6
MAX_ENTRIES = 20_000_000  # in any one table


class TooLarge(ValueError):
    """A game, or a game with a memory, whose tables would not fit.

    >>> try:
    ...     check_size("states", 11, limit=10)
    ... except TooLarge as error:
    ...     print(error)
    the game is too large for tables: 11 states, where 10 fit
    """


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
    """The dynamics and rewards of a finite game, as a sparse table of outcomes.

    Row `state * joint_actions + action` lists the outcomes of that state and joint action, and the
    last row lists the first states and observations. Build the tables with `from_arrays` or
    `from_outcomes`, which check their input.

    Attributes:
        action_counts: Each agent's number of actions.
        observation_counts: Each agent's number of observations.
        offsets: Shape (rows + 1,). Row k holds outcomes `offsets[k]` up to `offsets[k + 1]`.
        next_state: Shape (outcomes,).
        observation: Shape (outcomes,). The joint observation, with the last agent fastest.
        probability: Shape (outcomes,). Each row sums to 1.
        rewards: Shape (states, joint actions, agents). The expected rewards.
        potential: Shape (states, joint actions), or None.
        outcome_rewards: Shape (outcomes, agents), or None if the rewards depend on the state and
            joint action alone.

    Example:
        >>> flip = Outcomes([0, 0], [0, 0], [0, 0], observation=[0, 1], probability=[0.75, 0.25])
        >>> tables = Tables.from_outcomes(flip, [1], [2], [0, 8], start=[1], per_outcome=True)
        >>> tables.rewards.item()
        2.0
    """

    action_counts: tuple[int, ...]
    observation_counts: tuple[int, ...]
    offsets: np.ndarray
    next_state: np.ndarray
    observation: np.ndarray
    probability: np.ndarray
    rewards: np.ndarray
    potential: np.ndarray | None
    outcome_rewards: np.ndarray | None = None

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

    def outcome_rows(self) -> np.ndarray:
        """The row of each outcome."""
        return np.arange(self.start_row + 1).repeat(np.diff(self.offsets))

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        observations: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike,
        potential: ArrayLike | None = None,
    ) -> Tables:
        """Build the tables from dense arrays. The arguments are `FiniteGame.from_arrays`'s."""
        transition, emission = np.asarray(transitions, float), np.asarray(observations, float)
        shape, agents = transition.shape, transition.ndim - 2
        if agents < 1 or shape[0] != shape[-1] or not transition.size:
            raise ValueError(
                "transitions must be indexed [state, each agent's action, next state], "
                f"got shape {shape}"
            )
        states, action_counts = shape[0], shape[1:-1]
        given, observation_counts = emission.shape[:-agents], emission.shape[-agents:]
        if given not in (shape, shape[1:]) or not emission.size:
            raise ValueError(
                f"observations must have shape {shape[1:]} or {shape} followed by one "
                f"axis for each of the {agents} agents, got {emission.shape}"
            )
        if np.ndim(start) and np.shape(start)[0] != states:
            raise ValueError(f"start has {np.shape(start)[0]} states, and transitions {states}")
        transition = _distributions("transitions", transition).reshape(states, -1, states)
        emission = _distributions("observations", emission.reshape(*given, -1))
        emission = emission.reshape(-1, emission.shape[-1])
        triples = np.nonzero(transition)
        emission_row = np.ravel_multi_index(triples, transition.shape) % len(emission)
        row, observation = np.nonzero(emission)
        triple, entry = entries_of(emission_row, np.searchsorted(row, np.arange(len(emission) + 1)))
        probability = transition[triples][triple] * emission[row, observation][entry]
        state, action, next_state = (column[triple] for column in triples)
        outcomes = Outcomes(state, action, next_state, observation[entry], probability)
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
        *,
        per_outcome: bool = False,
    ) -> Tables:
        """Build the tables from a list of outcomes.

        Args:
            outcomes: Every outcome that can happen, in any order.
            action_counts: Each agent's number of actions.
            observation_counts: Each agent's number of observations.
            rewards: As in `FiniteGame.from_arrays`. With `per_outcome`, of shape (outcomes,) for a
                common reward, or (outcomes, agents).
            start: As in `FiniteGame.from_arrays`.
            potential: As in `FiniteGame.from_arrays`.
            per_outcome: Whether `rewards` has an entry for each outcome.

        Returns:
            The tables, to pass to `FiniteGame`.
        """
        check_flag("per_outcome", per_outcome)
        actions, observations = tuple(map(int, action_counts)), tuple(map(int, observation_counts))
        if not actions or len(actions) != len(observations) or min(actions + observations) < 1:
            raise ValueError(
                "each agent needs at least one action and one observation, got the counts "
                f"{actions} and {observations}"
            )
        first = np.asarray(start, float)
        if not first.size or not first.ndim or first.shape[1:] not in ((), observations):
            raise ValueError(
                f"start must be indexed [state] or [state, each agent's observation], with "
                f"{observations} observations, "
                f"got shape {first.shape}"
            )
        states, joint_actions = len(first), math.prod(actions)
        check_size("pairs of a state and a joint action", states * joint_actions)
        limits = (states, joint_actions, states, math.prod(observations))
        state, action, next_state, observation = (
            _indices(name, column, limit, np.shape(outcomes.probability))
            for name, column, limit in zip(Outcomes._fields, outcomes, limits)
        )
        row, probability = state * joint_actions + action, np.asarray(outcomes.probability, float)
        totals = np.bincount(row, probability, states * joint_actions)
        if not (probability >= 0).all():
            raise ValueError("the outcomes hold a probability that is negative or not a number")
        _check_totals("outcomes", totals.reshape(states, *actions))

        start_probability = _distributions("start", first.ravel())
        first_state, first_observation = np.divmod(np.flatnonzero(start_probability), first[0].size)
        if first.ndim == 1:  # every agent gets one more observation, the blank
            parts = np.unravel_index(observation, observations)
            observations = tuple(count + 1 for count in observations)
            observation = np.asarray(np.ravel_multi_index(parts, observations))
            first_observation = np.full(len(first_state), math.prod(observations) - 1)

        order = np.lexsort((observation, next_state, row))
        order = order[probability[order] > 0]
        offsets = np.searchsorted(row[order], np.arange(len(totals) + 1))
        normalised = (probability / totals[row])[order]
        shape, outcome_rewards = (states, *actions), None
        reward_shape = probability.shape if per_outcome else shape
        payoffs = _payoffs("rewards", rewards, reward_shape, (*reward_shape, len(actions)))
        if per_outcome:
            listed = payoffs.reshape(len(row), -1)[order] + 0.0  # -0.0 and 0.0 are one reward
            # Measured from the row's first outcome, so that a constant reward stays exact.
            payoffs = listed[offsets[:-1]]
            excess = listed - payoffs[row[order]]
            payoffs += np.add.reduceat(excess * normalised[:, None], offsets[:-1])
            if excess.any():
                outcome_rewards = np.zeros((len(order) + len(first_state), len(actions)))
                outcome_rewards[: len(order)] = listed
        if potential is not None:
            potential = _payoffs("potential", potential, shape).reshape(states, -1)
        return cls(
            actions,
            observations,
            np.append(offsets, len(order) + len(first_state)),
            np.append(next_state[order], first_state),
            np.append(observation[order], first_observation),
            np.append(normalised, start_probability[start_probability > 0]),
            np.broadcast_to(
                payoffs.reshape(states, joint_actions, -1), (states, joint_actions, len(actions))
            ),
            potential,
            outcome_rewards,
        )


def entries_of(
    rows: np.ndarray, offsets: np.ndarray, *, limit: int | None = MAX_ENTRIES
) -> tuple[np.ndarray, np.ndarray]:
    """List the entries of some rows of a sparse table.

    Args:
        rows: The numbers of the rows, of shape (n,).
        offsets: Row k holds the entries from `offsets[k]` up to `offsets[k + 1]`.
        limit: The most entries to list before raising `TooLarge`; None for no limit.

    Returns:
        For each entry, the position of its row in `rows`, and its own index in the table.

    >>> entries_of(np.array([2, 0]), offsets=np.array([0, 1, 3, 5]))
    (array([0, 0, 1]), array([3, 4, 0]))
    """
    counts = offsets[rows + 1] - offsets[rows]
    if limit is not None:
        check_size("outcomes", int(counts.sum()), limit)
    owner = np.arange(len(rows)).repeat(counts)
    return owner, np.arange(len(owner)) + (offsets[rows] - counts.cumsum() + counts)[owner]


def check_size(what: str, size: int, limit: int = MAX_ENTRIES) -> None:
    """Raise `TooLarge` for a table that would not fit, before it is built.

    Args:
        what: What the entries are, for the error.
        size: Their number.
        limit: The most that fit.

    >>> check_size("states", 1000)
    """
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
