"""`wrap` and `make`: pick the wrapper class for an environment."""

from __future__ import annotations

import pkgutil
from dataclasses import fields
from typing import Any, Unpack, overload

import gymnasium
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from fsc_wrappers.envs.adapters import as_parallel
from fsc_wrappers.envs.libraries import simulator_of
from fsc_wrappers.envs.sources import make_env
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.wrappers.aec import AECMemory
from fsc_wrappers.wrappers.base import check_has_no_memory
from fsc_wrappers.wrappers.gymnasium_env import GymMemory
from fsc_wrappers.wrappers.gymnasium_vector import GymVectorMemory
from fsc_wrappers.wrappers.parallel import ParallelMemory

# Imported on use, as each imports its library.
_SIMULATORS = {
    "jaxmarl": "fsc_wrappers.wrappers.jaxmarl_env:JaxMARLMemory",
    "jumanji": "fsc_wrappers.wrappers.jumanji_env:JumanjiMemory",
    "vmas": "fsc_wrappers.wrappers.vmas_env:VmasMemory",
}


# PettingZoo ships no types, so mypy takes its two classes for Any. Editors read its source.
@overload
def wrap(env: VectorEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> GymVectorMemory: ...
@overload
def wrap(env: gymnasium.Env[Any, Any], **options: Unpack[OptionKeywords]) -> GymMemory: ...
@overload
def wrap(env: AECEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> AECMemory: ...
@overload
def wrap(env: ParallelEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> ParallelMemory: ...  # type: ignore[overload-cannot-match]
@overload
def wrap(env: Any, **options: Unpack[OptionKeywords]) -> Any: ...  # type: ignore[overload-cannot-match]
@takes_fields(Options)
def wrap(env: Any, **options: Unpack[OptionKeywords]) -> Any:
    """Give the agents of an environment a finite memory.

    Args:
        env: An environment of Gymnasium (single or vector), PettingZoo (parallel or AEC), posggym,
            JaxMARL, Jumanji or VMAS, or any object with PettingZoo's parallel methods.
        **options: What each agent remembers and hears; `Options` describes each.

    Returns:
        An environment of the same API whose observations are information states. One of posggym,
        or with no base class, becomes a `ParallelEnv`.

    >>> wrap(gymnasium.make("CartPole-v1"), window=2).observation_space.shape
    (16,)
    """
    if isinstance(env, VectorEnv):
        return GymVectorMemory(env, **options)
    if isinstance(env, gymnasium.Env):
        return GymMemory(env, **options)
    if isinstance(env, AECEnv):
        return AECMemory(env, **options)
    if library := simulator_of(env):
        return pkgutil.resolve_name(_SIMULATORS[library])(env, **options)
    return ParallelMemory(as_parallel(env), **options)


class SourceKeywords(OptionKeywords, total=False):
    """The options, and the settings that every source takes."""

    horizon: int | None
    env_kwargs: dict[str, Any] | None


@overload
def make(source: Any, **settings: Unpack[SourceKeywords]) -> Any: ...
@overload
def make(source: Any, **settings: Any) -> Any: ...
@takes_fields(Options, keeps_rest=True)
def make(source: Any, **settings: Any) -> Any:
    """Build an environment and give its agents a memory.

    Args:
        source: A bundled game, a problem file, a Gymnasium id, `posggym:ID`, `jaxmarl:NAME`,
            `jumanji:ID`, `vmas:SCENARIO`, `module:callable`, or a function that returns an
            environment.
        **settings: The fields of `Options`, and `horizon`, the length of an episode. Any others go
            to the environment; put those that share a name with an option in `env_kwargs`.

    Returns:
        `wrap(make_env(source))`.

    >>> make("matiger", window=1, horizon=5).observation_space("0").shape
    (20,)
    """
    options, env_kwargs = split_settings(settings)
    env = make_env(source, **env_kwargs)
    if not options:
        check_has_no_memory(env)
    return wrap(env, **options)


def split_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the options, which are checked, from the keywords of `make_env`."""
    names = {field.name for field in fields(Options)}
    options = {name: x for name, x in settings.items() if name in names}
    Options(**options)
    rest = {name: x for name, x in settings.items() if name not in names}
    env_kwargs = rest.pop("env_kwargs", None) or {}
    return options, rest | env_kwargs
