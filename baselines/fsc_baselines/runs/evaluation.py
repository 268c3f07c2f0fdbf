"""`evaluate`: scores a saved policy by simulation and, on a finite game, exactly."""

from __future__ import annotations

import os
import pkgutil
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from fsc_baselines.digests import digest
from fsc_baselines.policies.descriptions import CODE
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.factory import EnvFactory
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.matches import Match
from fsc_baselines.runs.policy_file import load
from fsc_baselines.runs.records import RunRecord
from fsc_baselines.runs.scoring import Score, score
from fsc_wrappers import BatchedGame, Options
from fsc_wrappers.checks import check_count, check_flag, check_number
from fsc_wrappers.games import is_finite
from fsc_wrappers.memory import RewardName
from fsc_wrappers.wrappers import check_has_no_memory


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    """What `fsc eval` reports."""

    env: str
    information: str
    greedy: bool
    # On a finite game, the fields of `ExactScores`; `not_exact` says why if they are missing.
    criterion: str | None = None
    value: float | None = None
    agent_values: list[float] | None = None
    nash_gap: tuple[float, float] | None = None
    upper_bound: float | None = None
    not_exact: str | None = None
    # Against an opponent, the fields of `Match`.
    opponent: str | None = None
    win_rate: float | None = None
    draw_rate: float | None = None
    loss_rate: float | None = None


def open_run(
    run: str | os.PathLike[str],
    env: Any,
    env_kwargs: Mapping[str, Any] | None,
    horizon: int | None,
    discount: float | None,
    code: Mapping[str, Any],
) -> tuple[Policy, EnvFactory, float | None]:
    """A run's policy, the environment to play it in, and the discount of its exact value."""
    record = RunFolder(run).record()
    given = Environment(env, {} if env_kwargs is None else env_kwargs, horizon)
    if discount is not None:
        check_number("discount", discount, least=0, most=1)
    elif given.horizon in (None, record["env"]["horizon"]):
        discount = record["settings"].get("discount")
    policy = load_run(run, code)
    options = policy.memory.options
    factory = EnvFactory(_environment(record, given, options), discount)
    if given.horizon is None:
        factory = factory.within_own_limit(options)
    else:
        factory.lengths(options)  # refuses a horizon that the environment would not play
    if env is not None or env_kwargs:
        policy = adapted(policy, factory)
    for name, stored in record["digests"].items():
        if name in code and digest(getattr(policy.memory.options, name, code[name])) != stored:
            message = (
                f"{name} differs in its code or its values from the one that {run} was made with"
            )
            warnings.warn(message, stacklevel=3)
    return policy, factory, discount


def adapted(policy: Policy, factory: EnvFactory) -> Policy:
    """`policy` for the team of the factory's environment, which may have another size."""
    with closing(factory.copies(1, policy.memory.options)) as env:
        try:
            return policy.for_team(env.memory)
        except ValueError:
            env.env.visit(check_has_no_memory, [0])
            raise


def on_channel(policy: Policy, **changes: Any) -> Policy:
    """`Policy.on_channel`, for the changes that are not None."""
    given = {name: x for name, x in changes.items() if x is not None}
    return policy.on_channel(**given) if given else policy


def load_run(run: str | os.PathLike[str], code: Mapping[str, Any]) -> Policy:
    """`load`, with any network that run.json names as module:callable imported."""
    named = RunFolder(run).record()["settings"].get("network")
    if named not in (None, CODE) and "network" not in code:
        code = {**code, "network": pkgutil.resolve_name(named)}
    return load(run, **code)


def _environment(record: RunRecord, given: Environment, options: Options) -> Environment:
    """The run's environment with the changes in `given`, or the one that `given` names.

    A horizon that the run was given carries over. One that was its game's own carries over only
    to an environment that would otherwise never end.
    """
    stored = record["env"]
    if given.source is None:
        own = Environment.from_description(stored)
        given = replace(own, kwargs={**own.kwargs, **given.kwargs}, horizon=given.horizon)
    if given.horizon is not None or stored["horizon"] is None or "horizon" in given.kwargs:
        return given
    # A game that the user has built anew was given its horizon then.
    is_rebuilt = isinstance(given.game_or_source, BatchedGame) and given.digest != stored["digest"]
    if (stored["given_horizon"] is None or is_rebuilt) and _ends(given, options):
        return given
    return replace(given, horizon=stored["horizon"])


