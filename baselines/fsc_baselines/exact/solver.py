"""Runs Algorithm 1 or the search within a budget, in one process or in several."""

from __future__ import annotations

import multiprocessing
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from fsc_baselines.exact.npg import iterate
from fsc_baselines.exact.problem import Problem
from fsc_baselines.exact.search import Search
from fsc_baselines.exact.settings import DEFAULT_ITERATIONS, Solving
from fsc_baselines.exact.solution import Solution, team_memory
from fsc_baselines.exact.theorem import default_step_size
from fsc_baselines.policies.policy import Policy
from fsc_wrappers.memory.options import Options

Listener = Callable[[dict[str, Any], float], object]

_stop: Any = None  # in a worker, the event that all the processes share


@dataclass(frozen=True)
class Found:
    """`rows` has one entry for each plain step, or for each run that beat the best so far."""

    solution: Solution
    score: float
    runs: int
    cpu_seconds: float
    rows: list[dict[str, Any]]
    step_size: float | None = None


def find(
    problem: Problem,
    options: Options,
    settings: Solving,
    *,
    is_free: bool = False,
    start: Policy | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    listener: Listener = lambda row, spent: None,
) -> Found:
    """The best policy for the memory of `options`, or with `is_free` for any memory tried.

    A search polishes `start`, if given, and goes on from it. `listener` gets the latest row and the
    share of the budget that is spent.
    """
    with threadpool_limits(1):
        if settings.plain:
            return _plain(problem, options, settings, should_stop, listener)
        job = _Job(problem, options, settings, is_free, start)
        if settings.workers == 1:
            return job.run(0, should_stop, listener)
        return _in_parallel(job, should_stop, listener)


def _plain(
    problem: Problem,
    options: Options,
    settings: Solving,
    should_stop: Callable[[], bool],
    listener: Listener,
) -> Found:
    began, rows = time.process_time(), []
    chain = problem.chain(options)
    step_size = settings.step_size or default_step_size(problem, options)
    last = DEFAULT_ITERATIONS if settings.iterations is None else settings.iterations
    steps = iterate(chain, step_size)
    for iteration in range(last + 1):
        policy, evaluation = next(steps)
        value, seconds = float(evaluation.values.mean()), time.process_time() - began
        rows.append({"iteration": iteration, "cpu_seconds": seconds, "value": value})
        listener(rows[-1], max(iteration / max(last, 1), seconds / settings.budget))
        if seconds >= settings.budget or settings.is_reached(value) or should_stop():
            break
    solution = Solution.of(team_memory(chain), chain.graph.views, policy, evaluation.values)
    return Found(solution, value, 1, time.process_time() - began, rows, step_size)


@dataclass(frozen=True)
class _Job:
    problem: Problem
    options: Options
    settings: Solving
    is_free: bool
    start: Policy | None

    def run(self, worker: int, should_stop: Callable[[], bool], listener: Listener) -> Found:
        began, settings = time.process_time(), self.settings
        budget = settings.budget / settings.workers

        def seconds_left() -> float:
            return 0.0 if should_stop() else budget - (time.process_time() - began)

        rng = np.random.default_rng([settings.seed, worker])
        search = Search(self.problem, self.options, self.is_free, rng, seconds_left)
        if self.start is not None:
            search.start_from(self.start)
        rows: list[dict[str, Any]] = []
        while True:
            value, seconds = float(search.best.values.mean()), time.process_time() - began
            if not rows or value != rows[-1]["value"]:
                rows.append({"iteration": search.runs, "cpu_seconds": seconds, "value": value})
            listener(rows[-1], seconds / budget)
            if settings.is_reached(value) or not search.step():
                break
        solution = search.best.solution()
        return Found(solution, search.best.score, search.runs, time.process_time() - began, rows)


def _in_parallel(job: _Job, should_stop: Callable[[], bool], listener: Listener) -> Found:
    """This process is the first worker, so it searches while the others start."""
    context = multiprocessing.get_context("spawn")
    stop, others = context.Event(), range(1, job.settings.workers)
    with ProcessPoolExecutor(len(others), context, _join, (stop,)) as pool:
        try:
            futures = [pool.submit(_work, cloudpickle.dumps(job), worker) for worker in others]
            found = [job.run(0, lambda: should_stop() or stop.is_set(), listener)]
            if job.settings.is_reached(found[0].solution.value):
                stop.set()
            while not all(future.done() for future in futures):
                if should_stop():
                    stop.set()
                time.sleep(0.01)
        finally:
            stop.set()
        found += [cloudpickle.loads(future.result()) for future in futures]
    best = max(found, key=lambda each: each.score)
    runs, seconds = sum(each.runs for each in found), sum(each.cpu_seconds for each in found)
    return replace(best, runs=runs, cpu_seconds=seconds)


def _join(stop: Any) -> None:
    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process passes Ctrl-C on as `stop`


def _work(packed: bytes, worker: int) -> bytes:
    """Jobs travel by cloudpickle, since a user's memory may hold a lambda."""
    job: _Job = cloudpickle.loads(packed)
    with threadpool_limits(1):
        found = job.run(worker, _stop.is_set, lambda row, spent: None)
    if job.settings.is_reached(found.solution.value):
        _stop.set()
    return bytes(cloudpickle.dumps(found))
