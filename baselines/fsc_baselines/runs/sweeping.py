"""`sweep`: trains every combination of some settings over several seeds, and sums them up."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import loky

from fsc_baselines.algos.settings import Training
from fsc_baselines.runs import files
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.factory import EnvFactory
from fsc_baselines.runs.folder import RunFolder, new_folder
from fsc_baselines.runs.jobs import Job, registered_specs, run_locally
from fsc_baselines.runs.locks import FolderLock
from fsc_baselines.runs.messages import is_refusal
from fsc_baselines.runs.ray_jobs import run_on_ray
from fsc_baselines.runs.records import RunRecord, describe_run, shown_settings
from fsc_baselines.runs.repeats import experiment
from fsc_baselines.runs.summary import Repeat, tabulate_runs
from fsc_baselines.runs.sweep_folders import choose_folders, former_defaults
from fsc_baselines.runs.tables import as_csv
from fsc_baselines.runs.training import TrainKeywords, split_settings
from fsc_wrappers import Options
from fsc_wrappers.checks import check_count
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.wrappers import check_has_no_memory

MAX_RUNS = 100_000


@dataclass(frozen=True)
class SweepResult:
    """`summary` has a row for each combination in `out`, and `scores` one for each finished run."""

    out: Path
    summary: list[dict[str, Any]]
    scores: list[dict[str, Any]]
    trained: int  # now; the others had finished before
    failures: dict[str, str]  # by the run's folder: a line, or a traceback into the user's code


class SweepKeywords(TrainKeywords, total=False):
    """The keywords of `train` that a sweep passes on."""

    env_kwargs: Mapping[str, Any] | None
    horizon: int | None


@takes_fields(Options, Training, keeps_rest=True)
def sweep(
    envs: Any = "matiger",
    *,
    seeds: int | Sequence[int] = 5,
    vary: Mapping[str, Sequence[Any]] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    on_run: Callable[[int, int], object] = lambda finished, total: None,
    **settings: Unpack[SweepKeywords],
) -> SweepResult:
    """Train on each environment with each combination of some settings, once for each seed.

    Called again with the same `out`, it keeps the runs that finished and resumes the others.
    Combinations that are the same experiment, as window 0 is under any sharing, are trained once.

    Args:
        envs: An environment as `train` takes it, or a list of them.
        seeds: A list of seeds, or their number, counted from 0.
        vary: The values to compare, by the name of a keyword of `train`.
        out: The sweep's folder. By default a new one under runs/.
        workers: The number of local processes. By default, as many as fill the cores.
        ray_address: The address of a running Ray cluster, to use in place of local processes.
        on_run: Called after each run with the number that have ended and the number due.
        **settings: Keywords of `train` that all runs have in common.

    Returns:
        The tables over every finished run in the folder, and what made any run fail.

    Example:
        >>> result = sweep("mabc", seeds=3, vary={"window": [0, 2]}, total_timesteps=10_000)
        >>> [(row["window"], row["runs"]) for row in result.summary]
        [(0, 3), (2, 3)]
    """
    envs = list(envs) if isinstance(envs, list | tuple) else [envs]
    if not isinstance(seeds, Sequence):
        check_count("seeds", seeds, least=1, most=MAX_RUNS)
        seeds = range(seeds)
    vary = dict(vary or {})
    _check_grid(envs, seeds, vary, settings)
    if workers is not None:
        check_count("workers", workers, least=1)

    grid = [dict(zip(vary, values)) for values in itertools.product(*vary.values())]
    plans = [_plan(env, {**settings, **varied}) for env in envs for varied in grid]
    combinations = list(zip((record for *_, record in plans), itertools.cycle(grid)))
    if len(set(map(repr, combinations))) < len(combinations) or len(set(seeds)) < len(seeds):
        raise ValueError("two runs would get one folder: a seed, value or environment repeats")
    root = Path(out) if out is not None else new_folder("sweep")
    with closing(FolderLock(root)):
        folders = choose_folders(root, combinations)
        specs = registered_specs(envs)
        repeats, jobs = _repeats(folders, [record for *_, record in plans]), []
        for folder, (environment, keywords, record) in zip(folders, plans):
            if folder in repeats:
                continue
            own = keywords | former_defaults(folder, record)
            jobs += [
                Job(folder / f"seed-{x}", environment, own | {"seed": x}, specs) for x in seeds
            ]
        due = [job for job in jobs if RunFolder(job.folder).result() is None]
        cores = max(1, loky.cpu_count() // max(job.threads for job in jobs))
        ends = run_on_ray(due, ray_address) if ray_address else run_locally(due, workers or cores)
        failures = {}
        with closing(ends):
            for finished, (job, error) in enumerate(ends, start=1):
                if error is not None:
                    failures[job.folder.relative_to(root).as_posix()] = error
                on_run(finished, len(due))
        summary, scores, damaged = tabulate_runs(root, folders, list(vary), repeats)
        files.write_csv(root / "scores.csv", as_csv(scores))
        files.write_csv(root / "summary.csv", as_csv(summary))
    return SweepResult(root, summary, scores, len(due) - len(failures), failures | damaged)


def _repeats(folders: list[Path], records: list[RunRecord]) -> dict[Path, Repeat]:
    """The combinations that have no runs yet, and are the same experiment as another."""
    firsts: dict[str, Path] = {}
    repeats = {}
    for folder, record in sorted(zip(folders, records), key=lambda pair: not pair[0].exists()):
        env = record["env"]
        key = repr([env["name"], env["source"], env["digest"], experiment(shown_settings(record))])
        if (first := firsts.setdefault(key, folder)) != folder and not folder.exists():
            repeats[folder] = Repeat(first, record["options"], record["digests"])
    return repeats


def _check_grid(
    envs: list[Any], seeds: Sequence[int], vary: dict[str, Any], settings: Mapping[str, Any]
) -> None:
    for name, values in (("envs", envs), ("seeds", seeds), *vary.items()):
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ValueError(f"{name} needs a list of at least one value, got {values!r}")
    for name in vary.keys() & settings.keys() | {"seed"} & {*vary, *settings}:
        raise ValueError(f"{name} is set twice: a sweep varies it")
    count = len(envs) * len(seeds) * math.prod(map(len, vary.values()))
    check_count("the number of runs", count, least=1, most=MAX_RUNS)
    for seed in seeds:
        check_count("seed", seed, least=0)


def _plan(env: Any, settings: dict[str, Any]) -> tuple[Environment, dict[str, Any], RunRecord]:
    """One combination's environment, other keywords and record. Bad settings are refused."""
    keywords = dict(settings)
    env_kwargs, horizon = keywords.pop("env_kwargs", None), keywords.pop("horizon", None)
    environment = Environment(env, {} if env_kwargs is None else env_kwargs, horizon)
    memory, learning = split_settings(keywords)
    options, training = Options(**memory), Training(**learning)
    try:
        with closing(EnvFactory(environment).copies(1, options)) as built:
            built.env.visit(check_has_no_memory, [0])
            options = built.memory.options  # with the environment's default for sharing
    except (Exception, SystemExit) as error:
        if is_refusal(error):  # any other fault is left to fail this combination's runs alone
            raise
    return environment, keywords, describe_run(environment, options.resolved(), asdict(training))
