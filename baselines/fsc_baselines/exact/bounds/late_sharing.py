"""The most that any memory can earn: the optimum when everything is shared one step late.

All agents then hold one belief about the last state, and each knows its own current observation
besides. So each step is a Bayesian game, which is solved by listing the agents' decision rules.
No option of the wrappers tells an agent more than this.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_baselines.exact.bounds.beliefs import BeliefModel, Successors, tightest_bound
from fsc_baselines.exact.bounds.budget import deadline
from fsc_baselines.exact.model.graph import check_fits
from fsc_baselines.exact.model.memories import team_rewards
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.numbering import Numbering
from fsc_wrappers import Options
from fsc_wrappers.games import MAX_ENTRIES, entries_of

_MAX_WORK = 1e6  # decision rules times joint observations, in one Bayesian game


class UpperBound(NamedTuple):
    """`value` is always a bound. With `is_exact` it is the optimum itself under late sharing."""

    value: float
    is_exact: bool


def late_sharing_bound(
    problem: Problem,
    options: Options | None = None,
    *,
    agent: int | None = None,
    cpu_seconds: float = 5.0,
) -> UpperBound:
    """Bound the mean value over agents, or the value of one, under any memory.

    Of `options`, only `reward` and `remember_rewards` matter.
    """
    model = _LateSharing(problem, options or Options(), agent)
    value, is_exact = tightest_bound(model, deadline(cpu_seconds))
    return UpperBound(value, is_exact and not model.is_relaxed)


class _LateSharing(BeliefModel):
    def __init__(self, problem: Problem, options: Options, agent: int | None) -> None:
        self._tables = tables = problem.game.tables
        self.horizon, self.discount = problem.horizon, problem.discount
        self.actions, self.start = tables.joint_actions, tables.states
        self.branching = float(np.diff(tables.offsets).mean())
        self.is_relaxed = False
        rewards = problem.rewards(options)
        objective = rewards.mean(axis=-1) if agent is None else rewards[..., agent]
        self.rewards = np.vstack([objective, np.zeros(self.actions)])
        self._rows = tables.outcome_rows()
        self._observed = self._fully_observed()

        types: np.ndarray = np.column_stack(
            np.unravel_index(tables.observation, tables.observation_counts)
        )
        if options.remember_rewards:  # an agent's last reward is then one more private observation
            if tables.outcome_rewards is None:
                by_row = rewards.reshape(tables.start_row, -1)
                observed = np.vstack([by_row, by_row[0]])[self._rows]
            else:
                observed = team_rewards(problem.game, options)(tables.outcome_rewards)
            types += np.unique(observed).searchsorted(observed) * tables.observation_counts
        observations = Numbering(types.shape[1])
        self._observation = observations.add(types)
        self._types = observations.rows

    def _fully_observed(self) -> np.ndarray:
        """Q for a team that sees the state: one table for each step, or one if there is no end."""
        tables, q = self._tables, self.rewards[:-1]
        check_fits("values over all its steps", (self.horizon or 1) * q.size, 5 * MAX_ENTRIES)

        def earlier(q: np.ndarray) -> np.ndarray:
            ahead = np.bincount(self._rows, tables.probability * q.max(axis=1)[tables.next_state])
            return np.asarray(self.rewards[:-1] + self.discount * ahead[:-1].reshape(q.shape))

        if self.horizon is not None:
            steps = [q]
            for _ in range(self.horizon - 1):
                steps.append(earlier(steps[-1]))
            return np.array(steps[::-1])
        for _ in range(1000):
            old, q = q, earlier(q)
            if np.ptp(q - old) <= 1e-13 * np.abs(q).max():
                break
        return np.asarray(q[None] + (q - old).max() * self.discount / (1 - self.discount))

    def follow(self, states: np.ndarray, actions: np.ndarray) -> Successors:
        tables = self._tables
        rows = states * self.actions + actions
        pair, entry = entries_of(rows, tables.offsets, limit=None)
        return Successors(
            pair, self._observation[entry], tables.next_state[entry], tables.probability[entry]
        )

    def revealed(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.asarray(self._observed[steps, states])

    def choose(
        self,
        offsets: np.ndarray,
        observations: np.ndarray,
        values: np.ndarray,
        is_stale: np.ndarray,
    ) -> np.ndarray:
        chosen, counts = values.argmax(axis=1), np.array(self._tables.action_counts)
        if len(counts) > 1:
            types = self._types[observations]
            self.is_relaxed |= _best_rules(offsets, types, values, is_stale, counts, chosen)
        return np.asarray(chosen)


@compiled()
def _renumber(out: np.ndarray, types: np.ndarray) -> int:
    """Number the distinct types from 0 into `out`, and count them."""
    distinct = np.unique(types)
    out[:] = np.searchsorted(distinct, types)
    return len(distinct)


@compiled("b1(i8[::1], i8[:, ::1], f8[:, ::1], b1[::1], i8[::1], i8[::1])")
def _best_rules(
    offsets: np.ndarray,
    types: np.ndarray,
    values: np.ndarray,
    is_stale: np.ndarray,
    counts: np.ndarray,
    chosen: np.ndarray,
) -> bool:
    """Fill `chosen` with each Bayesian game's best joint actions; the last agent just responds.

    A game with too many rules keeps its entries of `chosen`, as if the agents could see each
    other's observations. Returns whether there was one.
    """
    last, is_relaxed = len(counts) - 1, False
    for game in np.flatnonzero(is_stale):
        first, edges = offsets[game], offsets[game + 1] - offsets[game]
        slots = np.empty((last + 1, edges), np.int64)  # where each edge's action stands in a rule
        limits, work = [1], math.log(edges)
        for agent in range(last):
            distinct = _renumber(slots[agent], types[first : first + edges, agent])
            slots[agent] += len(limits)
            limits.extend([counts[agent]] * distinct)
            work += distinct * math.log(counts[agent])
        if work > math.log(_MAX_WORK):
            is_relaxed = True
            continue
        own = _renumber(slots[last], types[first : first + edges, last])
        sums, others = np.empty((own, counts[last])), np.empty(edges, np.int64)
        rule, best, digit = np.zeros(len(limits), np.int64), -np.inf, 0
        while digit < len(rule):
            sums[:] = 0
            for edge in range(edges):
                joint = 0
                for agent in range(last):
                    joint = (joint + rule[slots[agent, edge]]) * counts[agent + 1]
                others[edge] = joint
                for action in range(counts[last]):
                    sums[slots[last, edge], action] += values[first + edge, joint + action]
            total = 0.0
            for kind in range(own):
                top = sums[kind, 0]
                for action in range(1, counts[last]):
                    top = max(top, sums[kind, action])
                total += top
            if total > best:
                best = total
                for edge in range(edges):
                    chosen[first + edge] = others[edge] + sums[slots[last, edge]].argmax()
            digit = 0
            while digit < len(rule) and rule[digit] + 1 == limits[digit]:
                rule[digit] = 0
                digit += 1
            if digit < len(rule):
                rule[digit] += 1
    return is_relaxed
