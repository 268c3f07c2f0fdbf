"""Runs training jobs in local processes. One that fails harms no other."""

from __future__ import annotations

import os
import pickle
import queue
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import loky

from fsc_baselines.processes import exit_with_parent
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.folder import RUN_FILE
from fsc_baselines.runs.messages import explain
from fsc_baselines.runs.training import train
from fsc_wrappers.games import is_game

TRIES = 3  # of a job whose process or node dies; an error in the job itself is final


class Job(NamedTuple):
    """`train(environment, out=folder, **settings)`, with Gymnasium's `specs` registered."""

    folder: Path
    environment: Environment
    settings: dict[str, Any]
    specs: list[bytes]

    @property
    def threads(self) -> int:
        """The cores that the job uses."""
        return int(self.settings.get("threads", 1))

    @property
    def device(self) -> str:
        """The torch device that the job asks for."""
        return str(self.settings.get("device", "cpu"))


Finished = Generator[tuple[Job, str | None], None, None]  # with what went wrong, if anything did


def registered_specs(envs: list[Any]) -> list[bytes]:
    """The pickled `EnvSpec` of each Gymnasium id that `envs` may use and a new process may lack.

    A function may make any id, so all are sent. A name with a module registers its own.
    """
    specs = []
    if not all(is_game(env) or (isinstance(env, str) and ":" in env) for env in envs):
        for spec in gymnasium.registry.values():
            with suppress(Exception):  # a job that needs this id reports it as unknown
                specs.append(cloudpickle.dumps(spec))
    return specs


def attempt(job: Job) -> str | None:
    """Train or resume the job's run in this process. Returns what went wrong, if anything did."""
    for pickled in job.specs:
        with suppress(Exception):  # as on a node without the package of an id that is not used
            spec = pickle.loads(pickled)
            gymnasium.registry[spec.id] = spec
    try:
        resume = (job.folder / RUN_FILE).exists()
        train(job.environment, out=job.folder, resume=resume, **job.settings)
    except (Exception, SystemExit) as error:
        return explain(error)
    return None


def run_locally(jobs: Sequence[Job], workers: int) -> Finished:
    """Each worker is its own pool of one process, since a pool fails whole when a process dies."""
    idle: queue.LifoQueue[int] = queue.LifoQueue()
    for number in reversed(range(min(workers, len(jobs)))):
        idle.put(number)
    pools: dict[int, Any] = {}
    is_over = threading.Event()

    def run(job: Job) -> tuple[Job, str | None]:
        worker = idle.get()
        try:
            for _ in range(TRIES):
                if is_over.is_set():
                    break
                if worker not in pools:
                    pools[worker] = loky.ProcessPoolExecutor(
                        1, initializer=exit_with_parent, initargs=(os.getpid(),)
                    )
                try:
                    return job, pools[worker].submit(_attempt_as_worker, job, worker).result()
                except loky.BrokenProcessPool:
                    del pools[worker]
                except KeyboardInterrupt:  # a signal stopped the worker's run, which can resume
                    continue
                except pickle.PicklingError:
                    return job, "its environment or memory cannot be pickled for a worker process"
            return job, "its process died"
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(workers)
    try:
        yield from (done.result() for done in as_completed([threads.submit(run, x) for x in jobs]))
    finally:
        is_over.set()
        for pool in list(pools.values()):
            pool.shutdown(kill_workers=True)
        threads.shutdown(cancel_futures=True)


def _attempt_as_worker(job: Job, worker: int) -> str | None:
    if job.device == "cuda":  # with no index, so the workers take the GPUs in turn
        import torch

        if count := torch.cuda.device_count():
            torch.cuda.set_device(worker % count)
    return attempt(job)
