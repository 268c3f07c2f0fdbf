"""`evaluate`: scores a saved policy by simulation and, on a finite game, exactly."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fsc_baselines.runs.environment import Arena, Environment
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.policy_file import load
from fsc_baselines.runs.scoring import score
from fsc_wrappers.games.catalog import is_game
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


def run_environment(
    folder: RunFolder, env: Any, env_kwargs: Mapping[str, Any] | None, horizon: int | None
) -> Environment:
    """The run's own environment with any changes, or `env` with the run's horizon."""
    stored = folder.record()["env"]
    if env is None:
        own = Environment.from_description(stored)
        return Environment(own.source, {**own.kwargs, **(env_kwargs or {})}, horizon or own.horizon)
    is_built = is_game(env) and not isinstance(env, str | os.PathLike)
    return Environment(env, env_kwargs or {}, horizon or (None if is_built else stored["horizon"]))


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
    **code: Any,
) -> Evaluation:
    """Score the policy of a run folder on its own environment, or on `env`.

    `reward` replaces the run's option, as for an outside environment that pays agents one by one.
    `code` is passed to `load`.
    """
    if horizon is not None:
        check_count("horizon", horizon, least=1)
    check_count("seed", seed, least=0)
    folder = RunFolder(run)
    arena = Arena(run_environment(folder, env, env_kwargs, horizon))
    policy = load(run, **code)
    options = policy.team.options
    if reward not in (None, options.reward) and options.remember_rewards:
        raise ValueError("this policy remembers its rewards, so they cannot be changed")
    options = replace(options, reward=reward or options.reward)
    sampled = score(policy, arena, episodes, seed=seed, greedy=greedy, options=options)
    return Evaluation(arena.environment.name, options.summary(), greedy, **vars(sampled))
