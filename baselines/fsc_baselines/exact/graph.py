"""Everything that can happen in a finite game played with a finite memory.

The graph has three kinds of vertex:

- A *reduced state* is the hidden state, the joint observation, and the part of the memory that is
  carried on to the next step. It leaves out the oldest slot of a window, which the agents see but
  which the future cannot depend on. Many joint states share one, which keeps the graph small.
- An *afterstate* is the whole memory after a joint choice, with the branch of the game's tables
  that was taken. The next state and observation are not yet drawn.
- A *reduced afterstate* is the carried part of that memory with that branch. Its outcomes are
  reduced states.

A *choice* is an agent's action, together with its next node if it chooses its own memory. A *view*
is the part of the memory that one agent sees.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsc_baselines.exact.branches import Branches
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
    """Vertices are numbered in the order first reached. Afterstate 0 is the start of an episode.

    Agent i's information state is numbered `view * observation_counts[i] + observation`.
    """

    tables: Tables
    memory: JointMemory
    horizon: int | None
    rewards: np.ndarray  # (branches, agents)
    situation_carried: np.ndarray
    situation_observations: np.ndarray  # (situations, agents)
    after: np.ndarray  # (reduced states, joint choices, branches of a row): the afterstate
    after_probability: np.ndarray  # of the same shape; it sums to 1 over the last axis
    result_branch: np.ndarray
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
        """For each outcome: its afterstate's position, its reduced state and its probability."""
        owner, entry = entries_of(self.result_arrival[results], self.arrival_offsets, limit=None)
        return owner, self.outcome_situation[entry], self.outcome_probability[entry]

    def after_by_action(self, agent: int) -> tuple[np.ndarray, np.ndarray]:
        """`after` and `after_probability`, indexed [state, others' choices, own choice, branch]."""
        counts = self.memory.choice_counts
        states, _, width = self.after.shape
        after, probability = (
            np.moveaxis(array.reshape(states, *counts, width), agent + 1, -2).reshape(
                states, -1, counts[agent], width
            )
            for array in (self.after, self.after_probability)
        )
        return after, probability

    def information(self, memories: np.ndarray, situations: np.ndarray) -> np.ndarray:
        """Each agent's information state, in shape (len(memories), agents)."""
        views = self.memory_views[memories] * self.tables.observation_counts
        return np.asarray(views + self.situation_observations[situations])


def explore(
    tables: Tables,
    memory: JointMemory,
    branches: Branches,
    horizon: int | None,
    max_pairs: int = MAX_PAIRS,
) -> Graph:
    """Build the graph by following every choice and outcome from the start."""
    return _Explorer(tables, memory, branches).run(horizon, max_pairs)


class _Explorer:
    def __init__(self, tables: Tables, memory: JointMemory, branches: Branches) -> None:
        self._tables = tables
        self._memory = memory
        self._branches = branches
        # A padding branch repeats its row's first, so that it leads to no new afterstate.
        numbers = np.arange(branches.probability.size).reshape(branches.probability.shape)
        self._row_branches = np.where(branches.probability > 0, numbers, numbers[:, :1])
        self._carried = Numbering(len(memory.carried))
        self._views = [Numbering(len(columns)) for columns in memory.views]
        self._memories = Numbering(1 + len(memory.views))
        self._results = Numbering(2)  # memory, branch
        self._arrivals = Numbering(2)  # carried, branch
        self._situations = Numbering(3)  # carried, state, observation

    def run(self, horizon: int | None, max_pairs: int) -> Graph:
        tables, memory, branches = self._tables, self._memory, self._branches
        offsets, shape = branches.offsets, (len(memory.moves), branches.width)
        self._results.add(self._number(memory.initial[None]), self._row_branches[-1, :1])
        after, arrivals, entries, outcomes = [], [], [], []
        results_done = arrivals_done = situations_done = links = depth = 0
        while depth != horizon and results_done < len(self._results):
            depth += 1
            check_fits("steps before its memory stops reaching new states", depth, MAX_DEPTH)
            memories, taken = self._results.rows[results_done:].T
            results_done = len(self._results)
            arrivals.append(self._arrivals.add(self._memories.rows[memories, 0], taken))
            carried, taken = self._arrivals.rows[arrivals_done:].T
            arrivals_done = len(self._arrivals)
            links += int((offsets[taken + 1] - offsets[taken]).sum())
            check_fits("transitions", links, 2 * max_pairs)
            owner, entry = entries_of(taken, offsets)
            reached = (carried[owner], branches.next_state[entry], branches.observation[entry])
            entries.append(entry)
            outcomes.append(self._situations.add(*reached))
            pairs = len(self._situations) * shape[0] * shape[1]
            check_fits("pairs of a joint state and a joint action", pairs, max_pairs)
            check_fits("numbers in its memories", pairs * len(memory.initial), MAX_NUMBERS)
            after.append(self._choose(self._situations.rows[situations_done:], depth == horizon))
            situations_done = len(self._situations)
        arrivals.append(np.full(len(self._results) - results_done, -1))
        sizes = np.diff(offsets)[self._arrivals.rows[:, 1]]
        seen = np.unravel_index(self._situations.rows[:, 2], tables.observation_counts)
        probability = np.broadcast_to(1.0, (len(self._situations), *shape))
        if branches.width > 1:
            first_rows = self._situations.rows[:, 1:2] * tables.joint_actions
            probability = branches.probability[first_rows + memory.moves]
        return Graph(
            tables=tables,
            memory=memory,
            horizon=horizon,
            rewards=branches.rewards,
            situation_carried=self._situations.rows[:, 0].copy(),
            situation_observations=np.column_stack(seen),
            after=np.concatenate(after).reshape(-1, *shape),
            after_probability=probability,
            result_branch=self._results.rows[:, 1].copy(),
            result_memory=self._results.rows[:, 0].copy(),
            result_arrival=np.concatenate(arrivals),
            arrival_offsets=np.append(0, sizes.cumsum()),
            outcome_situation=np.concatenate(outcomes),
            outcome_probability=branches.outcome_probability[np.concatenate(entries)],
            memory_carried=self._memories.rows[:, 0].copy(),
            memory_views=self._memories.rows[:, 1:].copy(),
            views=[views.rows for views in self._views],
        )

    def _choose(self, situations: np.ndarray, is_last: bool) -> np.ndarray:
        """The afterstate of each reduced state, joint choice and branch, as a flat array."""
        memory, width = self._memory, self._branches.width
        total = len(situations) * len(memory.moves)
        results = np.empty((total, width), np.int64)
        size = _CHUNK // (max(len(memory.initial), 10) * width) + 1
        for start in range(0, total, size):
            pairs = np.arange(start, min(start + size, total)).repeat(width)
            situation, choice = np.divmod(pairs, len(memory.moves))
            carried, state, observation = situations[situation].T
            rows = state[::width] * self._tables.joint_actions + memory.moves[choice[::width]]
            taken = self._row_branches[rows].ravel()
            memories = np.full(len(taken), -1)
            if not is_last:
                old = np.tile(memory.initial, (len(taken), 1))
                old[:, memory.carried] = self._carried.rows[carried]
                new = memory.update(old, observation, choice, self._branches.rewards[taken])
                memories = self._number(new)
            results[start : start + size] = self._results.add(memories, taken).reshape(-1, width)
        return results.ravel()

    def _number(self, rows: np.ndarray) -> np.ndarray:
        views = [known.add(rows[:, own]) for known, own in zip(self._views, self._memory.views)]
        return self._memories.add(self._carried.add(rows[:, self._memory.carried]), *views)
