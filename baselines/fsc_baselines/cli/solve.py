"""`fsc solve`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import EnvFlags, MemoryFlags, Output, Report, Typed, Windows, heading
from fsc_baselines.cli.progress import progress_bar
from fsc_baselines.exact.settings import Solving
from fsc_baselines.runs.reports import as_json

Game = Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="ENV")]


@dataclass(frozen=True, kw_only=True)
class ProblemFlags(EnvFlags):
    env: Game = "matiger"
    """A bundled finite game, or a .dpomdp or .pomdp file."""
    discount: float | None = None
    """By default 1 with a horizon, or else the game's own."""


@dataclass(frozen=True, kw_only=True)
class OpenMemoryFlags(MemoryFlags):
    """What each agent remembers and hears. With no window and no clock, the search chooses."""

    window: Windows = None
    """Own past steps that an agent keeps. With --plain or --clock, 2 by default."""


@dataclass(frozen=True, kw_only=True)
class Command(Output, ProblemFlags):
    """Find a controller for a finite game by natural policy gradient with exact advantages."""

    out: Path | None = None
    """The run folder. By default a new one under runs/."""
    start: Path | None = None
    """A run folder whose policy to polish, keeping its memory."""
    information: OpenMemoryFlags = field(default_factory=OpenMemoryFlags)
    solving: Solving = field(default_factory=Solving)

    def run(self, typed: Typed) -> Report:
        solve, status = fsc_baselines.solve, 0
        from fsc_baselines.runs.solving import SolveInterrupted  # --help should not wait for it

        with progress_bar(self.env) as show:

            def watch(row: dict[str, Any], done: float) -> None:
                show(done, f"value {row['value']:.6g}")

            try:
                result = solve(self.env, on_progress=watch, **typed)
            except SolveInterrupted as interrupt:
                result, status = interrupt.result, 130
        work = f"{result.runs:,} runs"
        if result.values is not None:
            work = f"{len(result.values) - 1:,} steps of size {result.step_size:.4g}"
        lines = [
            heading(result),
            f"value {result.value:.6f} (exact; {result.criterion})",
            *bound_lines(result.upper_bound),
            f"{work} in {result.cpu_seconds:.1f} CPU seconds" + ", stopped early" * bool(status),
            f"saved in {result.out}",
        ]
        return Report(as_json(result), lines, status)


def bound_lines(bound: float | None) -> list[str]:
    """The late-sharing bound in words, if there is one."""
    if bound is None:
        return []
    return [f"no memory can pass {bound:.6f}, even with everything shared one step late"]
