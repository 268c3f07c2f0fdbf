"""`fsc train`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import (
    EnvFlags,
    MemoryFlags,
    Output,
    Report,
    TrainingFlags,
    Typed,
    heading,
    score_lines,
)
from fsc_baselines.cli.progress import progress_bar
from fsc_baselines.runs.reports import as_json


@dataclass(frozen=True, kw_only=True)
class Command(Output, EnvFlags):
    """Learn a finite-state controller from samples, save it and score it on fresh episodes."""

    env: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="ENV")] = None
    """A bundled game (matiger if left out), a problem file, a Gymnasium id, posggym:ID,
    jaxmarl:NAME, jumanji:ID, vmas:SCENARIO or module:callable."""
    out: Path | None = None
    """The run folder. By default a new one under runs/."""
    resume: bool = False
    """Go on with the run in --out, from its last checkpoint."""
    workers: int = 0
    """Processes to share the copies of a slow environment among. Their CPU time counts."""
    information: MemoryFlags = field(default_factory=MemoryFlags)
    learning: TrainingFlags = field(default_factory=TrainingFlags)

    def run(self, typed: Typed) -> Report:
        with progress_bar(self.env or "train") as show:

            def watch(row: dict[str, Any], done: float) -> None:
                latest = f", return {row['return']:.2f}" if "return" in row else ""
                show(done, f"{row['steps']:,} steps{latest}")

            result = fsc_baselines.train(self.env, on_iteration=watch, **typed)
        seconds = result.compile_seconds
        spent = f"{result.cpu_seconds:.1f} CPU seconds"
        spent += f", and {seconds:.1f} to compile" if seconds else ""
        lines = [
            heading(result),
            *score_lines(result, "fresh episodes"),
            f"{result.algo}: {result.steps:,} steps in {spent}",
        ]
        for place, tried in enumerate(result.memories):
            score = "no episode" if tried["return"] is None else f"return {tried['return']:.3f}"
            verb = "also tried" if place else "chose"
            lines.append(f"{verb}: {tried['keywords']}  ({score} at {tried['steps']:,} steps)")
        lines.append(f"saved in {result.out}")
        return Report(as_json(result), lines)
