"""Learns memory and policy in turn, and keeps the best pair."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fsc_baselines.algos.learned_memory.predictive import heard_spec, learn_memories
from fsc_baselines.algos.learned_memory.traces import listening_memory, record_traces
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Learner, Task
from fsc_baselines.policies.descriptions import build_options, describe_options
from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot, pack_json, under, unpack_json, within
from fsc_wrappers import BatchedMemory, Memory, Message, Options

_FIRST_ROUND = 250  # steps of each copy
_GROWTH = 3.0
_LONGEST_ROUND = 0.2  # of the budget: automata differ by luck, so several get a full round
_SCORED_SHARE = 0.15  # the end of a round, by which it is judged
_TRACE_NUMBERS = 2**24
_LONGEST_TRACE = 512


@dataclass
class _Round:
    """A policy's learning over one fixed memory."""

    number: int = 0
    imitates: bool = False  # how its memory was fitted
    began: float = 0.0  # the share of the budget that was spent by then
    steps: int = 0
    done: float = 0.0
    episodes: float = 0.0  # at the round's end
    total_return: float = 0.0
    length: float = 0.0

    @property
    def score(self) -> float:
        return self.total_return / self.episodes if self.episodes else -math.inf


@dataclass
class _Attempt:
    round: _Round
    env: BatchedMemory
    learner: Learner


class MemoryLearner:
    """Each round fits new automata to the play of the best policy so far, and learns over them.

    The first round has no memory at all. Rounds grow, so that easy tasks are solved early.
    """

    def __init__(
        self, build: Callable[[Task, Training], Learner], task: Task, settings: Training
    ) -> None:
        given = task.env.memory.options
        if given.local is not None or given.shared is not None:
            raise ValueError("memory='learned' replaces local and shared; give one or the other")
        if task.env.env.takes_turns:
            raise ValueError("memory='learned' is for simultaneous moves; give this game a window")
        self._build = build
        self._task = task
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, 3])
        self._listener = listening_memory(task.env.memory)
        for group, memory in zip(self._listener.spaces.groups, self._listener.groups):
            heard_spec(memory, group.agents[0])
        self._bare = replace(given, window=0, shared_window=None)
        self._now = self._attempt(_Round(), self._bare)
        self._best = self._now

    def _attempt(self, round_: _Round, options: Options) -> _Attempt:
        count, settings = self._task.env.num_envs, self._settings
        is_batched = self._task.env.env.game is not None
        if round_.number >= 3 and is_batched and settings.num_envs is None:
            count *= 4  # a long round can afford large batches, which are also quicker to collect
        env = self._task.make_env(count, options)
        # States have no structure for a network to lean on, so it needs a few units for each.
        if settings.hidden is settings.network is None and all(
            g.layout.is_discrete for g in env.memory.groups
        ):
            settings = replace(settings, hidden=(max(48, 4 * settings.memory_states),))
        seed = int(np.random.default_rng([self._settings.seed, 4, round_.number]).integers(2**31))
        # The budget is the run's; a round's learner is told only how far its round has got.
        settings = replace(settings, seed=seed, total_timesteps=None)
        return _Attempt(round_, env, self._build(replace(self._task, env=env), settings))

    def iterate(self, steps: int, progress: float) -> Iteration:
        now = self._now.round
        if now.done >= 1:
            return self._begin_round(progress)
        if not now.steps:
            now.began = progress
        done = self._share_done(progress)
        taken, metrics = self._now.learner.iterate(now.steps, min(done, 1))
        now.steps += taken
        now.done = done
        now.length = float(metrics.get("length", now.length))
        if done >= 1 - _SCORED_SHARE and "return" in metrics:
            now.episodes += float(metrics["episodes"])
            now.total_return += float(metrics["episodes"]) * float(metrics["return"])
        return Iteration(taken, {**metrics, "round": now.number})

    def _share_done(self, progress: float) -> float:
        now = self._now.round
        left = 1 - now.began
        # A round that would leave less than half a round runs on to the end.
        span = _LONGEST_ROUND if left > 1.5 * _LONGEST_ROUND else left
        planned = _FIRST_ROUND * self._task.env.num_envs * _GROWTH ** min(now.number, 100)
        return max((progress - now.began) / span, now.steps / planned)

    def _begin_round(self, progress: float) -> Iteration:
        """Fit the next memories. The steps that this takes count as the run's."""
        last = self._now
        has_lost = last.round.score < self._best.round.score and self._best.round.number > 0
        imitates = has_lost and not last.round.imitates
        if not has_lost:
            last, self._best = self._best, last
        if last is not self._best:
            last.env.close()
        env, number = self._best.env, self._now.round.number + 1
        length = self._task.horizon or 2 * self._best.round.length or _LONGEST_TRACE
        length = int(min(length, _LONGEST_TRACE))
        numbers = sum(self._listener.of(agent).layout.width for agent in self._listener.agents)
        wanted = min(self._now.round.steps / 2, _TRACE_NUMBERS / numbers / 4)
        rounds = math.ceil(wanted / (env.num_envs * length))
        traces = record_traces(env, self._best.learner.policy(), rounds, length, self._rng)
        local: dict[Any, Memory] = {}
        shared: dict[Any, Memory] = {}
        for group, memory, trace in zip(
            self._listener.spaces.groups, self._listener.groups, traces
        ):
            states, iterations = self._settings.memory_states, min(80 * number, 320)
            own, heard = learn_memories(
                memory, trace, states, iterations, self._rng, imitate=imitates
            )
            local |= dict.fromkeys(group.agents, own)
            shared |= dict.fromkeys(group.agents, heard) if heard else {}
        options = replace(self._bare, local=_simplest(local), shared=_simplest(shared, len(local)))
        self._now = self._attempt(_Round(number, imitates, progress), options)
        return Iteration(rounds * length * env.num_envs, {"round": number})

    def policy(self) -> Policy:
        return self._leader().policy()

    def defaults(self) -> dict[str, Any]:
        return self._leader().defaults()

    def _leader(self) -> Learner:
        now, best = self._now.round, self._best.round
        is_ahead = now.score > best.score or (now.episodes and not best.number)
        return (self._now if is_ahead else self._best).learner

    def snapshot(self) -> Snapshot:
        arrays = {"rng": pack_json(self._rng.bit_generator.state)}
        attempts: list[object] = []
        for attempt in {id(x): x for x in (self._best, self._now)}.values():
            arrays |= under(str(len(attempts)), attempt.learner.snapshot())
            attempts.append(
                [asdict(attempt.round), describe_options(attempt.env.memory.options, arrays)]
            )
        return {"attempts": pack_json(attempts), **arrays}

    def restore(self, arrays: Snapshot) -> None:
        self._rng.bit_generator.state = unpack_json(arrays["rng"])
        code = {"share": self._bare.share} if isinstance(self._bare.share, Message) else {}
        attempts = []
        for number, (round_, options) in enumerate(unpack_json(arrays["attempts"])):
            attempts.append(self._attempt(_Round(**round_), build_options(options, arrays, code)))
            attempts[-1].learner.restore(within(str(number), arrays))
        self._best, self._now = attempts[0], attempts[-1]


def _simplest(memories: dict[Any, Memory], agents: int | None = None) -> Any:
    """One memory if every agent has it, None if there is none, and else the mapping."""
    distinct = set(memories.values())
    is_common = len(distinct) == 1 and agents in (None, len(memories))
    return distinct.pop() if is_common else memories or None
