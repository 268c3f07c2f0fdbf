"""Tabular NPG: eq. (6) of the paper, with advantages estimated from samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fsc_baselines.algos.episodes import episode_metrics
from fsc_baselines.algos.rollout import Collector
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.tabular.samplers import EnvSampler, GraphSampler, Sampler
from fsc_baselines.algos.tabular.table import Table
from fsc_baselines.algos.task import Iteration, Task
from fsc_baselines.policies.parameter_sharing import ParameterSharing
from fsc_baselines.policies.policy import Actor, Policy
from fsc_baselines.policies.table import TableActor
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_wrappers import JointMemory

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
        self._task = task
        self._settings = settings
        self._memory = task.env.memory
        _check_spaces(self._memory)
        self._gae_lambda = _LAMBDA * (1 if (task.horizon or math.inf) <= 10 else 2)
        if settings.gae_lambda is not None:
            self._gae_lambda = settings.gae_lambda
        self._collector = Collector(task, settings.seed)
        self._build(ParameterSharing.of_alike(self._memory, settings.separate))

    def _build(self, sharing: ParameterSharing) -> None:
        task, self._sharing = self._task, sharing
        self.table = Table(
            [memory.spaces.action.count for memory in sharing.memories],
            max(memory.layout.width for memory in sharing.memories),
            len(sharing.actor_of),
            task.horizon and min(task.horizon, _LONGEST_TIMED),
        )
        on_graph = GraphSampler.of(task, self.table, sharing.actor_of)
        self.sampler: Sampler = on_graph or EnvSampler(task, self.table, sharing)

    def collect(self, size: int) -> Iteration:
        """Play at least `size` joint steps, and add them to the table's estimates."""
        steps, episodes, sums = 0, 0, np.zeros(len(self._memory.agents) + 1)
        while steps < size:
            sample = self.sampler.sample(size - steps, self._collector)
            self.table.absorb(sample.batch, self._task.gamma, self._gae_lambda)
            steps, episodes = steps + sample.batch.times.size, episodes + sample.episodes
            sums += sample.sums
        return Iteration(steps, episode_metrics(self._memory, episodes, sums))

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
        keys, memories, actors = self.table.keys.rows, self._sharing.memories, list[Actor]()
        order = keys[:, 0].argsort(kind="stable")
        ends = keys[order, 0].searchsorted(np.arange(1, len(memories)))
        for memory, rows in zip(memories, np.split(order, ends)):
            chances = self.table.probabilities[rows, : memory.spaces.action.count]
            actors.append(TableActor(memory, keys[rows, 1 : 1 + memory.layout.width], chances))
        by_agent = zip(self._memory.agents, self._sharing.actor_of)
        return Policy(self._memory, {agent: actors[number] for agent, number in by_agent})

    def defaults(self) -> dict[str, Any]:
        return {"gae_lambda": self._gae_lambda}

    def snapshot(self) -> Snapshot:
        table = under("table", self.table.snapshot())
        return {"actor_of": self._sharing.actor_of, **self._collector.snapshot(), **table}

    def restore(self, arrays: Snapshot) -> None:
        if not np.array_equal(arrays["actor_of"], self._sharing.actor_of):
            self._build(ParameterSharing(self._memory, arrays["actor_of"].tolist()))
        self._collector.restore(arrays)
        self.table.restore(within("table", arrays))


def _check_spaces(memory: JointMemory) -> None:
    for group in memory.spaces.groups:
        observation, action = group.spaces.observation, group.spaces.action
        needs = f"agent {group.agents[0]!r}: tabular NPG needs"
        if not all(leaf.is_integer for leaf in observation.leaves):
            raise ValueError(
                f"{needs} discrete observations, got {observation.space}; use trpo or npg"
            )
        if action.numeric or action.count > MAX_ACTIONS:
            raise ValueError(
                f"{needs} at most {MAX_ACTIONS:,} discrete actions, got {action.space}"
            )
