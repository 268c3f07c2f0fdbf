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

from fsc_baselines.exact.model.branches import Branches
from fsc_baselines.exact.model.memories import PackedMemory
from fsc_baselines.numbering import Numbering
from fsc_wrappers.games import Tables, TooLarge, entries_of

MAX_PAIRS = 4_000_000  # of a reduced state and a joint choice
MAX_LINKS = 16_000_000
MAX_NUMBERS = 100_000_000  # that pass through the memory's update
MAX_DEPTH = 5_000
_CHUNK = 1_000_000  # numbers updated at a time


def check_fits(what: str, size: int, limit: int) -> None:
    """Raise `TooLarge` if `size` is above `limit`."""
    if size > limit:
        raise TooLarge(f"it has at least {size:,} {what}, and {limit:,} fit")


@dataclass(frozen=True, eq=False)
class Graph:
    """Vertices are numbered in the order first reached. Afterstate 0 is the start of an episode.

    Agent i's information state is numbered `view * observation_counts[i] + observation`.
    """

    tables: Tables
    memory: PackedMemory
    horizon: int | None
    rewards: np.ndarray  # (branches, agents)
    reduced_state_carried: np.ndarray
    reduced_state_observations: np.ndarray  # (reduced states, agents)
    row_branches: int  # the branches of each row of the tables
    after: np.ndarray  # (reduced states, joint choices, branches x losses): the afterstate
    after_probability: np.ndarray  # of the same shape; it sums to 1 over the last axis
    afterstate_branch: np.ndarray
    afterstate_memory: np.ndarray  # this and the next: -1 at the horizon
    afterstate_reduced: np.ndarray
    outcome_offsets: np.ndarray  # each reduced afterstate's range in the next two
    outcome_reduced_state: np.ndarray
    outcome_probability: np.ndarray
    memory_carried: np.ndarray
    memory_views: np.ndarray  # (memories, agents)
    views: list[np.ndarray]  # for each agent, its columns of the memory

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The numbers of information states and of choices of each agent."""
        counts = zip(self.views, self.tables.observation_counts, self.memory.choice_counts)
        return [(len(views) * count, choices) for views, count, choices in counts]

    def outcomes(self, afterstates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each outcome: its afterstate's position, its reduced state and its probability."""
        owner, entry = entries_of(
            self.afterstate_reduced[afterstates], self.outcome_offsets, limit=None
        )
        return owner, self.outcome_reduced_state[entry], self.outcome_probability[entry]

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

    def information(self, memories: np.ndarray, reduced_states: np.ndarray) -> np.ndarray:
        """Each agent's information state, in shape (len(memories), agents)."""
        views = self.memory_views[memories] * self.tables.observation_counts
        return np.asarray(views + self.reduced_state_observations[reduced_states])


def explore(
    tables: Tables,
    memory: PackedMemory,
    branches: Branches,
    horizon: int | None,
    max_pairs: int = MAX_PAIRS,
) -> Graph:
    """Build the graph by following every choice and outcome from the start."""
    return _Explorer(tables, memory, branches).run(horizon, max_pairs)


