"""Two sources of experience for a table: any environment, or a finite game's compiled graph."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_baselines.exact.branches import branches_of
from fsc_baselines.exact.graph import Graph, explore
from fsc_baselines.exact.memories import WrapperMemory, team_rewards
from fsc_baselines.exact.numbering import Numbering
from fsc_baselines.learners.log import Log
from fsc_baselines.learners.tabular_table import Batch, Table
from fsc_baselines.learners.task import Task, check_rewards
from fsc_baselines.policies.table import draw, masked, state_rows
from fsc_wrappers.games.finite import FiniteGame, as_finite, is_finite
from fsc_wrappers.games.tables import TooLarge
from fsc_wrappers.memory.team import TeamState

_CHUNK = 40_000  # agent steps at a time, which keeps a batch in the cache
_MOST_PAIRS = 2_000_000  # so that finding out that a graph is too large takes about a second
_MOST_TABULATED = 256  # joint actions, of a game that does not come as tables


class Sample(NamedTuple):
    """A batch, and the sums over the episodes that ended in it."""

    batch: Batch
    episodes: int
    total_return: float
    total_length: float


class Sampler(Protocol):
    """`least` is the smallest batch worth an update, in joint steps."""

    least: int

    def sample(self, steps: int, rng: np.random.Generator) -> Sample:
        """Play the table's policy for about `steps` joint steps, or for fewer if they are many."""


