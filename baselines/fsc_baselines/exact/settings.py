"""The settings of the solver, declared once. This file needs no Numba."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypedDict

from fsc_wrappers.checks import check_count, check_flag, check_number, check_positive

DEFAULT_CPU_SECONDS = 20.0
DEFAULT_ITERATIONS = 100


@dataclass(frozen=True, kw_only=True)
class Solving:
    """How to solve."""

    plain: bool = False
    """Run Algorithm 1 as written, from the uniform policy, and no search."""
    step_size: float | None = None
    """The plain step, eta / (1 - beta). By default Theorem 1's, or with no discount 1 over the
    rewards' range."""
    iterations: int | None = None
    """The number of plain steps. By default 100."""
    cpu_seconds: float | None = None
    """Stop after this much CPU time, over all workers. By default a search takes 20."""
    stop_at: float | None = None
    """Stop as soon as the value is at least this."""
    seed: int = 0
    """One seed gives the same runs in the same order, until the time runs short."""
    workers: int = 1
    """Processes that search at once, each with its own restarts."""

    def __post_init__(self) -> None:
        check_flag("plain", self.plain)
        check_count("seed", self.seed, least=0)
        check_count("workers", self.workers, least=1, most=256)
        if self.iterations is not None:
            check_count("iterations", self.iterations, least=0)
        for name in ("cpu_seconds", "step_size"):
            if (value := getattr(self, name)) is not None:
                check_positive(name, value)
        if self.stop_at is not None:
            check_number("stop_at", self.stop_at)
        if not self.plain and (self.step_size is not None or self.iterations is not None):
            raise ValueError("step_size and iterations are for plain runs; a search sets its own")
        if self.plain and self.workers > 1:
            raise ValueError("a plain run is one sequence of steps, so it takes one worker")

    @property
    def budget(self) -> float:
        """The CPU seconds allowed."""
        return self.cpu_seconds or (math.inf if self.plain else DEFAULT_CPU_SECONDS)

    def is_reached(self, value: float) -> bool:
        """Whether `value` meets `stop_at`, up to rounding."""
        return self.stop_at is not None and value >= self.stop_at - 1e-9


class SolvingKeywords(TypedDict, total=False):
    """The fields of `Solving` as keywords, for editors and type checkers."""

    plain: bool
    step_size: float | None
    iterations: int | None
    cpu_seconds: float | None
    stop_at: float | None
    seed: int
    workers: int
