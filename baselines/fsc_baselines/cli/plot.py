"""`fsc plot`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import JsonObject, Output, Report, Typed


@dataclass(frozen=True, kw_only=True)
class Command(Output):
    """Draw learning curves or final scores: the interquartile mean, with its 95% interval."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR ...")] = (
        Path("runs"),
    )
    """Run folders, or folders that hold them."""
    out: Path = Path("curves.png")
    """The picture: .png, .svg or .pdf."""
    x: str = "steps"
    """steps or cpu_seconds; or, for final scores, a setting such as window or drop, or bits."""
    only: JsonObject = None
    """The runs to keep, such as '{"share": "none", "window": [0, 2]}'."""
    labels: tuple[str, ...] = ()
    """A name for each curve, in the order of the legend."""
    title: str | None = None
    """In place of the environment's name."""
    smooth: float = 0.0
    """The share of the horizontal axis over which a learning curve is averaged, such as 0.1."""

    def run(self, typed: Typed) -> Report:
        curves = fsc_baselines.plot(self.runs, **typed)
        drawn = [{"panel": x.panel, "label": x.label, "runs": x.runs} for x in curves]
        named = dict.fromkeys(f"{x.label}: {x.settings}" for x in curves if x.settings)
        return Report({"out": str(self.out), "curves": drawn}, [*named, f"saved in {self.out}"])
