"""`fsc theorem`."""

from __future__ import annotations

from dataclasses import dataclass, field

import fsc_baselines
from fsc_baselines.cli.flags import JsonObject, MemoryFlags, Output, Report, Typed, heading
from fsc_baselines.cli.solve import Game
from fsc_baselines.runs.reports import as_json


@dataclass(frozen=True, kw_only=True)
class Command(Output):
    """Run Algorithm 1 with no horizon, and set Theorem 1's bound beside the measured Nash gap."""

    env: Game = "congestion"
    """A bundled finite game, or a .dpomdp or .pomdp file."""
    env_kwargs: JsonObject = None
    """Arguments of the game, such as '{"num_agents": 3}'."""
    discount: float | None = None
    """By default the game's own."""
    iterations: int = 1000
    """T, the number of policies."""
    step_size: float | None = None
    """eta / (1 - beta). By default Theorem 1's."""
    checkpoints: int = 21
    """How many evenly spaced policies get their gap and d_b measured."""
    depth: int = 8
    """The longest histories over which d_b is taken, if they fit."""
    gap_seconds: float = 0.5
    """CPU time for each bracket of the gap."""
    information: MemoryFlags = field(default_factory=MemoryFlags)

    def run(self, typed: Typed) -> Report:
        result = fsc_baselines.theorem(self.env, **typed)
        figures = {
            "step size": result.step_size,
            "phi_max": result.phi_max,
            "d_b": result.d_b,
            "a": result.a,
            "M": result.m,
            "statistical term": result.statistical_term,
            "eps_FSC": result.eps_fsc,
            "Theorem 1's bound": result.theorem1_bound,
            "Lemma 2's bound": result.lemma2_bound,
        }
        lower, upper = result.average_gap
        lines = [
            f"{heading(result)}; {result.criterion}",
            *(f"{name:<20}{value:.4g}" for name, value in figures.items()),
            f"{'average Nash gap':<20}between {lower:.4g} and {upper:.4g}",
            *result.verdicts,
            result.scope,
        ]
        return Report(as_json(result), lines)
