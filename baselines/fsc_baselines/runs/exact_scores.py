"""What can be known exactly about any policy on a finite game."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from fsc_baselines.exact.bounds.gap import nash_gap
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs.bounding import try_bound
from fsc_baselines.runs.factory import EnvFactory
from fsc_wrappers import Options
from fsc_wrappers.games import TooLarge, as_finite


@dataclass(frozen=True)
class ExactScores:
    """`value` is the mean of `agent_values`. The Nash gap lies between the ends of `nash_gap`."""

    criterion: str
    value: float
    agent_values: list[float]
    nash_gap: tuple[float, float]
    upper_bound: float | None  # on any memory's value, with everything shared one step late


def exact_scores(
    policy: Policy,
    problem: Problem,
    *,
    options: Options | None = None,
    greedy: bool = False,
    gap_seconds: float = 5.0,
) -> ExactScores:
    """Score a policy, and spend up to about `gap_seconds` of CPU time on the gap and the bound."""
    options = options or policy.memory.options
    with threadpool_limits(1):
        chain = problem.chain(options)
        tables = tabulate(policy, chain, greedy=greedy)
        values, bound = chain.values(tables), try_bound(problem, options, 0.15 * gap_seconds)
        # A deviation from a common reward is one more joint policy, so the bound holds for it.
        ceiling = bound if bound is not None and chain.is_common else math.inf
        gap = nash_gap(chain, tables, cpu_seconds=0.85 * gap_seconds, ceiling=ceiling)
    return ExactScores(problem.summary(), float(values.mean()), values.tolist(), gap, bound)


def scores_in(
    factory: EnvFactory, policy: Policy, options: Options, discount: float | None, **settings: Any
) -> dict[str, Any]:
    """The fields of `exact_scores` on a factory's finite game, or `not_exact` with the reason."""
    try:
        game = as_finite(factory.game)
        problem = Problem(game, None, factory.discount or 0.0)
        if factory.horizon is not None:
            problem = Problem.of(game, horizon=factory.horizon, discount=discount)
        return vars(exact_scores(policy, problem, options=options, **settings))
    except TooLarge as error:
        return {"not_exact": str(error)}
