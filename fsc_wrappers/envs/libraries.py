"""The optional libraries of environments: how each is imported, and which objects are its own."""

from __future__ import annotations

import importlib
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from fsc_wrappers.extras import require

# Each but pogema is also the name of the extra that installs it.
LIBRARIES = (
    *("jaxmarl", "jumanji", "vmas", "lbforaging", "rware", "highway_env", "minigrid"),
    *("magent2", "mpe2", "popgym", "pogema"),
)
# Gymnasium knows an id only once its library is imported.
_ID_PATTERNS = {
    "lbforaging": "Foraging-",
    "rware": "rware-",
    "minigrid": "(MiniGrid|BabyAI)-",
    "popgym": "popgym-",
    "highway_env": "(highway|merge|roundabout|parking|intersection|racetrack|exit|two-way|u-turn"
    "|lane-keeping|random-road)-",
}
_BASE_CLASSES = {
    "jaxmarl": ("jaxmarl.environments.multi_agent_env", "MultiAgentEnv"),
    "jumanji": ("jumanji.env", "Environment"),
    "vmas": ("vmas.simulator.environment.environment", "Environment"),
}


def load_library(name: str) -> ModuleType:
    """Import one of `LIBRARIES`, or say which command installs it."""
    if name == "pogema":
        return _load_pogema()
    with _silenced():
        return require(name, extra=name.replace("_", "-"))


def load_library_for(source: str) -> None:
    """Import the library that a Gymnasium id or a `module:name` belongs to, if it is known."""
    module = source.rpartition(":")[0].partition(".")[0]
    if module in LIBRARIES:
        load_library(module)
    elif not module:
        for name, pattern in _ID_PATTERNS.items():
            if re.match(pattern, source):
                load_library(name)


def simulator_of(env: Any) -> str | None:
    """Which library of batched simulators an environment is of. Nothing is imported.

    Args:
        env: Any object.

    Returns:
        "jaxmarl", "jumanji", "vmas", or None for any other.

    >>> import gymnasium
    >>> print(simulator_of(gymnasium.make("CartPole-v1")))
    None
    """
    for name, (module, base) in _BASE_CLASSES.items():
        if module in sys.modules and isinstance(env, getattr(sys.modules[module], base)):
            return name
    # JaxMARL's wrappers share no base class with its environments.
    wrappers = sys.modules.get("jaxmarl.wrappers.baselines")
    return "jaxmarl" if wrappers and isinstance(env, wrappers.JaxMARLWrapper) else None


def is_stateless(env: Any) -> bool:
    """Whether an environment is pure functions of a separate state, so that one serves all copies.

    Args:
        env: Any object.

    >>> is_stateless("CartPole-v1")
    False
    """
    return simulator_of(env) in ("jaxmarl", "jumanji")


def _load_pogema() -> ModuleType:
    """pogema pins old versions of pydantic and of Gymnasium, and is given what it uses of them."""
    try:
        pydantic = importlib.import_module("pydantic")
        sys.modules["pydantic"] = importlib.import_module("pydantic.v1")
        try:
            pogema = importlib.import_module("pogema")
        finally:
            sys.modules["pydantic"] = pydantic
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. pogema pins a Gymnasium that PettingZoo cannot use, "
            "so run: pip install --no-deps pogema; pip install pydantic",
            name=error.name,
        ) from error
    for kind in (*gymnasium.Wrapper.__subclasses__(), *TimeLimit.__subclasses__()):
        if kind.__module__.startswith("pogema."):
            kind.__getattr__ = _inner_attribute  # type: ignore[attr-defined]
    return pogema


def _inner_attribute(wrapper: Any, name: str) -> Any:
    if name.startswith("_") or name == "env":
        raise AttributeError(name)
    return getattr(wrapper.env, name)


@contextmanager
def _silenced() -> Iterator[None]:
    """Importing JaxMARL sets the standard streams back to the first ones, and then prints."""
    names = "stdout", "__stdout__", "stderr"
    streams = [getattr(sys, name) for name in names]
    for name in names[:2]:
        setattr(sys, name, io.StringIO())
    try:
        yield
    finally:
        for name, stream in zip(names, streams):
            setattr(sys, name, stream)
