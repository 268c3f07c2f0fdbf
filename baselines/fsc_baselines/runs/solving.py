"""`solve`: the exact solver on a named game."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fsc_baselines.exact.settings import Solving, SolvingKeywords
from fsc_baselines.exact.solver import BestSoFar, ProgressCallback, run_solver
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs.bounding import try_bound
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.interrupts import stop_request
from fsc_baselines.runs.policy_file import load
from fsc_baselines.runs.problems import finite_problem, named_options
from fsc_wrappers import JointMemory, Options
from fsc_wrappers.memory import OptionKeywords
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
    options = named_options(memory)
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
    problem = finite_problem(environment, horizon, discount)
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
