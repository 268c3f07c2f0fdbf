"""`fsc reproduce`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import fsc_baselines
from fsc_baselines.cli.flags import Output, Report, Typed
from fsc_baselines.cli.progress import progress_bar
from fsc_baselines.runs.reports import as_json


@dataclass(frozen=True, kw_only=True)
class Command(Output):
    """Run the paper's experiments, and write a report with figures and a verdict on each claim."""

    out: Path | None = None
    """The folder for report.md, its figures and its runs. By default a new one under runs/."""
    quick: bool = False
    """Few seeds and short runs, to see that it works."""
    benchmarks: bool = False
    """Also ask whether memory helps on JaxMARL, Jumanji, VMAS and lbforaging, which it needs."""
    workers: int | None = None
    """Local processes. By default, one for each core."""

    def run(self, typed: Typed) -> Report:
        with progress_bar("reproduce") as show:
            result = fsc_baselines.reproduce(on_progress=show, **typed)
        lines = [f"{verdict.outcome}: {verdict.claim}" for verdict in result.verdicts]
        return Report(as_json(result), [*lines, f"saved in {result.report}"])
