"""Learns memory and policy in turn, and keeps the best pair."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fsc_baselines.algos.attempts import Attempt, Build, Record, load_attempts, save_attempts
from fsc_baselines.algos.learned_memory.extraction import Effort, learn_memories
from fsc_baselines.algos.learned_memory.traces import listening_memory, record_traces
from fsc_baselines.algos.named_memories import beside, check_has_windows
from fsc_baselines.algos.settings import DEFAULT_CPU_SECONDS, Training
from fsc_baselines.algos.task import Iteration, Task
from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot, pack_json, unpack_json
from fsc_wrappers import Options

# The share of the budget at which each round ends. Any rest goes to the best pair. Registers differ
# by luck, so they get more rounds.
_ENDS = {"learned": (0.07, 0.28, 0.5, 0.72), "gru": (0.1, 0.35, 1.0)}
_FITTING = 0.1  # of a budget in seconds, for each fit
_FIT_STEPS = 150, 1500  # of Adam: the least and the most, for a budget in steps
_SCORED_SHARE = 0.25  # the end of a round, by which it is judged
_TRACE_NUMBERS = 2**25
_MOST_TRACED = 200_000  # steps of one group's agents
_LONGEST_TRACE = 512
_MOST_FEATURES = 2**15  # that a memory reads at one step


class MemoryLearner:
    """Each round fits new memories to the play of the best policy so far, and learns over them.

    The first round has the windows that were given.
    """

    def __init__(self, build: Build, task: Task, settings: Training) -> None:
        self._given = task.env.memory.options
        check_has_windows(self._given, settings.memory)
        if task.env.env.takes_turns:
            raise ValueError(
                f"memory={settings.memory!r} is for simultaneous moves; give this game a window"
            )
        torch.set_num_threads(settings.threads)
        self._build = build
        self._task = task
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, 3])
        self._listener = listening_memory(task.env.memory)
        if (width := max(x.layout.flat_width for x in self._listener.groups)) > _MOST_FEATURES:
            raise ValueError(
                f"memory={settings.memory!r} reads up to {_MOST_FEATURES:,} numbers at a step, "
                f"and here there are {width:,}. Use a window, or remember, pool or neighbours"
            )
        self._now = self._best = self._attempt(self._given, Record())

    def _attempt(self, options: Options, record: Record) -> Attempt:
        return Attempt(self._build, self._task, self._settings, options, record)

    def iterate(self, steps: int, progress: float) -> Iteration:
        now, ends = self._now.record, _ENDS[self._settings.memory]
        if not now.steps:
            now.began = progress
        is_last = now.number >= len(ends)
        now.done = (progress - now.began) / max(
            (1 if is_last else ends[now.number]) - now.began, 0.02
        )
        if now.done >= 1 and not is_last and ends[now.number] < 1:
            self._keep_the_best()
            if now.number + 1 < len(ends):
                return self._begin_round(now.number + 1, progress)
            self._now = self._best
            self._now.record.number, self._now.record.began = len(ends), progress
            return self.iterate(steps, progress)
        done, is_scored = min(max(now.done, 0), 1), now.done >= 1 - _SCORED_SHARE
        taken, metrics = self._now.iterate((1 + done) / 2 if is_last else done, is_scored)
        return Iteration(taken, {**metrics, "round": now.number})

    def _keep_the_best(self) -> None:
        last = self._now
        if last.record.score >= self._best.record.score or not self._best.record.number:
            last, self._best = self._best, last
        if last is not self._best:
            last.env.close()

    def _begin_round(self, number: int, progress: float) -> Iteration:
        """Fit the next memories. The steps that this takes count as the run's."""
        env, listener = self._best.env, self._listener
        length = self._task.horizon or 2 * self._best.record.length or _LONGEST_TRACE
        length = int(min(length, _LONGEST_TRACE))
        numbers = sum(2 * listener.of(agent).layout.flat_width for agent in listener.agents)
        agents = max(len(group.agents) for group in listener.spaces.groups)
        wanted = min(self._now.record.steps, _TRACE_NUMBERS / numbers, _MOST_TRACED / agents)
        shape = max(math.ceil(wanted / (env.num_envs * length)), 1), length
        policy = self._best.learner.policy()
        traces = record_traces(env, policy, listener, shape, self._task.gamma, self._rng)

        given, effort = self._given, self._effort(len(traces))
        local: dict[Any, Any] = {}
        shared: dict[Any, Any] = {}
        for group, trace in zip(listener.spaces.groups, traces):
            memories, keeps = learn_memories(
                trace, given.longest_window, self._settings, effort, self._rng
            )
            for name, chosen, window in (
                ("local", local, given.longest_window * keeps),
                ("shared", shared, given.shared_length * keeps),
            ):
                if name in memories:
                    chosen |= dict.fromkeys(group.agents, beside(window, [memories[name]]))
        everyone = len(listener.agents)
        options = replace(given, window=0, shared_window=None)
        options = replace(
            options, local=_simplest(local, everyone), shared=_simplest(shared, everyone)
        )
        self._now = self._attempt(options, Record(number, progress))
        return Iteration(math.prod(shape) * env.num_envs, {"round": number})

    def _effort(self, groups: int) -> Effort:
        """With a budget in steps the fit is counted in steps too, so that a seed repeats."""
        total, seconds = self._settings.total_timesteps, self._settings.cpu_seconds
        if total is None:
            return Effort(4 * _FIT_STEPS[1], _FITTING * (seconds or DEFAULT_CPU_SECONDS) / groups)
        return Effort(int(np.clip(total / 2000, *_FIT_STEPS)), (seconds or math.inf) * _FITTING)

    def policy(self) -> Policy:
        return self._leader().learner.policy()

    def defaults(self) -> dict[str, Any]:
        return self._leader().learner.defaults()

    def _leader(self) -> Attempt:
        now, best = self._now.record, self._best.record
        is_ahead = now.score > best.score or (now.episodes and not best.number)
        return self._now if is_ahead else self._best

    def snapshot(self) -> Snapshot:
        attempts = list({id(x): x for x in (self._best, self._now)}.values())
        return {"rng": pack_json(self._rng.bit_generator.state), **save_attempts(attempts)}

    def restore(self, arrays: Snapshot) -> None:
        self._rng.bit_generator.state = unpack_json(arrays["rng"])
        attempts = load_attempts(arrays, self._given, self._attempt)
        self._best, self._now = attempts[0], attempts[-1]


def _simplest(memories: dict[Any, Any], agents: int) -> Any:
    """One memory if every agent has it, None if there is none, and else the mapping."""
    distinct = list({id(x): x for x in memories.values()}.values())
    return distinct[0] if len(distinct) == 1 and agents == len(memories) else memories or None
