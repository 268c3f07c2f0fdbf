"""`fsc sweep`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import EnvFlags, JsonObject, MemoryFlags, Output, Report, changed
from fsc_baselines.cli.progress import progress_bar
from fsc_baselines.learners.settings import Algorithm, Training
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_text
from fsc_wrappers.memory.options import Share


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
    learning: Training = field(default_factory=Training)

    def run(self) -> Report:
        listed = {"window": self.windows, "share": self.shares, "algo": self.algos}
        settings = changed(self.information) | changed(self.learning)
        first = settings.pop("seed", 0)
        for name in ("env_kwargs", "horizon"):
            settings |= {name: value} if (value := getattr(self, name)) is not None else {}
        with progress_bar("sweep") as show:
            result = fsc_baselines.sweep(
                self.envs,
                seeds=range(first, first + self.seeds),
                vary={name: x for name, x in listed.items() if x} | (self.vary or {}),
                out=self.out,
                workers=self.workers,
                ray_address=self.ray_address,
                on_run=lambda done, total: show(done / total, f"{done} of {total} runs"),
                **settings,
            )
        lines = [
            as_text(result.summary),
            "return_iqm is the interquartile mean over runs; low to high is its 95% interval",
            *(f"failed: {name}: {error}" for name, error in result.failures.items()),
            f"trained {result.trained} runs; saved in {result.out}",
        ]
        return Report(as_json(result), "\n".join(lines), status=int(bool(result.failures)))
