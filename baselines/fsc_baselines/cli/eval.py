"""`fsc eval`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import fsc_baselines
from fsc_baselines.cli.flags import Output, PlayFlags, Report, Typed, heading, score_lines, sent
from fsc_baselines.cli.solve import bound_lines
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_lines
from fsc_wrappers.memory import RewardName


@dataclass(frozen=True, kw_only=True)
class Command(Output, PlayFlags):
    """Score a saved policy on fresh episodes and, on a finite game, exactly."""

    episodes: int | None = None
    """By default 20,000 of a small bundled game, else up to 200."""
    reward: RewardName | None = None
    """Replace the run's reward option; sum gives the team's return."""
    exact: bool = True
    """On a finite game, add the exact value and the Nash gap."""
    discount: float | None = None
    """For the exact value. By default the solver's, or 1 with a horizon, or the game's own."""
    gap_seconds: float = 5.0
    """CPU time for narrowing the bracket of the Nash gap."""
    opponent: str | None = None
    """random, or another run folder. The policy takes each seat in turn against it."""
    others: Annotated[tuple[Path, ...], tyro.conf.arg(name="with", metavar="DIR ...")] = ()
    """Other run folders. Every way of seating the agents of two runs together is scored."""
    out: Path | None = None
    """For --with: the heat map, or a .csv for the table. By default cross-play.png in DIR."""
    delay: int | None = None
    """Replace the run's delay of messages."""
    drop: float | None = None
    """Replace the run's probability that a message is lost."""
    workers: int = 0
    """Processes to share the environment's copies among."""

    def run(self, typed: Typed) -> Report:
        if self.others:
            return self._cross_play(typed)
        if "out" in typed:
            raise ValueError("--out is for the heat map of --with")
        result = fsc_baselines.evaluate(self.folder, **typed)
        lines = [
            heading(result),
            *score_lines(result, "episodes", result.greedy),
        ]
        if result.opponent is not None:
            lines.append(
                f"against {result.opponent}: wins {result.win_rate:.1%}, draws "
                f"{result.draw_rate:.1%}, loses {result.loss_rate:.1%}"
            )
        if result.nash_gap is not None:
            lines += [
                f"value {result.value:.6f} (exact; {result.criterion})",
                f"Nash gap between {result.nash_gap[0]:.6g} and {result.nash_gap[1]:.6g}",
                *bound_lines(result.upper_bound),
            ]
        elif result.not_exact:
            lines.append(f"no exact value: {result.not_exact}")
        return Report(as_json(result), lines)

    def _cross_play(self, typed: Typed) -> Report:
        for name in typed.keys() & {"opponent", "discount", "gap_seconds"}:
            raise ValueError(
                f"--with scores by simulation, and takes no --{name.replace('_', '-')}"
            )
        settings: Typed = {"out": self.folder / "cross-play.png"} | typed
        settings.pop("exact", None)
        result = fsc_baselines.cross_play([self.folder, *self.others], **settings)
        each = zip(result.runs, result.information, result.bits)
        lines = [
            f"cross-play on {result.env}",
            *(f"{run}: {information}; {sent(bits)}" for run, information, bits in each),
            *as_lines(result.table()),
            f"saved in {result.out}",
        ]
        return Report(as_json(result), lines)
