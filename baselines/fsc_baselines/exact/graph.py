"""Everything that can happen in a finite game played with a finite memory.

A step passes through three kinds of thing:

- a *situation* is the hidden state, the joint observation, and what the memory will carry on. It
  leaves out the oldest slot of a window, which the agents see but which the future cannot depend
  on. So many joint information states share one situation, and that is what keeps the graph small;
- a *result* is the whole memory after a joint choice, with the row of the game's table just played;
- an *arrival* is the carried part of that memory with that row. Its outcomes are situations.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsc_baselines.exact.memories import JointMemory
from fsc_baselines.exact.numbering import Numbering
from fsc_wrappers.games.tables import Tables, TooLarge, entries_of

MAX_PAIRS = 4_000_000  # of a situation and a joint choice
MAX_LINKS = 16_000_000
MAX_NUMBERS = 100_000_000  # that pass through the memory's update
MAX_DEPTH = 5_000
_CHUNK = 1_000_000  # numbers updated at a time


def check_fits(what: str, size: int, limit: int) -> None:
    """Refuse to go on to something past its limit."""
    if size > limit:
        raise TooLarge(f"it has at least {size:,} {what}, and {limit:,} fit")


@dataclass(frozen=True, eq=False)
class Graph:
    """Things are numbered in the order first reached. Result 0 is the start of an episode.

    Agent i's information state is numbered `view * observation_counts[i] + observation`.
    """

    tables: Tables
    memory: JointMemory
    horizon: int | None
    rewards: np.ndarray  # (rows of the game's table, agents); the start's row pays nothing
    situation_carried: np.ndarray
    situation_observations: np.ndarray  # (situations, agents)
    after: np.ndarray  # (situations, joint choices): the result
    result_row: np.ndarray
    result_memory: np.ndarray  # -1 where the horizon ends the episode, as for `result_arrival`
    result_arrival: np.ndarray
    arrival_offsets: np.ndarray  # into the next two
    outcome_situation: np.ndarray
    outcome_probability: np.ndarray
    memory_carried: np.ndarray
    memory_views: np.ndarray  # (memories, agents)
    views: list[np.ndarray]  # for each agent, its columns of the memory

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The numbers of information states and of choices of each agent."""
        counts = zip(self.views, self.tables.observation_counts, self.memory.choice_counts)
        return [(len(views) * sights, choices) for views, sights, choices in counts]

    def outcomes(self, results: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each outcome of some results: the result's position, the situation, the chance."""
        owner, entry = entries_of(self.result_arrival[results], self.arrival_offsets, limit=None)
        return owner, self.outcome_situation[entry], self.outcome_probability[entry]

    def information(self, memories: np.ndarray, situations: np.ndarray) -> np.ndarray:
        """Each agent's information state, in shape (len(memories), agents)."""
        views = self.memory_views[memories] * self.tables.observation_counts
        return np.asarray(views + self.situation_observations[situations])


def explore(
    tables: Tables,
    memory: JointMemory,
    rewards: np.ndarray,
    horizon: int | None,
    max_pairs: int = MAX_PAIRS,
) -> Graph:
    """Follow every choice from the start. `rewards` are the ones that the agents are paid."""
    return _Explorer(tables, memory, rewards).run(horizon, max_pairs)


class _Explorer:
    def __init__(self, tables: Tables, memory: JointMemory, rewards: np.ndarray) -> None:
        self._tables = tables
        self._memory = memory
        self._rewards = np.vstack([rewards.reshape(tables.start_row, -1), 0 * rewards[0, 0]])
        self._carried = Numbering(len(memory.carried))
        self._views = [Numbering(len(columns)) for columns in memory.views]
        self._memories = Numbering(1 + len(memory.views))
        self._results = Numbering(2)  # memory, row
        self._arrivals = Numbering(2)  # carried, row
        self._situations = Numbering(3)  # carried, state, observation

    def run(self, horizon: int | None, max_pairs: int) -> Graph:
        tables, memory = self._tables, self._memory
        self._results.add(self._number(memory.initial[None]), np.array([tables.start_row]))
        after, arrivals, entries, outcomes = [], [], [], []
        results_done = arrivals_done = situations_done = links = depth = 0
        while depth != horizon and results_done < len(self._results):
            depth += 1
            check_fits("steps before its memory stops reaching new states", depth, MAX_DEPTH)
            memories, rows = self._results.rows[results_done:].T
            results_done = len(self._results)
            arrivals.append(self._arrivals.add(self._memories.rows[memories, 0], rows))
            carried, rows = self._arrivals.rows[arrivals_done:].T
            arrivals_done = len(self._arrivals)
            links += int((tables.offsets[rows + 1] - tables.offsets[rows]).sum())
            check_fits("transitions", links, 2 * max_pairs)
            owner, entry = entries_of(rows, tables.offsets)
            reached = (carried[owner], tables.next_state[entry], tables.observation[entry])
            entries.append(entry)
            outcomes.append(self._situations.add(*reached))
            pairs = len(self._situations) * len(memory.moves)
            check_fits("pairs of a joint state and a joint action", pairs, max_pairs)
            check_fits("numbers in its memories", pairs * len(memory.initial), MAX_NUMBERS)
            after.append(self._choose(self._situations.rows[situations_done:], depth == horizon))
            situations_done = len(self._situations)
        arrivals.append(np.full(len(self._results) - results_done, -1))
        sizes = np.diff(tables.offsets)[self._arrivals.rows[:, 1]]
        seen = np.unravel_index(self._situations.rows[:, 2], tables.observation_counts)
        return Graph(
            tables=tables,
            memory=memory,
            horizon=horizon,
            rewards=self._rewards,
            situation_carried=self._situations.rows[:, 0].copy(),
            situation_observations=np.column_stack(seen),
            after=np.concatenate(after).reshape(-1, len(memory.moves)),
            result_row=self._results.rows[:, 1].copy(),
            result_memory=self._results.rows[:, 0].copy(),
            result_arrival=np.concatenate(arrivals),
            arrival_offsets=np.append(0, sizes.cumsum()),
            outcome_situation=np.concatenate(outcomes),
            outcome_probability=tables.probability[np.concatenate(entries)],
            memory_carried=self._memories.rows[:, 0].copy(),
            memory_views=self._memories.rows[:, 1:].copy(),
            views=[views.rows for views in self._views],
        )

    def _choose(self, situations: np.ndarray, is_last: bool) -> np.ndarray:
        """The result of each joint choice in each situation."""
        memory, total = self._memory, len(situations) * len(self._memory.moves)
        results = np.empty(total, np.int64)
        size = _CHUNK // max(len(memory.initial), 10) + 1
        for start in range(0, total, size):
            situation, choice = np.divmod(
                np.arange(start, min(start + size, total)), len(memory.moves)
            )
            carried, state, observation = situations[situation].T
            rows = state * self._tables.joint_actions + memory.moves[choice]
            memories = np.full(len(rows), -1)
            if not is_last:
                old = np.tile(memory.initial, (len(rows), 1))
                old[:, memory.carried] = self._carried.rows[carried]
                new = memory.update(old, observation, choice, self._rewards[rows])
                memories = self._number(new)
            results[start : start + size] = self._results.add(memories, rows)
        return results

    def _number(self, rows: np.ndarray) -> np.ndarray:
        views = [known.add(rows[:, own]) for known, own in zip(self._views, self._memory.views)]
        return self._memories.add(self._carried.add(rows[:, self._memory.carried]), *views)
