"""Two sources of experience for a table: any environment, or a finite game's compiled graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fsc_baselines.algos.rollout import Collector
from fsc_baselines.algos.tabular.table import Batch, Table
from fsc_baselines.algos.task import Task
from fsc_baselines.compiled import compiled
from fsc_baselines.exact.model.branches import branches_of
from fsc_baselines.exact.model.graph import Graph, explore
from fsc_baselines.exact.model.memories import WrapperMemory, team_rewards
from fsc_baselines.numbering import Numbering
from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.policies.table import choose, table_keys
from fsc_wrappers import FiniteGame, JointState
from fsc_wrappers.games import TooLarge, as_finite, is_finite
from fsc_wrappers.spaces import Arrays

_CHUNK = 40_000  # agent steps at a time, which keeps a batch in the cache
_MOST_PAIRS = 2_000_000  # so that finding out that a graph is too large takes about a second
_MOST_TABULATED = 256  # joint actions, of a game that does not come as tables


class Sample(NamedTuple):
    """A batch, and the episodes to report as `EpisodeLog.add` gives them."""

    batch: Batch
    episodes: int
    sums: np.ndarray


class Sampler(Protocol):
    """`least` is the smallest batch worth an update, in joint steps."""

    least: int

    def sample(self, steps: int, collector: Collector) -> Sample:
        """Play the table's policy for about `steps` joint steps, or for fewer if they are many."""


