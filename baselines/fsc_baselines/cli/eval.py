"""`fsc eval`."""

from __future__ import annotations

from dataclasses import dataclass

import fsc_baselines
from fsc_baselines.cli.flags import Output, PlayFlags, Report, Typed, score_lines
from fsc_baselines.cli.solve import bound_lines
from fsc_baselines.runs.reports import as_json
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
    workers: int = 0
    """Processes to share the environment's copies among."""

    def run(self, typed: Typed) -> Report:
        result = fsc_baselines.evaluate(self.folder, **typed)
        lines = [
            f"{result.env} with {result.information}",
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