class _Explorer:
    def __init__(self, tables: Tables, memory: PackedMemory, branches: Branches) -> None:
        self._tables = tables
        self._memory = memory
        self._branches = branches
        # A padding branch repeats its row's first, so that it leads to no new afterstate.
        numbers = np.arange(branches.probability.size).reshape(branches.probability.shape)
        self._row_branches = np.where(branches.probability > 0, numbers, numbers[:, :1])
        self._carried = Numbering(len(memory.carried))
        self._views = [Numbering(len(columns)) for columns in memory.views]
        self._memories = Numbering(1 + len(memory.views))
        self._afterstates = Numbering(2)  # memory, branch
        self._reduced_afterstates = Numbering(2)  # carried, branch
        self._reduced_states = Numbering(3)  # carried, state, observation

    def run(self, horizon: int | None, max_pairs: int) -> Graph:
        tables, memory, branches = self._tables, self._memory, self._branches
        offsets = branches.offsets
        shape = len(memory.joint_actions), branches.width * len(memory.losses)
        self._afterstates.add(self._number(memory.initial[None]), self._row_branches[-1, :1])
        after, reduced_afterstates, entries, outcomes = [], [], [], []
        afterstates_done = reduced_afterstates_done = reduced_states_done = links = depth = 0
        while depth != horizon and afterstates_done < len(self._afterstates):
            depth += 1
            check_fits("steps before its memory stops reaching new states", depth, MAX_DEPTH)
            memories, taken = self._afterstates.rows[afterstates_done:].T
            afterstates_done = len(self._afterstates)
            reduced_afterstates.append(
                self._reduced_afterstates.add(self._memories.rows[memories, 0], taken)
            )
            carried, taken = self._reduced_afterstates.rows[reduced_afterstates_done:].T
            reduced_afterstates_done = len(self._reduced_afterstates)
            links += int((offsets[taken + 1] - offsets[taken]).sum())
            check_fits("transitions", links, 2 * max_pairs)
            owner, entry = entries_of(taken, offsets)
            reached = (carried[owner], branches.next_state[entry], branches.observation[entry])
            entries.append(entry)
            outcomes.append(self._reduced_states.add(*reached))
            pairs = len(self._reduced_states) * shape[0] * shape[1]
            check_fits("pairs of a joint state and a joint action", pairs, max_pairs)
            check_fits("numbers in its memories", pairs * len(memory.initial), MAX_NUMBERS)
            after.append(
                self._choose(self._reduced_states.rows[reduced_states_done:], depth == horizon)
            )
            reduced_states_done = len(self._reduced_states)
        reduced_afterstates.append(np.full(len(self._afterstates) - afterstates_done, -1))
        sizes = np.diff(offsets)[self._reduced_afterstates.rows[:, 1]]
        observations = np.unravel_index(self._reduced_states.rows[:, 2], tables.observation_counts)
        probability = np.broadcast_to(
            np.tile(memory.losses, branches.width), (len(self._reduced_states), *shape)
        )
        if branches.width > 1:
            first_rows = self._reduced_states.rows[:, 1:2] * tables.joint_actions
            by_branch = branches.probability[first_rows + memory.joint_actions]
            probability = probability * by_branch.repeat(len(memory.losses), axis=-1)
        return Graph(
            tables=tables,
            memory=memory,
            horizon=horizon,
            rewards=branches.rewards,
            row_branches=branches.width,
            reduced_state_carried=self._reduced_states.rows[:, 0].copy(),
            reduced_state_observations=np.column_stack(observations),
            after=np.concatenate(after).reshape(-1, *shape),
            after_probability=probability,
            afterstate_branch=self._afterstates.rows[:, 1].copy(),
            afterstate_memory=self._afterstates.rows[:, 0].copy(),
            afterstate_reduced=np.concatenate(reduced_afterstates),
            outcome_offsets=np.append(0, sizes.cumsum()),
            outcome_reduced_state=np.concatenate(outcomes),
            outcome_probability=branches.outcome_probability[np.concatenate(entries)],
            memory_carried=self._memories.rows[:, 0].copy(),
            memory_views=self._memories.rows[:, 1:].copy(),
            views=[views.rows for views in self._views],
        )

    def _choose(self, reduced_states: np.ndarray, is_last: bool) -> np.ndarray:
        """The afterstate of each reduced state, joint choice, branch and loss, in one array."""
        memory, losses = self._memory, len(self._memory.losses)
        width = self._branches.width * losses
        total = len(reduced_states) * len(memory.joint_actions)
        afterstates = np.empty((total, width), np.int64)
        size = _CHUNK // (max(len(memory.initial), 10) * width) + 1
        for start in range(0, total, size):
            pairs = np.arange(start, min(start + size, total)).repeat(width)
            reduced_state, choice = np.divmod(pairs, len(memory.joint_actions))
            carried, state, observation = reduced_states[reduced_state].T
            rows = (
                state[::width] * self._tables.joint_actions + memory.joint_actions[choice[::width]]
            )
            taken = self._row_branches[rows].repeat(losses)
            memories = np.full(len(taken), -1)
            if not is_last:
                old = np.tile(memory.initial, (len(taken), 1))
                old[:, memory.carried] = self._carried.rows[carried]
                rewards, loss = self._branches.rewards[taken], np.arange(len(taken)) % losses
                new = memory.update(old, observation, choice, rewards, loss)
                memories = self._number(new)
            afterstates[start : start + size] = self._afterstates.add(memories, taken).reshape(
                -1, width
            )
        return afterstates.ravel()

    def _number(self, rows: np.ndarray) -> np.ndarray:
        views = [known.add(rows[:, own]) for known, own in zip(self._views, self._memory.views)]
        return self._memories.add(self._carried.add(rows[:, self._memory.carried]), *views)
