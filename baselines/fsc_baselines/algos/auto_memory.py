"""Chooses a memory by a race: all candidates learn briefly, and the best go on for longer."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fsc_baselines.algos.attempts import Attempt, Build, Record, load_attempts, save_attempts
from fsc_baselines.algos.named_memories import check_has_windows, in_words, is_shared, with_named
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Task
from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot, pack_json, unpack_json
from fsc_wrappers import JointMemory, Options
from fsc_wrappers.encodings import encodings_for


class _Heat(NamedTuple):
    """The attempts share `budget` equally, and the best `kept` go on."""

    budget: float
    kept: int


_HEATS = _Heat(0.22, 3), _Heat(0.09, 2), _Heat(0.15, 2), _Heat(0.08, 1)
_DISCOUNT_HEAT = 2  # in which each memory that is left runs once with each of `_HORIZONS`
_SCORED_SHARE = 0.5  # the end of a turn, by which it is judged
# Numbers of `Estimators`' candidates. With none, the learner chooses by its own measurements,
# which show little where a policy has many parameters. Returns can still tell them apart.
_HORIZONS: tuple[list[int], ...] = ([0, 1], [2, 3], [])
# A short horizon learns sooner and may end lower, so this share of its gain is not counted.
_HANDICAP = 0.15
_REVIEW = 0.04  # of the budget, after which the winner's return is compared with its best so far
_HEDGED = [1, 3]
_MOST_NUMBERS = 2**12  # that a candidate may add to an agent's information state
_MOST_CLOCKED = 64  # steps of an episode


def candidates(memory: JointMemory, longest: int | None, is_tabular: bool) -> list[Options]:
    """The options of `memory`, and then those with other memories that fit its spaces."""
    given, is_heard = memory.options, is_shared(memory)
    clock = given.clock or (longest if longest and 1 < longest <= _MOST_CLOCKED else None)
    short = replace(given, window=min(given.longest_window, 1), shared_window=given.shared_length)
    listed = [replace(given, window=n, shared_window=None) for n in (0, 4, 16)]
    listed += [replace(given, window=3, shared_window=None, clock=clock)] * (clock is not None)
    listed += [with_named(short, name, is_heard) for name in ("first", "means")]
    bare = replace(short, window=0)
    listed += [with_named(bare, x, is_heard) for x in ("counts", "outcomes", "outcome-counts")]
    fitting = {in_words(memory): given}
    for options in listed:
        try:
            own = memory.with_options(options)
            encodings_for(own)
        except ValueError:  # past a limit of size, or not for this encoding
            continue
        is_discrete = all(group.layout.is_discrete for group in own.groups)
        if _width(own) <= _width(memory) + _MOST_NUMBERS and (is_discrete or not is_tabular):
            fitting.setdefault(in_words(own), options)
    return list(fitting.values())


def _width(memory: JointMemory) -> int:
    return max(own.layout.width for own in memory.groups)


class AutoLearner:
    """Successive halving over memories, and then over the horizon of the advantages."""

    def __init__(self, build: Build, task: Task, settings: Training) -> None:
        check_has_windows(task.env.memory.options, "auto")
        self._given = task.env.memory.options
        self._begin = partial(Attempt, build, task, settings)
        self._may_shorten = settings.gamma is None and settings.algo != "tabular"
        self._waiting = candidates(task.env.memory, task.longest, settings.algo == "tabular")
        self._entrants = len(self._waiting)
        self._heat = self._turn = 0
        self._floor = -math.inf  # a return that the winner has surely had
        self._untrained: float | None = None  # the first return of the run
        self._dropped: list[dict[str, Any]] = []
        self._attempts = [self._begin(self._waiting[0], Record())]

    def iterate(self, steps: int, progress: float) -> Iteration:
        if self._heat == len(_HEATS):
            self._review(progress)
            return self._attempts[0].iterate(progress, is_scored=True)
        attempt = self._attempts[self._turn]
        record = attempt.record
        entrants = len(self._attempts) if self._heat else self._entrants
        record.done = (progress - record.began) * entrants / _HEATS[self._heat].budget
        # A turn with no finished episode would have no score, so it may run over.
        if record.done >= 1 and (record.episodes or record.done >= 2):
            self._next_turn(progress, entrants)
            return self.iterate(steps, progress)
        taken, metrics = attempt.iterate(progress, record.done >= 1 - _SCORED_SHARE)
        if self._untrained is None and "return" in metrics:
            self._untrained = float(metrics["return"])
        return Iteration(taken, {**metrics, "candidate": record.number})

    def _next_turn(self, progress: float, entrants: int) -> None:
        self._turn += 1
        if self._turn == entrants:
            self._next_heat()
        elif not self._heat:
            hedged = Record(self._turn, estimators=_HEDGED * self._may_shorten)
            self._attempts.append(self._begin(self._waiting[self._turn], hedged))
        if self._heat < len(_HEATS):
            self._attempts[self._turn].record.begin_turn(progress)

    def _review(self, progress: float) -> None:
        """Lengthen the winner's horizon if its return has fallen.

        A horizon that is too short can win its heat by leaving a good policy as it is. Its bias
        shows only later.
        """
        (winner,) = self._attempts
        record = winner.record
        if progress < record.began + _REVIEW or record.batches < 2 or progress > 1 - _REVIEW:
            return
        if record.estimators and record.score + 2 * record.error < self._floor:
            longer = _HORIZONS[_HORIZONS.index(record.estimators) + 1]
            self._attempts, self._floor = [self._fork(winner, longer)], -math.inf
            winner.env.close()
        self._floor = max(self._floor, record.score - 2 * record.error)
        self._attempts[0].record.begin_turn(progress)

    def _next_heat(self) -> None:
        ranked, kept = self._ranked(), _HEATS[self._heat].kept
        self._dropped = [*map(_standing, ranked[kept:]), *self._dropped]
        self._heat, self._turn, self._attempts = self._heat + 1, 0, ranked[:kept]
        spent = ranked[kept:]
        if self._heat == _DISCOUNT_HEAT and self._may_shorten:
            spent, self._attempts = (
                ranked,
                [self._fork(x, y) for x in ranked[:kept] for y in _HORIZONS],
            )
        for attempt in spent:
            attempt.env.close()

    def _fork(self, attempt: Attempt, estimators: list[int]) -> Attempt:
        fork = self._begin(
            attempt.env.memory.options, replace(attempt.record, estimators=estimators)
        )
        fork.learner.restore(attempt.learner.snapshot())
        return fork

    def _ranked(self) -> list[Attempt]:
        def merit(attempt: Attempt) -> float:
            score, is_short = attempt.record.score, bool(attempt.record.estimators)
            is_handicapped = is_short and self._heat >= _DISCOUNT_HEAT
            return score - _HANDICAP * max(score - (self._untrained or 0.0), 0) * is_handicapped

        return sorted(self._attempts, key=merit, reverse=True)

    def ranking(self) -> list[dict[str, Any]]:
        """Each memory that was tried, the chosen one first, as `TrainResult.memories` lists it."""
        best: dict[str, dict[str, Any]] = {}
        for standing in (*map(_standing, self._ranked()), *self._dropped):
            best.setdefault(standing["keywords"], standing)
        return list(best.values())

    def policy(self) -> Policy:
        return self._ranked()[0].learner.policy()

    def defaults(self) -> dict[str, Any]:
        return self._ranked()[0].learner.defaults()

    def snapshot(self) -> Snapshot:
        race = pack_json([self._heat, self._turn, self._dropped, self._floor])
        first = {} if self._untrained is None else {"untrained": pack_json(self._untrained)}
        return {"race": race, **first, **save_attempts(self._attempts)}

    def restore(self, arrays: Snapshot) -> None:
        self._heat, self._turn, self._dropped, self._floor = unpack_json(arrays["race"])
        self._untrained = unpack_json(arrays["untrained"]) if "untrained" in arrays else None
        self._attempts = load_attempts(arrays, self._given, self._begin)


def _standing(attempt: Attempt) -> dict[str, Any]:
    score = attempt.record.score
    return {
        "keywords": in_words(attempt.env.memory),
        "return": score if math.isfinite(score) else None,
        "steps": attempt.record.steps,
    }
