"""`sweep`: trains every combination of some settings over several seeds, and sums them up."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import loky

from fsc_baselines.learners.settings import INCIDENTAL, Training
from fsc_baselines.policies.descriptions import describe_options
from fsc_baselines.runs import files
from fsc_baselines.runs.environment import EnvFactory, Environment
from fsc_baselines.runs.folder import RUN_FILE, RunFolder, new_folder, safe_name
from fsc_baselines.runs.jobs import Job, run_locally, run_on_ray
from fsc_baselines.runs.statistics import interquartile_mean
from fsc_baselines.runs.tables import as_csv
from fsc_baselines.runs.training import split_settings
from fsc_wrappers import Options
from fsc_wrappers.memory.checks import check_count

MAX_RUNS = 100_000


@dataclass(frozen=True)
class SweepResult:
    """`summary` has a row for each combination, and `scores` one for each finished run."""

    out: Path
    summary: list[dict[str, Any]]
    scores: list[dict[str, Any]]
    trained: int  # now; the others had finished before
    failures: dict[str, str]


def sweep(
    envs: Any = "matiger",
    *,
    seeds: int | Sequence[int] = 5,
    vary: Mapping[str, Sequence[Any]] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    on_run: Callable[[int, int], object] = lambda finished, total: None,
    **settings: Any,
) -> SweepResult:
    """Train on each of `envs` with each combination of the values in `vary`, once for each seed.

    `seeds` is a list, or a count from 0. The keys of `vary` and `settings` are `train`'s. Called
    again with the same `out`, it keeps finished runs and resumes the others.
    """
    envs = list(envs) if isinstance(envs, list | tuple) else [envs]
    if not isinstance(seeds, Sequence):
        check_count("seeds", seeds, least=1, most=MAX_RUNS)
        seeds = range(seeds)
    vary = dict(vary or {})
    for name, values in {"envs": envs, "seeds": seeds, **vary}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ValueError(f"{name} needs a list of at least one value, got {values!r}")
    for name in vary.keys() & settings.keys() | {"seed"} & {*vary, *settings}:
        raise ValueError(f"{name} is set twice: a sweep varies it")
    count = len(envs) * len(seeds) * math.prod(map(len, vary.values()))
    check_count("the number of runs", count, least=1, most=MAX_RUNS)
    if workers is not None:
        check_count("workers", workers, least=1)

    combinations = [dict(zip(vary, values)) for values in itertools.product(*vary.values())]
    plans = [(env, varied, seed) for env in envs for varied in combinations for seed in seeds]
    jobs = [
        Job(_name(env, x, seed), env, {**settings, **x, "seed": seed}) for env, x, seed in plans
    ]
    if len({job.folder for job in jobs}) < len(jobs):
        raise ValueError("two runs would get one folder: a value or an environment's name repeats")
    for job in jobs[:: len(seeds)]:
        _check(job)
    root = Path(out) if out is not None else new_folder("sweep")
    jobs = [job._replace(folder=root / job.folder) for job in jobs]
    failures = {}
    due = [job for job in jobs if not _is_finished(job)]
    root.mkdir(parents=True, exist_ok=True)
    cores = max(1, loky.cpu_count() // max(job.settings.get("threads", 1) for job in jobs))
    running = run_on_ray(due, ray_address) if ray_address else run_locally(due, workers or cores)
    with closing(running):
        for finished, (job, error) in enumerate(running, start=1):
            if error is not None:
                failures[job.folder.relative_to(root).as_posix()] = error
            on_run(finished, len(due))

    summary, scores = [], []
    for first in range(0, len(jobs), len(seeds)):
        results = [RunFolder(job.folder).result() for job in jobs[first : first + len(seeds)]]
        if finished_runs := [result for result in results if result is not None]:
            varied = {name: _label(value) for name, value in plans[first][1].items()}
            key = {"env": Environment(jobs[first].env).name, **varied}
            shown = ("seed", "return", "return_se", "length", "steps", "cpu_seconds", "information")
            scores += [key | {name: run[name] for name in shown} for run in finished_runs]
            summary.append(key | _summarise(finished_runs))
    files.write_bytes(root / "scores.csv", as_csv(scores))
    files.write_bytes(root / "summary.csv", as_csv(summary))
    return SweepResult(root, summary, scores, len(due) - len(failures), failures)


def _name(env: Any, varied: dict[str, Any], seed: int) -> Path:
    parts = [Environment(env).name, *(f"{name}-{_label(x)}" for name, x in sorted(varied.items()))]
    return Path(*map(safe_name, parts), f"seed-{seed}")


def _label(value: Any) -> Any:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_label(part)}" for name, part in value.items())
    return value if isinstance(value, str | int | float | None) else str(value)


def _parts(job: Job) -> tuple[Environment, dict[str, Any], dict[str, Any]]:
    settings = dict(job.settings)
    environment = Environment(
        job.env, settings.pop("env_kwargs", None) or {}, settings.pop("horizon", None)
    )
    return environment, *split_settings(settings)


def _check(job: Job) -> None:
    """Refuse bad settings before any run starts."""
    environment, memory, learning = _parts(job)
    Training(**learning)
    EnvFactory(environment).copies(1, Options(**memory)).close()


def _is_finished(job: Job) -> bool:
    """A folder with a run of other settings is an error, and never counts as this one."""
    if not (job.folder / RUN_FILE).exists():
        return False
    folder, (environment, memory, learning) = RunFolder(job.folder), _parts(job)
    horizon = environment.horizon or environment.kwargs.get("horizon")
    horizon = horizon or getattr(environment.game(), "horizon", None)
    asked = {**environment.describe(), "horizon": horizon}
    asked |= describe_options(Options(**memory)) | asdict(Training(**learning))
    folder.check_settings(asked, {"name", *INCIDENTAL})
    return folder.result() is not None


def _summarise(runs: list[dict[str, Any]]) -> dict[str, Any]:
    iqm, low, high = (float(x) for x in interquartile_mean([run["return"] for run in runs]))
    interval = {"low": low, "high": high} if len(runs) > 1 else {"low": None, "high": None}
    informations = dict.fromkeys(run["information"] for run in runs)
    return {
        "runs": len(runs),
        "return_iqm": iqm,
        **interval,
        "length_iqm": float(interquartile_mean([run["length"] for run in runs]).iqm),
        "steps": round(sum(run["steps"] for run in runs) / len(runs)),
        "information": " / ".join(informations),
    }
