"""Runs Algorithm 1 or the search within a budget, in one process or in several."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fsc_baselines.exact.bounds.theorem import default_step_size
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import Solution, wrapper_memory
from fsc_baselines.exact.npg import iterate
from fsc_baselines.exact.search.schedule import Search
from fsc_baselines.exact.settings import DEFAULT_ITERATIONS, Solving
from fsc_baselines.exact.workers import Worker
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import Options

_SAVE_SECONDS = 1.0  # the shortest time between two saves
_SAVE_SHARE = 0.02  # the most of the time that saving may take


@dataclass(frozen=True)
class BestSoFar:
    """The best policy that the solver has found, and the work done.

    `rows` has one entry for each plain step, or for each run that changed the best value.
    `is_final` marks the last report of a worker that was not lost.
    """

    solution: Solution
    score: float
    runs: int
    cpu_seconds: float
    rows: list[dict[str, Any]]
    step_size: float | None = None
    is_final: bool = False


# Gets the latest row of metrics and the share of the budget that is spent.
ProgressCallback = Callable[[dict[str, Any], float], object]
# Gets the same, and a function that builds the best so far, which takes time.
_Reporter = Callable[[dict[str, Any], float, Callable[[], BestSoFar]], None]


class _Throttle:
    """Spaces out saves by at least `seconds`, and so that they take a small share of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._began = seconds, time.monotonic()
        self._due = self._began + seconds

    def is_due(self) -> bool:
        self._began = time.monotonic()
        return self._began >= self._due

    def rest(self) -> None:
        """Call this after the save that `is_due` allowed."""
        self._due = self._began + max(self._seconds, (time.monotonic() - self._began) / _SAVE_SHARE)


def run_solver(
    problem: Problem,
    options: Options,
    settings: Solving,
    *,
    choose_memory: bool,
    start: Policy | None,
    should_stop: Callable[[], bool],
    on_progress: ProgressCallback,
    save: Callable[[BestSoFar], object],
) -> BestSoFar:
    """The best policy for the memory of `options`, or with `choose_memory` for any memory tried.

    A search polishes `start`, if given, and goes on from it. `on_progress` is called after each run
    or plain step. `save` is called about once a second, if the best policy has changed.
    """
    throttle, saved = _Throttle(_SAVE_SECONDS), -math.inf

    def report(row: dict[str, Any], spent: float, best: Callable[[], BestSoFar]) -> None:
        nonlocal saved
        on_progress(row, spent)
        if throttle.is_due():
            if (current := best()).score != saved:
                save(current)
                saved = current.score
            throttle.rest()

    with threadpool_limits(1):
        if settings.plain:
            return _plain(problem, options, settings, should_stop, report)
        job = _SearchJob(problem, options, settings, choose_memory, start)
        if settings.workers == 1:
            return job.run(0, should_stop, report)
        return _in_parallel(job, should_stop, report)


def _plain(
    problem: Problem,
    options: Options,
    settings: Solving,
    should_stop: Callable[[], bool],
    report: _Reporter,
) -> BestSoFar:
    began = time.process_time()
    chain = problem.chain(options)
    step_size = settings.step_size or default_step_size(problem, options)
    last = DEFAULT_ITERATIONS if settings.iterations is None else settings.iterations
    steps = iterate(chain, step_size)
    rows: list[dict[str, Any]] = []

    def latest() -> BestSoFar:
        solution = Solution.of(wrapper_memory(chain), chain.graph.views, policy, evaluation.values)
        return BestSoFar(solution, value, 1, time.process_time() - began, rows, step_size)

    for iteration in range(last + 1):
        policy, evaluation = next(steps)
        value, seconds = float(evaluation.values.mean()), time.process_time() - began
        rows.append({"iteration": iteration, "cpu_seconds": seconds, "value": value})
        report(rows[-1], max(iteration / max(last, 1), seconds / settings.budget), latest)
        if seconds >= settings.budget or settings.is_reached(value) or should_stop():
            break
    return latest()


