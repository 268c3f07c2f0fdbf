"""Environments by name: a game, `library:NAME`, a Gymnasium id or `module:callable`."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from pettingzoo import AECEnv

from fsc_wrappers.checks import check_count
from fsc_wrappers.envs.adapters import ParallelTimeLimit, TurnLimit, as_parallel
from fsc_wrappers.envs.layers import declared_limit
from fsc_wrappers.envs.libraries import is_stateless, load_library, load_library_for, simulator_of
from fsc_wrappers.envs.posggym_adapter import load_posggym
from fsc_wrappers.envs.simulators import building
from fsc_wrappers.games.catalog import GAMES, is_game, make_game

_PREFIXES = ("posggym:", *building.PREFIXES)


class HorizonError(ValueError):
    """A horizon lies past the environment's own time limit.

    Args:
        horizon: The steps asked for.
        limit: The steps after which the environment stops by itself.

    >>> HorizonError(100, 25).limit
    25
    """

    def __init__(self, horizon: int, limit: int) -> None:
        super().__init__(horizon, limit)
        self.horizon, self.limit = horizon, limit

    def __str__(self) -> str:
        return (
            f"the horizon is {self.horizon:,}, but the environment has its own limit of "
            f"{self.limit:,} steps. Raise that in its arguments, such as max_cycles, or give a "
            f"horizon of at most {self.limit:,}"
        )


def make_env(source: Any, **env_kwargs: Any) -> Any:
    """Build an environment, with no memory.

    Args:
        source: A bundled game, a problem file, a Gymnasium id, `posggym:ID`, `jaxmarl:NAME`,
            `jumanji:ID`, `vmas:SCENARIO`, `module:callable`, a function that returns an
            environment, or the class of a VMAS scenario.
        **env_kwargs: `horizon` sets the length of an episode; None makes a game endless. The
            others are passed to the environment.

    Returns:
        The environment. Games and posggym's environments come as a `ParallelEnv`.

    >>> make_env("CartPole-v1", horizon=20).spec.max_episode_steps
    20
    """
    if is_game(source):
        return make_game(source, **env_kwargs)
    horizon = env_kwargs.pop("horizon", None)
    if horizon is not None:
        check_count("horizon", horizon, least=1)
    env = _build(source, horizon, env_kwargs)
    if horizon is not None and (limit := declared_limit(env) or horizon) < horizon:
        getattr(env, "close", lambda: None)()
        raise HorizonError(horizon, limit)
    return env


def takes_num_envs(source: Any) -> bool:
    """Whether `source` builds all its copies as one environment, given their number."""
    source = resolve(source)
    if building.is_vmas_source(source) or not callable(source):
        return building.is_vmas_source(source)
    try:
        return "num_envs" in inspect.signature(source).parameters
    except ValueError:  # a class written in C
        return False


def portable(source: Any) -> Any:
    """`source` in a form that another process can build, even if it was registered in this one."""
    if not isinstance(source, str) or source.startswith(_PREFIXES) or callable(resolve(source)):
        return source
    name = source.rpartition(":")[2]
    specs = [x for x in gymnasium.registry.values() if name in (x.id, x.id.rpartition("-v")[0])]
    return max(specs, key=lambda spec: spec.version or 0, default=source)


def _build(source: Any, horizon: int | None, env_kwargs: dict[str, Any]) -> Any:
    # The libraries' checkers only warn, and they warn of a team's list of rewards.
    settings = {"disable_env_checker": True, **env_kwargs}
    settings |= {} if horizon is None else {"max_episode_steps": horizon}
    if isinstance(source, str) and source.startswith("posggym:"):
        return _make_posggym(source.removeprefix("posggym:"), settings)
    source = resolve(source)
    if building.is_vmas_source(source) or (
        isinstance(source, str) and source.startswith(_PREFIXES)
    ):
        env = building.make_simulator(source, env_kwargs)
    elif isinstance(source, str | EnvSpec):
        return _make_gymnasium(source, settings)
    elif callable(source):
        if "pogema" in sys.modules:  # the function may be about to build one
            load_library("pogema")
        env = source(**env_kwargs)
    elif is_stateless(source) and not env_kwargs:
        env = source
    else:
        raise TypeError(
            "expected the name of an environment or a function that returns one, got "
            f"{type(source).__name__}"
        )
    if horizon is None:
        return env
    if simulator_of(env):
        return building.with_time_limit(env, horizon)
    if isinstance(env, gymnasium.Env):
        return gymnasium.wrappers.TimeLimit(env, horizon)
    if isinstance(env, AECEnv) and not env.metadata.get("is_parallelizable"):
        return TurnLimit(env, horizon)
    return ParallelTimeLimit(as_parallel(env), horizon)


def resolve(source: Any) -> Any:
    """The callable that `module:callable` names, or `source` itself if it is another name."""
    if not isinstance(source, str) or source.startswith(_PREFIXES):
        return source
    if source not in gymnasium.registry:
        load_library_for(source)
    module, _, name = source.rpartition(":")
    if not module or not all(word.isidentifier() for word in name.split(".")):
        return source
    try:
        return pkgutil.resolve_name(source)
    except (ImportError, AttributeError) as error:
        if any(spec.name == name for spec in gymnasium.registry.values()):  # it has no version
            return source
        raise ValueError(f"cannot load the environment {source!r}: {error}") from error


def _make_posggym(name: str, settings: dict[str, Any]) -> Any:
    posggym = load_posggym()
    try:
        return as_parallel(posggym.make(name, **settings))
    except posggym.error.UnregisteredEnv as error:
        raise ValueError(f"unknown posggym environment {name!r}: {error}") from None


def _make_gymnasium(name: str | EnvSpec, settings: dict[str, Any]) -> Any:
    try:
        return gymnasium.make(name, **settings)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        hint = f" ({error})"
    except gymnasium.error.Error as error:
        if "Malformed environment ID" not in str(error):
            raise
        hint = ""
    raise ValueError(
        f"unknown environment {name!r}{hint}. Give a bundled game ({', '.join(GAMES)}), a .dpomdp "
        "or .pomdp file, a Gymnasium id, posggym:ID, jaxmarl:NAME, jumanji:ID, vmas:SCENARIO or "
        "module:callable"
    )
