"""Runs training jobs on a Ray cluster. Files travel as bytes, so no disk is shared."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from fsc_baselines.digests import digest
from fsc_baselines.runs import files
from fsc_baselines.runs.folder import CHECKPOINT_FILE, RESULT_FILE, RUN_FILE, RunFolder
from fsc_baselines.runs.jobs import TRIES, Finished, Job, attempt
from fsc_baselines.runs.locks import LOCK_FILE, FolderLock
from fsc_wrappers.extras import require
from fsc_wrappers.games import is_problem_file

Contents = dict[str, bytes]  # of a folder, by path within it


def run_on_ray(jobs: Sequence[Job], address: str) -> Finished:
    """Each job asks for its threads as CPUs, and for one GPU if its device is cuda."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", extra="ray")
    if address == "local":
        raise ValueError("ray_address must name a running cluster; leave it out for local cores")
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(ray.init(address=address, log_to_driver=False))
        if any(map(_needs_gpu, jobs)) and not ray.cluster_resources().get("GPU"):
            raise ValueError(f"the device is cuda, and the Ray cluster at {address} has no GPU")
        remote = ray.remote(max_retries=TRIES - 1)(_attempt_on_node)
        waiting: dict[object, tuple[Job, str]] = {}
        stack.callback(lambda: [ray.cancel(task, force=True) for task in waiting])
        for job in jobs:
            source, earlier = job.environment.source, _contents(job.folder)
            problem = Path(source).read_bytes() if is_problem_file(source) else None
            sized = remote.options(num_cpus=job.threads, num_gpus=int(_needs_gpu(job)))
            waiting[sized.remote(job, problem, earlier)] = job, digest(earlier)
        while waiting:
            (task,), _ = ray.wait(list(waiting))
            job, sent = waiting.pop(task)
            try:
                error, contents = ray.get(task)
                with closing(FolderLock(job.folder)):
                    if digest(_contents(job.folder)) != sent:
                        raise FileExistsError(f"another command wrote {job.folder} meanwhile")
                    _unpack(contents, job)
            except (ray.exceptions.RayError, FileExistsError) as failure:
                error = f"{type(failure).__name__}: {failure}"
            yield job, error


def _needs_gpu(job: Job) -> bool:
    return job.device.startswith("cuda")


def _attempt_on_node(
    job: Job, problem: bytes | None, earlier: Contents
) -> tuple[str | None, Contents]:
    if _needs_gpu(job):  # Ray shows a task only the GPU that it was given
        job = job._replace(settings={**job.settings, "device": "cuda"})
    with tempfile.TemporaryDirectory() as scratch:
        job = job._replace(folder=Path(scratch, "run"))
        if problem is not None:
            path = Path(scratch, job.environment.name)
            path.write_bytes(problem)
            job = job._replace(environment=replace(job.environment, source=path))
        _unpack(earlier, job)
        return attempt(job), _contents(job.folder)


def _contents(folder: Path) -> Contents:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != LOCK_FILE)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(contents: Contents, job: Job) -> None:
    """Files are written in the order of training: the checkpoint, and then the result, last."""
    order = {RUN_FILE: -1, CHECKPOINT_FILE: 1, RESULT_FILE: 2}
    for name in sorted(contents, key=lambda name: (order.get(name, 0), name)):
        path = job.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (files.write_csv if path.suffix == ".csv" else files.write_bytes)(path, contents[name])
        if name == RUN_FILE and is_problem_file(job.environment.source):
            folder = RunFolder(job.folder)
            record = folder.record()
            record["env"]["source"] = str(Path(job.environment.source).resolve())
            folder.write_record(record)
