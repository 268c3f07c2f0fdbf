"""Builds the environments behind `jaxmarl:NAME`, `jumanji:ID` and `vmas:SCENARIO`."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Collection
from typing import Any

from fsc_wrappers.envs.libraries import load_library, simulator_of

PREFIXES = ("jaxmarl:", "jumanji:", "vmas:")


def is_vmas_source(source: Any) -> bool:
    """Whether `source` names a VMAS scenario, or is the class of one."""
    if isinstance(source, str):
        return source.startswith("vmas:")
    module = sys.modules.get("vmas.simulator.scenario")
    return bool(module and isinstance(source, type) and issubclass(source, module.BaseScenario))


def make_simulator(source: Any, env_kwargs: dict[str, Any]) -> Any:
    """The environment for a name with one of `PREFIXES`, or for the class of a VMAS scenario."""
    prefix, _, name = source.partition(":") if isinstance(source, str) else ("vmas", "", "")
    library = load_library(prefix)
    if prefix == "vmas":
        if name and not name.endswith(".py"):
            _check_name(source, library.scenarios + library.mpe_scenarios + library.debug_scenarios)
        return library.make_env(name or source(), **{"num_envs": 1, **env_kwargs})
    is_jaxmarl = prefix == "jaxmarl"
    _check_name(
        source, library.registered_envs if is_jaxmarl else library.registered_environments()
    )
    return library.make(name, **env_kwargs)


def with_time_limit(env: Any, horizon: int) -> Any:
    """A simulator's environment, with episodes of at most `horizon` steps."""
    if (library := simulator_of(env)) == "vmas":
        env.max_steps = min(env.max_steps or horizon, horizon)
        return env
    if library == "jaxmarl":
        from fsc_wrappers.envs.simulators.jaxmarl_layers import JaxMARLTimeLimit

        return JaxMARLTimeLimit(env, horizon)
    from fsc_wrappers.envs.simulators.jumanji_agents import JumanjiTimeLimit

    return JumanjiTimeLimit(env, horizon)


def _check_name(source: str, known: Collection[str]) -> None:
    prefix, _, name = source.partition(":")
    if name not in known:
        close = difflib.get_close_matches(name, known, cutoff=0.5) or sorted(known)
        raise ValueError(f"unknown {prefix} environment {name!r}. It has {', '.join(close)}")
