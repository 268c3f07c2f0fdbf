"""Chooses a memory by a race: all candidates learn briefly, and the best go on for longer."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

from fsc_baselines.algos.attempts import Attempt, Build, Record, load_attempts, save_attempts
from fsc_baselines.algos.heats import HEATS, TIED, gain
from fsc_baselines.algos.memory_candidates import candidates
from fsc_baselines.algos.named_memories import check_has_windows, in_words
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Task
from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot, pack_json, unpack_json
from fsc_wrappers import Options

_DISCOUNT_HEAT = 2  # in which each memory that is left runs once with each horizon
_SCORED_SHARE = 0.5  # the end of a turn, by which it is judged
# Numbers of `Estimators`' candidates. The long horizon is left to the learner's measurements,
# which show little where a policy has many parameters. Returns can still tell them apart.
_SHORT_HORIZONS = [0, 1], [2, 3]
_LONG_FOR_GAUSSIANS = [3, 5]  # with whose long steps the measurements swing too widely
_REVIEW = 0.04  # of the budget, after which the winner's return is compared with its best so far
_STALLED = 0.005  # of its gain: a team that surely adds less between reviews gets a bold rival
_LAST_BOLD = 0.7  # the share of the budget after which too little is left for that
_BOLD_SCORED = 0.1  # the end of that rival's turn, by which it is judged
_HEDGED = [1, 3]  # the estimators until the horizon is raced


class AutoLearner:
    """Successive halving over memories, and then over the horizon of the advantages."""

    def __init__(self, build: Build, task: Task, settings: Training) -> None:
        check_has_windows(task.env.memory.options, "auto")
        self._given = task.env.memory.options
        self._begin = partial(Attempt, build, replace(task, anneals_std=True), settings)
        self._may_shorten = settings.gamma is None and settings.algo != "tabular"
        has_gaussians = any(x.spaces.action.numeric for x in task.env.memory.groups)
        self._horizons = [*_SHORT_HORIZONS, _LONG_FOR_GAUSSIANS * has_gaussians]
        shares_actor = len(task.env.memory.agents) > 1 and not settings.separate
        self._may_couple = (
            shares_actor and settings.algo != "tabular" and not task.env.env.takes_turns
        )
        self._waiting = candidates(task.env.memory, task.longest, settings.algo == "tabular")
        self._heat = self._turn = 0
        self._floor = -math.inf  # a return that the winner has surely had
        self._untrained: float | None = None  # the first return of the run
        self._dropped: list[dict[str, Any]] = []
        self._attempts = [self._begin(self._waiting[0], Record())]

    def iterate(self, steps: int, progress: float) -> Iteration:
        if self._heat == len(HEATS):
            return self._train_winner(progress)
        attempt = self._attempts[self._turn]
        record = attempt.record
        record.done = (progress - record.began) / HEATS[self._heat].turn
        # A turn with no finished episode would have no score, so it may run over.
        if record.done >= 1 and (record.episodes or record.done >= 2):
            self._next_turn(progress)
            return self.iterate(steps, progress)
        taken, metrics = attempt.iterate(progress, record.done >= 1 - _SCORED_SHARE)
        if self._untrained is None and "return" in metrics:
            self._untrained = float(metrics["return"])
        return Iteration(taken, {**metrics, "candidate": record.number})

    def _next_turn(self, progress: float) -> None:
        self._turn += 1
        if self._turn == (len(self._attempts) if self._heat else len(self._waiting)):
            self._next_heat()
        elif not self._heat:
            hedged = Record(self._turn, estimators=_HEDGED * self._may_shorten)
            self._attempts.append(self._begin(self._waiting[self._turn], hedged))
        if self._heat < len(HEATS):
            self._attempts[self._turn].record.begin_turn(progress)

    def _train_winner(self, progress: float) -> Iteration:
        if not self._attempts[-1].record.is_bold:
            self._review(progress)
        attempt = self._attempts[-1]
        if not attempt.record.is_bold:
            return attempt.iterate(progress, is_scored=True)
        # A run that is resumed with a larger budget may be back before the start of this turn.
        done = max(progress - attempt.record.began, 0) / (1 - attempt.record.began)
        return attempt.iterate(done, done >= 1 - _BOLD_SCORED)

    def _review(self, progress: float) -> None:
        """Lengthen the winner's horizon if its return has fallen, or try a bold rival if it stalls.

        A horizon that is too short can win its heat by leaving a good policy as it is. Its bias
        shows only later.
        """
        (winner,) = self._attempts
        record = winner.record
        if progress < record.began + _REVIEW or record.batches < 2 or progress > 1 - _REVIEW:
            return
        if record.is_short and record.score + 2 * record.error < self._floor:
            longer = self._horizons[self._horizons.index(record.estimators) + 1]
            self._attempts, self._floor = [self._fork(winner, longer)], -math.inf
            winner.env.close()
        elif self._may_couple and progress < _LAST_BOLD and self._has_stalled(record):
            # It starts afresh, as a policy that has saturated no longer deviates.
            bold = Record(record.number, is_bold=True)
            self._attempts.append(self._begin(self._bold_memory(winner), bold))
        self._floor = max(self._floor, record.score - 2 * record.error)
        self._attempts[-1].record.begin_turn(progress)

    def _bold_memory(self, winner: Attempt) -> Options:
        """The candidate with a clock, if it was tied with the winner: a joint plan needs timing."""
        record, own = winner.record, winner.env.memory
        clocked = next((x for x in self._waiting if x.clock), None)
        if clocked is None or own.options.clock or record.earlier is None:
            return own.options
        words = in_words(own.with_options(clocked))
        margin = TIED * gain(record, self._untrained or 0.0)
        returns = [x["return"] for x in self._dropped if x["keywords"] == words]
        is_tied = any(x is not None and record.earlier - x <= margin for x in returns)
        return clocked if is_tied else own.options

    def _has_stalled(self, record: Record) -> bool:
        most_added = record.score + 2 * record.error - self._floor
        return most_added <= _STALLED * gain(record, self._untrained or 0.0)

    def _next_heat(self) -> None:
        for record in (x.record for x in self._attempts if x.record.episodes):
            if not self._heat:
                record.earlier = record.score
            elif self._heat == 1 and record.earlier is not None:
                record.rise = max(record.score - record.earlier, 0)
        ranked = self._ranked()
        kept = self._best_of(ranked)
        if self._heat == _DISCOUNT_HEAT and self._may_couple:  # so the first review can see a stall
            self._floor = ranked[0].record.score - 2 * ranked[0].record.error
        if self._heat < _DISCOUNT_HEAT:  # window 0 learns soonest, so it displaces no other
            kept += self._best_of([x for x in ranked if not _is_memoryless(x)])
        spent = [x for x in ranked if x not in kept]
        self._dropped = [*map(_standing, spent), *self._dropped]
        self._heat, self._turn = self._heat + 1, 0
        self._attempts = kept = [x for x in ranked if x in kept]
        if self._heat == _DISCOUNT_HEAT and self._may_shorten:
            spent, self._attempts = ranked, [self._fork(x, y) for x in kept for y in self._horizons]
        for attempt in spent:
            attempt.env.close()
        if len(self._attempts) == 1 and self._heat < len(HEATS):  # it has no rival to race
            self._next_heat()

    def _best_of(self, ranked: list[Attempt]) -> list[Attempt]:
        records, untrained = [x.record for x in ranked], self._untrained or 0.0
        return ranked and ranked[: HEATS[self._heat].count_kept(records, untrained)]

    def _fork(self, attempt: Attempt, estimators: list[int]) -> Attempt:
        record = replace(attempt.record, estimators=estimators)
        fork = self._begin(attempt.env.memory.options, record)
        fork.learner.restore(attempt.learner.snapshot())
        return fork

    def _ranked(self) -> list[Attempt]:
        def merit(attempt: Attempt) -> float:
            if self._heat == len(HEATS):
                return attempt.record.score
            return HEATS[self._heat].merit(attempt.record, self._untrained or 0.0)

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


def _is_memoryless(attempt: Attempt) -> bool:
    return not any(x.local.blocks or x.shared.blocks for x in attempt.env.memory.groups)


def _standing(attempt: Attempt) -> dict[str, Any]:
    score = attempt.record.score
    return {
        "keywords": in_words(attempt.env.memory),
        "return": score if math.isfinite(score) else None,
        "steps": attempt.record.steps,
    }
