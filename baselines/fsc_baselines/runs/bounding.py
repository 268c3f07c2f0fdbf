"""`upper_bound` and `theorem`: what can be proved of a named game."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from threadpoolctl import threadpool_limits

from fsc_baselines.exact.bounds.late_sharing import late_sharing_bound
from fsc_baselines.exact.bounds.theorem import Theorem, measure_theorem
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.problems import finite_problem, named_options
from fsc_wrappers import JointMemory, Options
from fsc_wrappers.checks import check_number
from fsc_wrappers.games import TooLarge
from fsc_wrappers.memory import OptionKeywords, RewardName
from fsc_wrappers.signatures import takes_fields


@dataclass(frozen=True)
class BoundResult:
    """With `is_exact`, the bound is the optimum when everything is shared one step late."""

    env: str
    criterion: str
    upper_bound: float
    is_exact: bool


@dataclass(frozen=True)
class TheoremResult(Theorem):
    """Theorem 1's terms, with the game and memory that they were measured on."""

    env: str
    information: str
    bits: float
    criterion: str


def upper_bound(
    env: Any = "matiger",
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    reward: RewardName = "individual",
    remember_rewards: bool = False,
    cpu_seconds: float = 5.0,
) -> BoundResult:
    """Bound the value of every memory, by letting agents share everything one step late.

    Args:
        env: A bundled game's name, the path of a problem file, or a `FiniteGame`.
        env_kwargs: Arguments of the game.
        horizon: The steps in an episode. By default the game's own.
        discount: By default 1 with a horizon, or else the game's own.
        reward: Whether each agent gets its own reward, or the sum or mean of all rewards.
        remember_rewards: Whether the bound also covers memories that keep the rewards.
        cpu_seconds: The time allowed. More gives a tighter bound, until it is exact.

    Returns:
        An upper bound on the agents' mean value, and whether that sharing attains it.

    Example:
        >>> round(upper_bound("dectiger", horizon=3, cpu_seconds=60).upper_bound, 3)
        8.815
    """
    check_number("cpu_seconds", cpu_seconds, least=0)
    environment = Environment(env, env_kwargs or {})
    problem = finite_problem(environment, horizon, discount)
    options = Options(reward=reward, remember_rewards=remember_rewards)
    try:
        with threadpool_limits(1):
            bound = late_sharing_bound(problem, options, cpu_seconds=cpu_seconds)
    except TooLarge as error:
        raise TooLarge(f"{environment.name} is too large to bound: {error}") from None
    return BoundResult(environment.name, problem.summary(), *bound)


@takes_fields(Options)
def theorem(
    env: Any = "congestion",
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    discount: float | None = None,
    iterations: int = 1000,
    step_size: float | None = None,
    checkpoints: int = 21,
    depth: int = 8,
    gap_seconds: float = 0.5,
    **memory: Unpack[OptionKeywords],
) -> TheoremResult:
    """Run Algorithm 1 on the game without its horizon, and measure Theorem 1's terms.

    Args:
        env: A bundled game's name, the path of a problem file, or a `FiniteGame`. It needs a
            common reward or a potential.
        env_kwargs: Arguments of the game.
        discount: Below 1. By default the game's own.
        iterations: T, the number of policies.
        step_size: eta / (1 - beta). By default Theorem 1's.
        checkpoints: How many evenly spaced policies have their Nash gap and d_b measured.
        depth: The longest histories over which d_b is taken.
        gap_seconds: The CPU time for each bracket of the Nash gap.
        **memory: Fields of `fsc_wrappers.Options`.

    Returns:
        The theorem's constants and bounds, beside the measured gap.

    Example:
        >>> terms = theorem("congestion", window=0, iterations=10, checkpoints=1, gap_seconds=0)
        >>> terms.average_gap.upper < terms.theorem1_bound
        True
    """
    environment, options = Environment(env, env_kwargs or {}), named_options(memory)
    game = finite_problem(environment, horizon=1, discount=None).game
    options = options.resolved(game.shares_by_default)
    discount = game.discount if discount is None else discount
    check_number("discount", discount, least=0, most=1)
    if discount == 1:
        raise ValueError(f"Theorem 1 needs a discount below 1; give one for {environment.name}")
    problem = Problem(game, None, discount)
    with threadpool_limits(1):
        measured = measure_theorem(
            problem,
            options,
            iterations=iterations,
            step_size=step_size,
            checkpoints=checkpoints,
            depth=depth,
            gap_seconds=gap_seconds,
        )
    joint = JointMemory(game.observation_spaces, game.action_spaces, options)
    return TheoremResult(
        **vars(measured),
        env=environment.name,
        information=joint.information,
        bits=joint.bits,
        criterion=problem.summary(),
    )


def try_bound(problem: Problem, options: Options, cpu_seconds: float) -> float | None:
    """The late-sharing bound, or None if even that is too large to compute."""
    try:
        return late_sharing_bound(problem, options, cpu_seconds=cpu_seconds).value
    except TooLarge:
        return None
