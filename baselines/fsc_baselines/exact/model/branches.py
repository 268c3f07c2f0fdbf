"""A game's outcomes grouped by their reward, for memories that read the reward."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsc_baselines.numbering import Numbering
from fsc_wrappers.games import Tables, check_size


class Branches(NamedTuple):
    """A step draws a branch of its row of the tables, which fixes the rewards, then an outcome.

    Branch k of a row is numbered `row * width + k`. A row with fewer than `width` branches is
    padded with empty ones of probability 0.
    """

    probability: np.ndarray  # (rows, width), given the row
    rewards: np.ndarray  # (rows * width, agents); 0 for the start's row
    offsets: np.ndarray  # (rows * width + 1,): each branch's range in the next three
    next_state: np.ndarray
    observation: np.ndarray
    outcome_probability: np.ndarray  # given the branch

    @property
    def width(self) -> int:
        """The most branches that a row has."""
        return int(self.probability.shape[1])


def branches_of(
    tables: Tables, team_rewards: Callable[[np.ndarray], np.ndarray], *, by_reward: bool
) -> Branches:
    """Split each row by its outcomes' rewards, or else keep it whole with the expected reward.

    `team_rewards` applies the `reward` option to an array whose last axis is the agents.
    """
    rows = tables.start_row + 1
    if not by_reward or tables.outcome_rewards is None:
        expected = team_rewards(tables.rewards).reshape(rows - 1, -1)
        rewards = np.vstack([expected, np.zeros_like(expected[0])])
        outcomes = (tables.next_state, tables.observation, tables.probability)
        return Branches(np.ones((rows, 1)), rewards, tables.offsets, *outcomes)

    row, outcome_rewards = tables.outcome_rows(), team_rewards(tables.outcome_rewards)
    # Outcomes come in order of row, so the numbers of one row's branches are consecutive.
    number = Numbering(1 + outcome_rewards.shape[1]).add(row, outcome_rewards.view(np.int64))
    rank = number - number[tables.offsets[row]]
    width = int(rank.max()) + 1
    check_size("triples of a state, a joint action and a reward", rows * width)
    branch = row * width + rank
    totals = np.bincount(branch, tables.probability, rows * width)
    rewards = np.zeros((rows * width, outcome_rewards.shape[1]))
    rewards[branch] = outcome_rewards
    order = branch.argsort(kind="stable")
    return Branches(
        totals.reshape(rows, width),
        rewards,
        branch[order].searchsorted(np.arange(rows * width + 1)),
        tables.next_state[order],
        tables.observation[order],
        (tables.probability / totals[branch])[order],
    )
