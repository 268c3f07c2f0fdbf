"""`fsc sweep`."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import fsc_baselines
from fsc_baselines.algos.settings import Algorithm
from fsc_baselines.cli.flags import (
    EnvFlags,
    JsonObject,
    MemoryFlags,
    Output,
    Report,
    TrainingFlags,
    Typed,
)
from fsc_baselines.cli.progress import progress_bar
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_lines
from fsc_wrappers.checks import check_count
from fsc_wrappers.memory import Share


@dataclass(frozen=True, kw_only=True)
class Command(Output, EnvFlags):
    """Train every combination over several seeds. Run it again to finish what is left."""

    envs: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="ENV ...")] = (
        "matiger",
    )
    """Environments, named as for `fsc train`."""
    seeds: int = 5
    """How many seeds, counted from --seed."""
    windows: tuple[int, ...] = ()
    """Window lengths to compare."""
    shares: tuple[Share, ...] = ()
    """Sharing rules to compare."""
    algos: tuple[Algorithm, ...] = ()
    """Algorithms to compare."""
    vary: JsonObject = None
    """Any other settings to compare, such as '{"delay": [1, 2], "agent_id": [true, false]}'."""
    out: Path | None = None
    """The folder for the runs, scores.csv and summary.csv. By default a new one under runs/."""
    workers: int | None = None
    """Local processes. By default, as many as fill the cores."""
    ray_address: str | None = None
    """Use this running Ray cluster in place of local cores."""
    information: MemoryFlags = field(default_factory=MemoryFlags)
    learning: TrainingFlags = field(default_factory=TrainingFlags)

    def run(self, typed: Typed) -> Report:
        settings = dict(typed)
        listed = {x: settings.pop(f"{x}s") for x in ("window", "share", "algo") if f"{x}s" in typed}
        vary = settings.pop("vary", {})
        for name in listed.keys() & vary.keys():
            raise ValueError(f"{name} is set twice: by --{name}s and by --vary")
        first = settings.pop("seed", 0)
        check_count("seeds", settings.pop("seeds", self.seeds), least=1, most=sys.maxsize)
        with progress_bar("sweep") as show:
            result = fsc_baselines.sweep(
                self.envs,
                seeds=range(first, first + self.seeds),
                vary=listed | vary,
                on_run=lambda done, total: show(done / total, f"{done} of {total} runs"),
                **settings,
            )
        lines = [
            *as_lines(result.summary),
            "return_iqm is the interquartile mean over runs; low to high is its 95% interval",
            *_failure_lines(result.failures),
            f"trained {result.trained} runs; saved in {result.out}",
        ]
        return Report(as_json(result), lines, status=int(bool(result.failures)))


def _failure_lines(failures: dict[str, str]) -> list[str]:
    """A traceback is shown once, with all the runs that it stopped."""
    runs: dict[str, list[str]] = {}
    for name, error in failures.items():
        runs.setdefault(error, []).append(name)
    texts = (f"failed: {', '.join(names)}: {error}" for error, names in runs.items())
    return [line for text in texts for line in text.split("\n")]