class CopySampler:
    """Steps the task's copies, whatever they are."""

    def __init__(self, task: Task, table: Table, seats: np.ndarray) -> None:
        self._task = task
        self._table = table
        self._seats = seats
        self.least = 10 * task.copies.num_envs

    def _rows(self, state: TeamState, wanted: np.ndarray) -> np.ndarray:
        """The table's row for each copy and agent that is `wanted`, and -1 for the others."""
        rows = np.full(wanted.shape, -1, np.int32)
        for group, own in zip(self._task.copies.team.groups, state.groups):
            copy, member = wanted[:, group.columns].nonzero()
            agent, states = group.positions[member], state_rows(group.planes(own))[copy, member]
            rows[copy, agent] = self._table.rows(self._seats[agent], states)
        return rows

    def _current(self) -> np.ndarray:
        copies = self._task.copies
        everyone = np.ones((copies.num_envs, len(self._seats)), bool)
        return self._rows(copies.state, everyone if copies.playing is None else copies.playing)

    def sample(self, steps: int, rng: np.random.Generator) -> Sample:
        copies = self._task.copies
        # Returns bootstrap where a rollout stops, so long ones come closer to Monte Carlo.
        longest = max(_CHUNK // (copies.num_envs * len(self._seats)), 100)
        if (horizon := self._task.horizon) and horizon <= longest:
            longest -= longest % horizon
        length = min(-(-steps // copies.num_envs), longest)
        log, rows, times = Log(self._task, length), [self._current()], []
        actions = np.zeros(log.rewards.shape, np.int32)
        for t in range(length):
            planes = []
            for number, group in enumerate(copies.team.groups):
                codec, masks, own = (
                    group.senses.action,
                    copies.masks(number),
                    rows[t][:, group.columns],
                )
                weights = self._table.probabilities[own.ravel().clip(0), : codec.count]
                weights = masked(
                    weights, None if masks is None else masks.reshape(own.size, -1), codec
                )
                actions[t][:, group.columns] = chosen = draw(weights.T, rng).reshape(own.shape)
                planes.append((np.stack(np.unravel_index(chosen, codec.sizes), axis=-1),))
            times.append(copies.steps)
            log.add(t, copies.step(planes), times[t])
            rows.append(self._current())
        check_rewards(log.rewards, copies.team.agents)
        visited = np.array(rows)
        reached = np.where(log.continues, visited[1:], np.int32(-1))
        for t, state, _ in log.cuts:
            reached[t] = np.where(log.is_cut[t], self._rows(state, log.is_cut[t]), reached[t])
        batch = Batch(visited[:-1], actions, log.rewards, reached, log.continues, np.array(times))
        returns = sum(float(each.mean(axis=1).sum()) for each in log.returns)
        lengths = sum(float(each.sum()) for each in log.lengths)
        return Sample(batch, sum(map(len, log.lengths)), returns, lengths)


class GraphSampler:
    """Plays whole episodes by looking steps up in the graph that the exact solver derives."""

    def __init__(
        self, graph: Graph, memory: WrapperMemory, length: int, table: Table, seats: np.ndarray
    ) -> None:
        self._table = table
        self._length = length
        self._is_cut = graph.horizon != length
        self._draws_branch = graph.after.shape[-1] > 1
        # Agents of one seat share a row wherever their information states are the same.
        self._states, numbers = Numbering(table.keys.rows.shape[1]), []
        for agent, views in enumerate(graph.views):
            states = state_rows(memory.information_states(agent, views))
            padding = np.zeros((len(states), table.keys.rows.shape[1] - 1 - states.shape[1]), int)
            numbers.append(self._states.add(np.full(len(states), seats[agent]), states, padding))
        self.least = max(20_000, 3 * len(self._states))
        self._numbers = np.concatenate(numbers, dtype=np.int32)
        firsts = np.cumsum([0, *map(len, numbers)])[:-1]
        views = (
            graph.memory_views[graph.afterstate_memory] * graph.tables.observation_counts + firsts
        )
        offsets = graph.outcome_offsets
        sums = graph.outcome_probability.cumsum()
        edges, sizes = np.append(0.0, sums)[offsets], np.diff(offsets)
        self._arrays = (
            np.column_stack([graph.afterstate_reduced, graph.afterstate_branch, views]).astype(
                np.int32
            ),
            offsets,
            (sums - edges[:-1].repeat(sizes)) / np.diff(edges).repeat(sizes),
            graph.outcome_reduced_state.astype(np.int32),
            graph.reduced_state_observations.astype(np.int32),
            graph.after.astype(np.int32),
            graph.after_probability[..., :-1].cumsum(axis=-1),
            graph.rewards.astype(np.float32),
            np.array(graph.tables.action_counts),
            self._numbers,
        )
        self._rows = np.zeros(0, np.int32)

    @classmethod
    def of(cls, task: Task, table: Table, seats: np.ndarray) -> GraphSampler | None:
        """The sampler for a task on a finite game, if its graph is small enough."""
        game, team = getattr(task.copies.simulator, "game", None), task.copies.team
        if game is None or game.horizon is None or not is_finite(game):
            return None
        joint_actions = math.prod(
            group.senses.action.count ** len(group.agents) for group in team.groups
        )
        if not isinstance(game, FiniteGame) and joint_actions > _MOST_TABULATED:
            return None
        try:
            finite = as_finite(game)
            memory, rewards = (
                WrapperMemory(finite, team.options),
                team_rewards(finite, team.options),
            )
            branches = branches_of(finite.tables, rewards, by_reward=True)
            depth = game.horizon + (task.horizon is None)  # a time limit needs the state after it
            graph = explore(finite.tables, memory, branches, depth, _MOST_PAIRS)
        except TooLarge:
            return None
        return cls(graph, memory, game.horizon, table, seats)

    def sample(self, steps: int, rng: np.random.Generator) -> Sample:
        table, length, agents = self._table, self._length, self._arrays[0].shape[1] - 2
        if not len(self._rows):  # only now, as a checkpoint may have filled the table
            self._rows = table.keys.find(self._states.rows).astype(np.int32)
        episodes = -(-min(steps, _CHUNK // agents) // length)
        rows, actions = np.full((2, length + 1, episodes, agents), -1, np.int32)
        rewards = np.empty((length, episodes, agents), np.float32)
        draws = rng.random((length + self._is_cut, episodes, agents + 1 + self._draws_branch))
        policy = (self._rows, table.probabilities, len(table))
        new = self._states.rows[_play(*self._arrays, *policy, draws, rows, actions, rewards)]
        table.rows(new[:, 0], new[:, 1:])
        continues = np.ones(rewards.shape, bool)
        times = np.arange(length).repeat(episodes).reshape(length, episodes)
        batch = Batch(rows[:-1], actions[:-1], rewards, rows[1:], continues, times)
        return Sample(batch, episodes, float(rewards.sum(dtype=float)) / agents, length * episodes)


@compiled(
    "i4[::1](i4[:, ::1], i8[::1], f8[::1], i4[::1], i4[:, ::1], i4[:, :, ::1], f8[:, :, ::1],"
    "f4[:, ::1], i8[::1], i4[::1], i4[::1], f8[:, ::1], i8, f8[:, :, ::1], i4[:, :, ::1],"
    "i4[:, :, ::1], f4[:, :, ::1])",
)
def _play(
    afterstates: np.ndarray,
    offsets: np.ndarray,
    ends: np.ndarray,
    reduced_states: np.ndarray,
    observations: np.ndarray,
    after: np.ndarray,
    branch_ends: np.ndarray,
    branch_rewards: np.ndarray,
    counts: np.ndarray,
    numbers: np.ndarray,
    table_rows: np.ndarray,
    probabilities: np.ndarray,
    known: int,
    draws: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
) -> np.ndarray:
    """Fill `rows`, `actions` and `rewards`. Returns the states that were given new rows, in order.

    The episodes advance side by side, so that the processor can overlap their cache misses.
    """
    _, episodes, agents = rows.shape
    new, added = np.empty(rows.size, np.int32), 0
    afterstate, reduced_state = np.zeros(episodes, np.int32), np.zeros(episodes, np.int32)
    for t in range(len(draws)):
        for episode in range(episodes):
            reduced_afterstate, point = (
                afterstates[afterstate[episode], 0],
                draws[t, episode, agents],
            )
            low = offsets[reduced_afterstate]
            size = offsets[reduced_afterstate + 1] - low
            while size > 1:
                half = size >> 1
                low += half * (ends[low + half - 1] <= point)
                size -= half
            reduced_state[episode] = reduced_states[low]
        for episode in range(episodes):
            for agent in range(agents):
                view = afterstates[afterstate[episode], 2 + agent]
                number = numbers[view + observations[reduced_state[episode], agent]]
                if table_rows[number] < 0:
                    table_rows[number], new[added] = known + added, number
                    added += 1
                rows[t, episode, agent] = table_rows[number]
        if t == len(rewards):
            break
        for episode in range(episodes):
            joint = 0
            for agent in range(agents):
                row, point, action = rows[t, episode, agent], draws[t, episode, agent], 0
                if row >= known:
                    action = int(point * counts[agent])
                else:
                    for lower in range(counts[agent] - 1):
                        point -= probabilities[row, lower]
                        action += point >= 0
                actions[t, episode, agent] = action
                joint = joint * counts[agent] + action
            branch = 0
            for lower in range(after.shape[2] - 1):
                branch += branch_ends[reduced_state[episode], joint, lower] <= draws[t, episode, -1]
            afterstate[episode] = after[reduced_state[episode], joint, branch]
        for episode in range(episodes):
            for agent in range(agents):
                rewards[t, episode, agent] = branch_rewards[
                    afterstates[afterstate[episode], 1], agent
                ]
    return new[:added]
