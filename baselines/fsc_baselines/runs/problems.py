"""From the arguments of the exact commands to a `Problem` and its memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.runs.environment import Environment
from fsc_wrappers import Options
from fsc_wrappers.games import as_finite, is_finite


def named_options(memory: Mapping[str, Any]) -> Options:
    """The options of these keywords. An unknown one is refused."""
    for name in memory.keys() - {field.name for field in fields(Options)}:
        raise TypeError(f"unknown setting {name!r}; a game's own go in env_kwargs")
    return Options(**memory)


def finite_problem(
    environment: Environment, horizon: int | None, discount: float | None
) -> Problem:
    """The problem of a finite game. Any other environment is refused."""
    game = environment.game()
    if not is_finite(game):
        raise ValueError(
            f"{environment.name} is not a finite game. The solver takes matiger, mabc, dectiger, "
            "congestion, a .dpomdp or .pomdp file, or a FiniteGame"
        )
    return Problem.of(as_finite(game), horizon=horizon, discount=discount)