class EnvSampler:
    """Steps the task's copies, whatever they are."""

    def __init__(self, task: Task, table: Table, sharing: ParameterSharing) -> None:
        self._task = task
        self._table = table
        self._sharing = sharing
        self._shape = task.env.num_envs, len(sharing.actor_of)
        self.least = 10 * task.env.num_envs

    def _rows(self, state: JointState, wanted: np.ndarray | None) -> np.ndarray:
        """The table's row for each copy and agent that is `wanted`, and -1 for the others."""
        rows, sharing = np.empty(self._shape, np.int32), self._sharing
        for actor, (agents, states) in enumerate(zip(sharing.agents, sharing.states(state))):
            keys = table_keys(states)
            own = np.full(len(keys), -1)
            chosen = slice(None) if wanted is None else wanted[:, agents].ravel()
            own[chosen] = self._table.rows(np.full(len(keys), actor)[chosen], keys[chosen])
            rows[:, agents] = own.reshape(len(rows), -1)
        return rows

    def sample(self, steps: int, collector: Collector) -> Sample:
        env, table, sharing = self._task.env, self._table, self._sharing
        # Returns bootstrap where a rollout stops, so long ones come closer to Monte Carlo.
        longest = max(_CHUNK // math.prod(self._shape), 100)
        if (horizon := self._task.horizon) and horizon <= longest:
            longest -= longest % horizon
        rows, actions = [], []

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            rows.append(self._rows(state, env.playing))
            actions.append(np.empty(self._shape, np.int32))
            by_actor = []
            for agents, memory, flags in zip(
                sharing.agents, sharing.memories, sharing.masks(masks)
            ):
                codec, own = memory.spaces.action, rows[-1][:, agents].ravel().clip(0)
                chosen = choose(
                    table.probabilities[own, : codec.count], flags, codec, collector.rng
                )
                actions[-1][:, agents] = chosen.reshape(env.num_envs, -1)
                by_actor.append((codec.all_values[chosen],))
            return sharing.actions(by_actor)

        rollout, episodes, sums = collector.collect(act, min(-(-steps // env.num_envs), longest))
        visited = np.array([*rows, self._rows(env.state, env.playing)])
        reached = np.where(rollout.acts_next, visited[1:], np.int32(-1))
        for t, cut in rollout.cut_states.items():
            reached[t] = np.maximum(reached[t], self._rows(cut.next_state, rollout.is_cut[t]))
        continues, times = np.ascontiguousarray(rollout.continues), rollout.times[:-1]
        batch = Batch(visited[:-1], np.array(actions), rollout.rewards, reached, continues, times)
        if rollout.teams is not None or rollout.waiting is not None:
            values = table.next_values(Batch(*batch[:3], batch[0], *batch[4:]))
            if (owed := rollout.owed_values(values, table.next_values(batch))) is not None:
                batch = batch._replace(rewards=batch.rewards + self._task.gamma * owed)
        return Sample(batch, episodes, sums)


class GraphSampler:
    """Plays whole episodes by looking steps up in the graph that the exact solver derives."""

    def __init__(
        self, graph: Graph, memory: WrapperMemory, length: int, table: Table, actors: np.ndarray
    ) -> None:
        self._table = table
        self._length = length
        self._is_cut = graph.horizon != length
        self._draws_branch = graph.after.shape[-1] > 1
        # Agents of one actor share a row wherever their information states are the same.
        self._states, numbers = Numbering(table.keys.rows.shape[1]), []
        for agent, views in enumerate(graph.views):
            states = table_keys(memory.information_states(agent, views))
            padding = np.zeros((len(states), table.keys.rows.shape[1] - 1 - states.shape[1]), int)
            numbers.append(self._states.add(np.full(len(states), actors[agent]), states, padding))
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
            np.ascontiguousarray(graph.rewards, np.float64),
            np.array(memory.choice_counts),
            self._numbers,
        )
        self._rows = np.zeros(0, np.int32)

    @classmethod
    def of(cls, task: Task, table: Table, actors: np.ndarray) -> GraphSampler | None:
        """The sampler for a task on a finite game, if its graph is small enough."""
        game, joint = task.env.env.game, task.env.memory
        if game is None or game.horizon is None or not is_finite(game):
            return None
        joint_actions = math.prod(own.action.count for own in joint.spaces.of_agent)
        if not isinstance(game, FiniteGame) and joint_actions > _MOST_TABULATED:
            return None
        try:
            finite = as_finite(game)
            memory = WrapperMemory(finite, joint.options)
            rewards = team_rewards(finite, joint.options)
            branches = branches_of(finite.tables, rewards, by_reward=True)
            depth = game.horizon + (task.horizon is None)  # a time limit needs the state after it
            graph = explore(finite.tables, memory, branches, depth, _MOST_PAIRS)
        except TooLarge:
            return None
        return cls(graph, memory, game.horizon, table, actors)

    def sample(self, steps: int, collector: Collector) -> Sample:
        rng = collector.rng
        table, length, agents = self._table, self._length, self._arrays[0].shape[1] - 2
        if not len(self._rows):  # only now, as a checkpoint may have filled the table
            self._rows = table.keys.find(self._states.rows).astype(np.int32)
        episodes = -(-min(steps, _CHUNK // agents) // length)
        rows, actions = np.full((2, length + 1, episodes, agents), -1, np.int32)
        rewards = np.empty((length, episodes, agents))
        draws = rng.random((length + self._is_cut, episodes, agents + 1 + self._draws_branch))
        policy = (self._rows, table.probabilities, len(table))
        new = self._states.rows[_play(*self._arrays, *policy, draws, rows, actions, rewards)]
        table.rows(new[:, 0], new[:, 1:])
        continues = np.ones(rewards.shape, bool)
        times = (np.arange(length + 1) % length).repeat(episodes).reshape(-1, episodes)
        sums = np.append(
            np.ones(length * episodes) @ rewards.reshape(-1, agents), length * episodes
        )
        rewards = collector.offsets.subtract(rewards, times[:, :1], everyone_acted=True)
        batch = Batch(rows[:-1], actions[:-1], rewards, rows[1:], continues, times[:-1])
        return Sample(batch, episodes, sums)


@compiled(
    "i4[::1](i4[:, ::1], i8[::1], f8[::1], i4[::1], i4[:, ::1], i4[:, :, ::1], f8[:, :, ::1],"
    "f8[:, ::1], i8[::1], i4[::1], i4[::1], f8[:, ::1], i8, f8[:, :, ::1], i4[:, :, ::1],"
    "i4[:, :, ::1], f8[:, :, ::1])",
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
