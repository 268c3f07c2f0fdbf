"""A game's outcomes in two stages, the next state and then the observation, for the kernels.

An *arrival* is a joint action and a next state, with the distribution of the joint observation
there. Many states lead to the same one, so a step costs the sum of the two stages and not their
product. The start counts as one more state, the last, in which every action does the same.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fsc_baselines.numbering import distinct
from fsc_wrappers.games import Tables, entries_of

Arrays = tuple[np.ndarray, ...]


class Rules(NamedTuple):
    """Plain tuples, as Numba takes them."""

    transitions: Arrays  # offsets by joint action and then state; arrivals; probabilities
    arrivals: Arrays  # offsets by joint action; next states
    emissions: Arrays  # offsets by arrival; joint observations; probabilities
    rewards: np.ndarray  # (states + 1, joint actions)


def rules_of(tables: Tables, rewards: np.ndarray) -> Rules:
    """Split the outcomes of `tables`. `rewards` has the shape (states, joint actions)."""
    states, actions = tables.states + 1, tables.joint_actions
    rows = np.arange(states * actions).reshape(states, actions).T.ravel()
    row, entry = entries_of(np.minimum(rows, tables.start_row), tables.offsets, limit=None)
    keys = row * states + tables.next_state[entry]
    order = keys.argsort(kind="stable")
    entry, keys = entry[order], keys[order]
    is_first = np.append(True, keys[1:] != keys[:-1])
    starts = np.flatnonzero(is_first)
    row, next_state = np.divmod(keys[starts], states)
    moves = np.add.reduceat(tables.probability[entry], starts)
    observation = tables.observation[entry].astype(np.int64)
    emitted = tables.probability[entry] / moves[is_first.cumsum() - 1]

    # Equal distributions are found by a sum of random words, one for each distinct entry.
    kinds = distinct(observation, np.round(emitted * 2.0**44).astype(np.int64))[1]
    words = np.random.default_rng(0).integers(2**63, size=kinds.max() + 1)
    digests = np.add.reduceat(words[kinds], starts)
    examples, arrival = distinct(row // states, next_state, digests)  # numbered in order of action
    ends = np.append(starts, len(entry))
    _, kept = entries_of(examples, ends, limit=None)
    return Rules(
        (row.searchsorted(np.arange(len(rows) + 1)), arrival, moves),
        ((row[examples] // states).searchsorted(np.arange(actions + 1)), next_state[examples]),
        (np.append(0, np.diff(ends)[examples].cumsum()), observation[kept], emitted[kept]),
        np.vstack([rewards, np.zeros(actions)]),
    )
