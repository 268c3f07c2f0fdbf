"""`solve`, `upper_bound` and `theorem`: the exact solver on a named game."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from fsc_baselines.exact.bounds.late_sharing import late_sharing_bound
from fsc_baselines.exact.bounds.theorem import Theorem, measure_theorem
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.settings import Solving, SolvingKeywords
from fsc_baselines.exact.solver import BestSoFar, ProgressCallback, run_solver
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.interrupts import stop_request
from fsc_baselines.runs.policy_file import load
from fsc_wrappers import JointMemory, Options
from fsc_wrappers.checks import check_number
from fsc_wrappers.games import TooLarge, as_finite, is_finite
from fsc_wrappers.memory import OptionKeywords, RewardName
from fsc_wrappers.signatures import takes_fields

_BOUND_SECONDS = 1.0
_FIX_THE_MEMORY = ("window", "clock", "local", "shared")


@dataclass(frozen=True)
class SolveResult:
    """`value` is exact, and the mean of `agent_values`. A plain run lists every step's `values`."""

    out: Path
    env: str
    information: str
    bits: float  # that an agent sends in a step
    criterion: str
    value: float
    agent_values: list[float]
    values: list[float] | None
    step_size: float | None
    upper_bound: float | None  # on any memory's value, with everything shared one step late
    runs: int
    seed: int
    cpu_seconds: float


class SolveInterrupted(KeyboardInterrupt):
    """A signal stopped the solver. The best policy so far is saved, and `result` describes it."""

    def __init__(self, result: SolveResult, signal_number: int) -> None:
        super().__init__(f"stopped; the best policy so far is saved in {result.out}")
        self.result = result
        self.signal_number = signal_number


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


class SolveKeywords(OptionKeywords, SolvingKeywords, total=False):
    """The fields of `Options` and of `Solving`."""


@takes_fields(Options, Solving)
def solve(
    env: Any = "matiger",
    *,
    out: str | os.PathLike[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    start: str | os.PathLike[str] | Policy | None = None,
    on_progress: ProgressCallback = lambda row, spent: None,
    **settings: Unpack[SolveKeywords],
) -> SolveResult:
    """Find a controller for a finite game, by natural policy gradient with exact advantages.

    The best policy so far is saved about once a second.

    Args:
        env: A bundled game's name, the path of a problem file, or a `FiniteGame`.
        out: The run folder. By default a new one under `runs/`.
        env_kwargs: Arguments of the game, such as `{"num_agents": 3}`.
        horizon: The steps in an episode. By default the game's own.
        discount: By default 1 with a horizon, or else the game's own.
        start: A policy or its run folder. The search keeps that policy's memory, and never ends
            below its value.
        on_progress: Called after each run or plain step, with the latest row of metrics and the
            share of the budget that is spent.
        **settings: Fields of `Solving`, such as `cpu_seconds`, and of `fsc_wrappers.Options`. The
            search chooses the memory unless `window`, `clock`, `local` or `shared` is given.

    Returns:
        The exact value of the best policy found, and the folder that holds it.

    Raises:
        SolveInterrupted: Ctrl-C, SIGTERM or SIGHUP came. The best policy so far is saved.

    Example:
        >>> result = solve("dectiger", horizon=3, share="none", stop_at=5.19)
        >>> round(result.value, 4)
        5.1908
    """
    # NumPy's scalars become Python's, which the run folder's JSON can hold.
    given: Any = {
        name: x.item() if isinstance(x, np.generic) else x for name, x in settings.items()
    }
    own = {field.name for field in fields(Solving)}
    solving = Solving(**{name: x for name, x in given.items() if name in own})
    memory = {name: x for name, x in given.items() if name not in own and x is not None}
    options = _options(memory)
    choose_memory = not solving.plain and not memory.keys() & _FIX_THE_MEMORY
    if start is not None:
        if memory or solving.plain:
            raise ValueError(
                "start brings its own memory and policy: drop plain and memory options"
            )
        start = start if isinstance(start, Policy) else load(start)
        options, choose_memory = start.memory.options, False
    RunFolder.check_free(out)
    environment = Environment(env, env_kwargs or {})
    problem = _problem(environment, horizon, discount)
    stored = {**asdict(solving), "discount": problem.discount}
    environment = replace(environment, horizon=horizon or environment.horizon)
    options = options.resolved(problem.game.shares_by_default)
    folders: list[RunFolder] = []

    def listen(row: dict[str, Any], spent: float) -> None:
        if not folders:  # not before the game is known to fit, nor after a long search
            first = JointMemory(
                problem.game.observation_spaces, problem.game.action_spaces, options
            )
            folders.append(RunFolder.create(out, "solve", environment, first, stored))
        on_progress(row, min(spent, 1.0))

    def save(best: BestSoFar) -> Policy:
        policy = best.solution.policy(problem.game)
        folders[0].write_policy(policy)
        folders[0].write_memory(policy.memory)
        folders[0].write_metrics(best.rows)
        return policy

    with stop_request() as stop:
        best = run_solver(
            problem,
            options,
            solving,
            choose_memory=choose_memory,
            start=start,
            should_stop=stop.is_set,
            on_progress=listen,
            save=save,
        )
        (folder,), solution, policy = folders, best.solution, save(best)
        bound = None if stop.is_set() else try_bound(problem, solution.options, _BOUND_SECONDS)
        result = SolveResult(
            out=folder.path,
            env=environment.name,
            information=policy.memory.information,
            bits=policy.memory.bits,
            criterion=problem.summary(),
            value=solution.value,
            agent_values=solution.values.tolist(),
            values=[row["value"] for row in best.rows] if solving.plain else None,
            step_size=best.step_size,
            upper_bound=bound,
            runs=best.runs,
            seed=solving.seed,
            cpu_seconds=best.cpu_seconds,
        )
        folder.write_result(result)
    if stop.is_set():
        raise SolveInterrupted(result, stop.signal_number)
    return result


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
    problem = _problem(environment, horizon, discount)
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
    environment, options = Environment(env, env_kwargs or {}), _options(memory)
    game = _problem(environment, horizon=1, discount=None).game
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


def _options(memory: Mapping[str, Any]) -> Options:
    for name in memory.keys() - {field.name for field in fields(Options)}:
        raise TypeError(f"unknown setting {name!r}; a game's own go in env_kwargs")
    return Options(**memory)


def _problem(environment: Environment, horizon: int | None, discount: float | None) -> Problem:
    game = environment.game()
    if not is_finite(game):
        raise ValueError(
            f"{environment.name} is not a finite game. The solver takes matiger, mabc, dectiger, "
            "congestion, a .dpomdp or .pomdp file, or a FiniteGame"
        )
    return Problem.of(as_finite(game), horizon=horizon, discount=discount)
