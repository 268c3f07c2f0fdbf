"""`evaluate`: scores a saved policy by simulation and, on a finite game, exactly."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fsc_baselines.runs.environment import EnvFactory, Environment
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.policy_file import load
from fsc_baselines.runs.scoring import score
from fsc_wrappers.games.catalog import is_game, load_game
from fsc_wrappers.games.finite import check_discount, is_finite
from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.options import RewardName


@dataclass(frozen=True)
class Evaluation:
    """What `fsc eval` reports."""

    env: str
    information: str
    greedy: bool
    episodes: int
    mean_return: float
    return_se: float | None
    length: float
    # On a finite game, the fields of `ExactScores`; `not_exact` says why if they are missing.
    criterion: str | None = None
    value: float | None = None
    agent_values: list[float] | None = None
    nash_gap: tuple[float, float] | None = None
    upper_bound: float | None = None
    not_exact: str | None = None


def run_environment(
    record: dict[str, Any], env: Any, env_kwargs: Mapping[str, Any] | None, horizon: int | None
) -> Environment:
    """The run's own environment with any changes, or `env` with the run's horizon."""
    stored = record["env"]
    if env is None:
        own = Environment.from_description(stored)
        return Environment(own.source, {**own.kwargs, **(env_kwargs or {})}, horizon or own.horizon)
    is_built = is_game(env) and not isinstance(env, str | os.PathLike)
    has_own = is_built and load_game(env).horizon is not None
    return Environment(env, env_kwargs or {}, horizon or (None if has_own else stored["horizon"]))


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    reward: RewardName | None = None,
    greedy: bool = False,
    seed: int = 0,
    discount: float | None = None,
    exact: bool = True,
    gap_seconds: float = 5.0,
    **code: Any,
) -> Evaluation:
    """Score the policy of a run folder on its own environment, or on `env`.

    `reward` replaces the run's option, as for an outside environment that pays agents one by one.
    On a finite game, `exact` adds the value under `discount`, by default the one it was solved
    with, and a bracket of the Nash gap that takes up to about `gap_seconds` of CPU time.
    `code` is passed to `load`.
    """
    if horizon is not None:
        check_count("horizon", horizon, least=1)
    check_count("seed", seed, least=0)
    if not 0 <= gap_seconds < math.inf:
        raise ValueError(f"gap_seconds must be 0 or more, got {gap_seconds}")
    record = RunFolder(run).record()
    if discount is None and horizon in (None, record["env"]["horizon"]):
        discount = record["settings"].get("discount")
    if discount is not None:
        check_discount(discount)
    factory = EnvFactory(run_environment(record, env, env_kwargs, horizon), discount)
    policy = load(run, **code)
    options = policy.team.options
    if reward not in (None, options.reward) and options.remember_rewards:
        raise ValueError("this policy remembers its rewards, so they cannot be changed")
    options = replace(options, reward=reward or options.reward)
    sampled = score(policy, factory, episodes, seed=seed, greedy=greedy, options=options)
    scores: dict[str, Any] = {}
    if exact and is_finite(factory.game):
        from fsc_baselines.runs.exact_scores import scores_in  # other games need no Numba

        scores = scores_in(
            factory, policy, options, discount, greedy=greedy, gap_seconds=gap_seconds
        )
    return Evaluation(
        factory.environment.name, policy.team.information, greedy, **vars(sampled), **scores
    )
