"""`fsc plot`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import Output, Report, Typed


@dataclass(frozen=True, kw_only=True)
class Command(Output):
    """Draw learning curves: the interquartile mean over seeds, with its 95% interval."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR ...")] = (
        Path("runs"),
    )
    """Run folders, or folders that hold them."""
    out: Path = Path("curves.png")
    """The picture: .png, .svg or .pdf."""
    x: Literal["steps", "cpu_seconds"] = "steps"
    """The horizontal axis."""

    def run(self, typed: Typed) -> Report:
        curves = fsc_baselines.plot(self.runs, **typed)
        drawn = [{"panel": x.panel, "label": x.label, "runs": x.runs} for x in curves]
        return Report({"out": str(self.out), "curves": drawn}, [f"saved in {self.out}"])
