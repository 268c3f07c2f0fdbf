"""Runs training jobs on local cores or on a Ray cluster. One that fails harms no other."""

from __future__ import annotations

import os
import queue
import tempfile
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import loky

from fsc_baselines.runs.files import write_bytes
from fsc_baselines.runs.folder import RESULT_FILE, RUN_FILE, RunFolder
from fsc_baselines.runs.training import train
from fsc_wrappers.extras import require
from fsc_wrappers.games.catalog import is_problem_file

_TRIES = 3  # of a job whose process or node dies; an error in the job itself is final


class Job(NamedTuple):
    """`train(env, out=folder, **settings)`."""

    folder: Path
    env: Any
    settings: dict[str, Any]


Finished = Generator[tuple[Job, str | None], None, None]  # with what went wrong, if anything did


def run_locally(jobs: Sequence[Job], workers: int) -> Finished:
    """Each worker is its own pool of one process, since a pool fails whole when a process dies."""
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pools, is_over = [], threading.Event()

    def run(job: Job) -> tuple[Job, str | None]:
        for _ in range(_TRIES):
            if is_over.is_set():
                break
            try:
                pool = idle.get_nowait()
            except queue.Empty:
                pools.append(pool := loky.ProcessPoolExecutor(max_workers=1))
            try:
                error = pool.submit(_attempt, job).result()
            except loky.BrokenProcessPool:
                continue
            idle.put(pool)
            return job, error
        return job, "its process died"

    threads = ThreadPoolExecutor(workers)
    try:
        yield from (done.result() for done in as_completed([threads.submit(run, x) for x in jobs]))
    finally:
        is_over.set()
        for pool in pools:
            pool.shutdown(kill_workers=True)
        threads.shutdown(cancel_futures=True)


def run_on_ray(jobs: Sequence[Job], address: str) -> Finished:
    """Problem files go out and run folders come back as bytes, so no disk is shared."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", extra="ray")
    if address == "local":
        raise ValueError("ray_address must name a running cluster; leave it out for local cores")
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(ray.init(address=address, log_to_driver=False))
        remote = ray.remote(max_retries=_TRIES - 1)(_attempt_elsewhere)
        waiting = {}
        for job in jobs:
            problem = Path(job.env).read_bytes() if is_problem_file(job.env) else None
            sized = remote.options(num_cpus=job.settings.get("threads", 1))
            waiting[sized.remote(job, problem, _contents(job.folder))] = job
        stack.callback(lambda: [ray.cancel(task, force=True) for task in waiting])
        while waiting:
            (task,), _ = ray.wait(list(waiting))
            job = waiting.pop(task)
            try:
                error, contents = ray.get(task)
            except ray.exceptions.RayError as failure:
                error, contents = f"{type(failure).__name__}: {failure}", {}
            _unpack(contents, job)
            yield job, error


def _attempt(job: Job) -> str | None:
    try:
        train(job.env, out=job.folder, resume=(job.folder / RUN_FILE).exists(), **job.settings)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _attempt_elsewhere(
    job: Job, problem: bytes | None, earlier: dict[str, bytes]
) -> tuple[str | None, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as scratch:
        job = job._replace(folder=Path(scratch, "run"))
        if problem is not None:
            job = job._replace(env=Path(scratch, Path(job.env).name))
            job.env.write_bytes(problem)
        _unpack(earlier, job)
        return _attempt(job), _contents(job.folder)


def _contents(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(contents: dict[str, bytes], job: Job) -> None:
    """The result comes last, as it marks the run as finished."""
    for name in sorted(contents, key=lambda name: name == RESULT_FILE):
        (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(job.folder / name, contents[name])
        if name == RUN_FILE and is_problem_file(job.env):
            folder = RunFolder(job.folder)
            record = folder.record()
            record["env"]["source"] = str(Path(job.env).resolve())
            folder.write_record(record)
