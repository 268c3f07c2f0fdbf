"""Tabular NPG: eq. (6) of the paper, with advantages estimated from samples."""

from __future__ import annotations

import math

import numpy as np

from fsc_baselines.learners import snapshots
from fsc_baselines.learners.settings import Training
from fsc_baselines.learners.tabular_samplers import CopySampler, GraphSampler, Sampler
from fsc_baselines.learners.tabular_table import Table
from fsc_baselines.learners.task import Iteration, Task
from fsc_baselines.policies.policy import Actor, Policy
from fsc_baselines.policies.table import TableActor
from fsc_wrappers.memory.group import Group

MAX_ACTIONS = 10_000
_LONGEST_TIMED = 100_000  # the critic knows the step of the episode up to this horizon
_BATCH_GROWTH = 0.02  # a default batch, as a share of the steps so far
_MOST_STEPS = 2_000_000  # that it grows to
_FEWEST_UPDATES = 30  # within total_timesteps
_STEP = 2.0  # the default step size, times the spread of the sampled advantages
_FORGETTING = 6.0  # the share of the logits lost at an update, for each unit of `entropy`
_LAMBDA = 0.4  # up to a horizon of 10, and twice that beyond


class TabularLearner:
    """Every agent adds `step_size` times its estimated advantages to its logits, all at once.

    With `gae_lambda` 1 the estimates are Monte-Carlo, and converge to the exact advantages. Below
    that they lean on a critic, which is less noisy but is biased where memory is too short.
    """

    def __init__(self, task: Task, settings: Training) -> None:
        team = task.copies.team
        self._task = task
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, 1])
        self._groups: list[Group] = []  # of each seat
        self._seats = np.zeros(len(team.agents), np.int64)  # of each agent
        for group in team.groups:
            _check_spaces(group)
            for members in group.positions.reshape((-1, 1) if settings.separate else (1, -1)):
                self._seats[members] = len(self._groups)
                self._groups.append(group)
        self.table = Table(
            [group.senses.action.count for group in self._groups],
            max(group.layout.width for group in self._groups),
            len(team.agents),
            task.horizon and min(task.horizon, _LONGEST_TIMED),
        )
        task.copies.reset(settings.seed)
        parts = (task, self.table, self._seats)
        self.sampler: Sampler = GraphSampler.of(*parts) or CopySampler(*parts)

    def collect(self, size: int) -> Iteration:
        """Play at least `size` joint steps, and add them to the table's estimates."""
        gae_lambda = self._settings.gae_lambda
        if gae_lambda is None:
            gae_lambda = _LAMBDA * (1 if (self._task.horizon or math.inf) <= 10 else 2)
        steps, totals = 0, np.zeros(3)
        while steps < size:
            batch, *sums = self.sampler.sample(size - steps, self._rng)
            self.table.absorb(batch, self._task.gamma, gae_lambda)
            steps += batch.times.size
            totals += sums
        episodes, returns, lengths = totals.tolist()
        if not episodes:
            return Iteration(steps, {})
        means = {"return": returns / episodes, "length": lengths / episodes}
        return Iteration(steps, {**means, "episodes": int(episodes)})

    def iterate(self, steps: int, progress: float) -> Iteration:
        settings = self._settings
        budget = settings.total_timesteps or math.inf
        least = min(self.sampler.least, budget / _FEWEST_UPDATES)
        size = settings.batch_steps or max(least, min(_BATCH_GROWTH * steps, _MOST_STEPS))
        taken, metrics = self.collect(max(1, int(min(size, budget - steps))))
        step_size = settings.step_size or _STEP / (self.table.spread() or 1.0)
        # On a softmax table, an entropy bonus comes to shrinking the logits.
        forget = min(_FORGETTING * settings.entropy * max(1 - progress, 0) ** 2, 1.0)
        kl, entropy = self.table.update(step_size, forget)
        return Iteration(
            taken, {**metrics, "kl": kl, "entropy": entropy, "states": len(self.table)}
        )

    def policy(self) -> Policy:
        keys, actors = self.table.keys.rows, list[Actor]()
        order = keys[:, 0].argsort(kind="stable")
        ends = keys[order, 0].searchsorted(np.arange(1, len(self._groups)))
        for group, rows in zip(self._groups, np.split(order, ends)):
            chances = self.table.probabilities[rows, : group.senses.action.count]
            actors.append(TableActor(group, keys[rows, 1 : 1 + group.layout.width], chances))
        team = self._task.copies.team
        return Policy(team, {agent: actors[seat] for agent, seat in zip(team.agents, self._seats)})

    def snapshot(self) -> snapshots.Arrays:
        copies = snapshots.under("copies", snapshots.save_copies(self._task.copies))
        table = snapshots.under("table", self.table.arrays())
        return {"rng": snapshots.save_rng(self._rng), **copies, **table}

    def restore(self, arrays: snapshots.Arrays) -> None:
        snapshots.restore_rng(self._rng, arrays["rng"])
        snapshots.restore_copies(self._task.copies, snapshots.within("copies", arrays), self._rng)
        self.table.restore(snapshots.within("table", arrays))


def _check_spaces(group: Group) -> None:
    observation, action = group.senses.observation, group.senses.action
    agent = f"agent {group.agents[0]!r}: tabular NPG needs"
    if not all(leaf.is_integer for leaf in observation.leaves):
        raise ValueError(f"{agent} discrete observations, got {observation.space}; use trpo or npg")
    if action.numeric or action.count > MAX_ACTIONS:
        raise ValueError(f"{agent} at most {MAX_ACTIONS:,} discrete actions, got {action.space}")