def _ends(environment: Environment, options: Options) -> bool:
    if (game := environment.game()) is not None:
        return game.horizon is not None
    return EnvFactory(environment).lengths(options).longest is not None


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    reward: RewardName | None = None,
    delay: int | None = None,
    drop: float | None = None,
    greedy: bool = False,
    seed: int = 0,
    discount: float | None = None,
    exact: bool = True,
    gap_seconds: float = 5.0,
    opponent: str | os.PathLike[str] | Policy | None = None,
    workers: int = 0,
    **code: Any,
) -> Evaluation:
    """Score the policy of a run folder on fresh episodes and, on a finite game, exactly.

    Args:
        run: A run folder.
        episodes: How many to play. By default 20,000 of a small bundled game, else up to 200.
        env: Another environment with the same spaces. By default the run's own. Its team may
            have another size if `Policy.for_team` allows that.
        env_kwargs: Arguments of `env`, or changes to those of the run's own environment.
        horizon: The length of an episode. By default the horizon that the run was given, or else
            the environment's own.
        reward: Replaces the run's option, as for an environment that pays agents one by one.
        delay: Replaces the run's delay of messages.
        drop: Replaces the run's probability that a message is lost.
        greedy: Play the likeliest action. Otherwise actions are sampled.
        seed: Seeds the episodes and the actions.
        discount: The discount of the exact value. By default the one that it was solved with.
        exact: On a finite game, add the exact value and a bracket of the Nash gap.
        gap_seconds: About how much CPU time the bracket may take.
        opponent: "random", another run's folder or a policy. The policy then takes each seat in
            turn, which is a team if it has `teams`, and the opponent plays all the other agents.
        workers: Processes to share the environment's copies among.
        **code: Memories and messages made of Python functions, as `load` takes them.

    Returns:
        The mean return with its standard error, and any exact figures.

    Example:
        >>> run = fsc_baselines.train("mabc", total_timesteps=10_000).out
        >>> evaluate(run, episodes=100, horizon=5, exact=False).length
        5.0
    """
    check_count("seed", seed, least=0)
    check_number("gap_seconds", gap_seconds, least=0)
    check_flag("greedy", greedy)
    check_flag("exact", exact)
    check_count("workers", workers, least=0)
    policy, factory, discount = open_run(run, env, env_kwargs, horizon, discount, code)
    policy = on_channel(policy, delay=delay, drop=drop)
    options = policy.memory.options
    if reward not in (None, options.reward) and options.remember_rewards:
        raise ValueError("this policy remembers its rewards, so they cannot be changed")
    options = replace(options, reward=reward or options.reward)
    scoring: dict[str, Any] = {
        "seed": seed,
        "greedy": greedy,
        "options": options,
        "workers": workers,
    }
    scores: dict[str, Any] = {}
    if opponent is None:
        sampled = score(policy, factory, episodes, **scoring)
    else:
        name = "a policy" if isinstance(opponent, Policy) else os.fspath(opponent)
        rival = opponent if isinstance(opponent, Policy) else None
        if rival is None and opponent != "random":
            rival = load_run(name, {})
        match = Match(policy, rival and on_channel(rival, delay=delay, drop=drop), options)
        sampled = score(policy, factory, episodes, lineup=match, **scoring)
        scores = {"opponent": name, **match.rates()}
    if exact and opponent is None and is_finite(factory.game):
        from fsc_baselines.runs.exact_scores import scores_in  # slow to import

        scores = scores_in(
            factory, policy, options, discount, greedy=greedy, gap_seconds=gap_seconds
        )
    labels: dict[str, Any] = {
        "env": factory.environment.name,
        "information": policy.memory.information,
    }
    return Evaluation(greedy=greedy, **labels, **vars(sampled), **scores)