@dataclass(frozen=True)
class _SearchJob:
    problem: Problem
    options: Options
    settings: Solving
    choose_memory: bool
    start: Policy | None

    def run(self, worker: int, should_stop: Callable[[], bool], report: _Reporter) -> BestSoFar:
        """Search in this process, on one worker's share of the budget."""
        began, settings = time.process_time(), self.settings
        budget = settings.budget / settings.workers

        def seconds_left() -> float:
            return 0.0 if should_stop() else budget - (time.process_time() - began)

        rng = np.random.default_rng([settings.seed, worker])
        search = Search(self.problem, self.options, self.choose_memory, rng, seconds_left)
        if self.start is not None:
            search.start_from(self.start)
        rows: list[dict[str, Any]] = []

        @lru_cache(maxsize=1)
        def solution_of(score: float) -> Solution:
            return search.best.solution()

        def best() -> BestSoFar:
            solution, score = solution_of(search.best.score), search.best.score
            return BestSoFar(solution, score, search.steps, time.process_time() - began, rows)

        while True:
            value, seconds = float(search.best.values.mean()), time.process_time() - began
            if is_new := not rows or value != rows[-1]["value"]:
                rows.append({"iteration": search.steps, "cpu_seconds": seconds, "value": value})
            report(rows[-1], seconds / budget, best)
            # The value of endless graphs is exact only once they are a solution.
            if (
                is_new
                and settings.is_reached(value)
                and settings.is_reached((found := best()).solution.value)
            ):
                return found
            if not search.step():
                return best()

    def run_in_worker(
        self, worker: int, should_stop: Callable[[], bool], send: Callable[[BestSoFar], None]
    ) -> None:
        """Search, and send each new best policy to the first process."""
        throttle, sent = _Throttle(0.0), None

        def report(row: dict[str, Any], spent: float, best: Callable[[], BestSoFar]) -> None:
            nonlocal sent
            if row is not sent and throttle.is_due():
                send(best())
                sent = row
                throttle.rest()

        with threadpool_limits(1):
            send(replace(self.run(worker, should_stop, report), is_final=True))


def _in_parallel(job: _SearchJob, should_stop: Callable[[], bool], report: _Reporter) -> BestSoFar:
    """This process is the first worker, so it searches while the others start."""
    settings, workers = job.settings, list[Worker]()
    ended: dict[Worker, BestSoFar | None] = {}
    is_reached = False

    def is_done() -> bool:
        nonlocal is_reached
        for worker in workers:
            if worker not in ended and not worker.is_running():
                last = ended[worker] = worker.report()
                is_reached |= last is not None and settings.is_reached(last.solution.value)
        return is_reached or should_stop()

    def overall(own: Callable[[], BestSoFar]) -> BestSoFar:
        each = [own(), *filter(None, (worker.report() for worker in workers))]
        runs, seconds = sum(x.runs for x in each), sum(x.cpu_seconds for x in each)
        return replace(max(each, key=lambda x: x.score), runs=runs, cpu_seconds=seconds)

    with ExitStack() as stack:
        for number in range(1, settings.workers):
            workers.append(stack.enter_context(closing(Worker(partial(job.run_in_worker, number)))))
        own = job.run(0, is_done, lambda row, spent, x: report(row, spent, partial(overall, x)))
        is_reached |= settings.is_reached(own.solution.value)
        while any(worker.is_running() for worker in workers):
            if is_done():
                for worker in workers:
                    worker.stop()
            report(own.rows[-1], 1.0, lambda: overall(lambda: own))
            time.sleep(0.01)
    if not is_done() and (lost := sum(not (x and x.is_final) for x in ended.values())):
        warnings.warn(
            f"{lost} of {settings.workers} workers ended early; what they had found is kept",
            RuntimeWarning,
            stacklevel=4,
        )
    return overall(lambda: own)
