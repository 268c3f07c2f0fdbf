"""Environments by name: a game, `posggym:ID`, a Gymnasium id or `module:callable`."""

from __future__ import annotations

import pkgutil
from dataclasses import fields
from typing import Any

import gymnasium

from fsc_wrappers.games.catalog import GAMES, is_game, make_game
from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.options import Options
from fsc_wrappers.wrappers.adapters import ParallelTimeLimit, as_parallel
from fsc_wrappers.wrappers.dispatch import wrap
from fsc_wrappers.wrappers.posggym_env import load_posggym


def make(source: Any, **settings: Any) -> Any:
    """`wrap(make_env(source))`. Memory options go to the first, other settings to the second."""
    options, rest = split_settings(settings)
    Options(**options)  # refuse a bad option before building anything
    return wrap(make_env(source, **rest), **options)


def split_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the memory options from the rest. `env_kwargs` holds any whose names clash."""
    names = {field.name for field in fields(Options)}
    rest = {name: x for name, x in settings.items() if name not in names}
    env_kwargs = rest.pop("env_kwargs", None) or {}
    return {name: x for name, x in settings.items() if name in names}, rest | env_kwargs


def make_env(source: Any, **settings: Any) -> Any:
    """Build an environment, with no memory, from a name or a function.

    `horizon` sets the length of an episode; other settings go to the environment.
    """
    if is_game(source):
        return make_game(source, **settings)
    horizon = settings.pop("horizon", None)
    if horizon is not None:
        check_count("horizon", horizon, least=1)
    if isinstance(source, str):
        limit = {} if horizon is None else {"max_episode_steps": horizon}
        module, _, name = source.rpartition(":")
        if module == "posggym":
            return _make_posggym(name, {**settings, **limit})
        if not module or not all(word.isidentifier() for word in name.split(".")):
            return _make_gymnasium(source, {**settings, **limit})
        try:
            source = pkgutil.resolve_name(source)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot load the environment {source!r}: {error}") from error
    if not callable(source):
        raise TypeError(
            "expected the name of an environment or a function that returns one, got "
            f"{type(source).__name__}"
        )
    env = source(**settings)
    if horizon is None:
        return env
    if isinstance(env, gymnasium.Env):
        return gymnasium.wrappers.TimeLimit(env, horizon)
    return ParallelTimeLimit(as_parallel(env), horizon)


def _make_posggym(name: str, settings: dict[str, Any]) -> Any:
    posggym = load_posggym()
    try:
        # Its checker only prints warnings, and costs time at every step.
        return as_parallel(posggym.make(name, **{"disable_env_checker": True, **settings}))
    except posggym.error.UnregisteredEnv as error:
        raise ValueError(f"unknown posggym environment {name!r}: {error}") from None


def _make_gymnasium(name: str, settings: dict[str, Any]) -> Any:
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
        "or .pomdp file, posggym:ID, a Gymnasium id or module:callable"
    )
