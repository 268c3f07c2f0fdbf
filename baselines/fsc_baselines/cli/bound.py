"""`fsc bound`."""

from __future__ import annotations

from dataclasses import dataclass

import fsc_baselines
from fsc_baselines.cli.flags import Output, Report, Typed
from fsc_baselines.cli.solve import ProblemFlags, bound_lines
from fsc_baselines.runs.reports import as_json
from fsc_wrappers.memory import RewardName


@dataclass(frozen=True, kw_only=True)
class Command(Output, ProblemFlags):
    """Bound the value of every memory on a finite game."""

    reward: RewardName = "individual"
    """Give every agent its own reward, or the sum or mean of all rewards."""
    remember_rewards: bool = False
    """Cover memories that keep the rewards too."""
    cpu_seconds: float = 5.0
    """More time gives a tighter bound, until it is exact."""

    def run(self, typed: Typed) -> Report:
        result = fsc_baselines.upper_bound(self.env, **typed)
        kind = "is" if result.is_exact else "may lie above"
        lines = [f"{result.env}, {result.criterion}", *bound_lines(result.upper_bound)]
        return Report(as_json(result), [*lines, f"this {kind} the optimum under that sharing"])
