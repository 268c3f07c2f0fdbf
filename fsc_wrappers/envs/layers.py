"""Looks inside a stack of wrappers."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

from fsc_wrappers.envs.libraries import is_stateless, simulator_of

_LIMITS = ("_max_episode_steps", "max_episode_steps", "max_cycles", "max_steps")


def layers(env: Any) -> Iterator[Any]:
    """An environment and those inside it, outermost first."""
    seen = set()
    while hasattr(env, "step") and id(env) not in seen:  # an attribute `env` may be anything
        yield env
        seen.add(id(env))
        inner = getattr(env, "__dict__", {})
        env = inner.get("_env") if is_stateless(env) else inner.get("env", inner.get("aec_env"))


def holders(env: Any, name: str) -> list[Any]:
    """The layers that have an attribute of their own, outermost first."""
    return [x for x in layers(env) if name in getattr(x, "__dict__", {}) or hasattr(type(x), name)]


def declared_limit(env: Any) -> int | None:
    """The most steps in an episode, where an environment says so in its library's usual way.

    Args:
        env: An environment of any API, with its wrappers.

    Returns:
        The smallest limit of any layer, or None if none declares one.

    >>> import gymnasium
    >>> declared_limit(gymnasium.make("CartPole-v1"))
    500
    """
    return min((limit for layer in layers(env) for limit in _limits(layer)), default=None)


def _limits(layer: Any) -> Iterator[int]:
    library = simulator_of(layer)
    for name in (*_LIMITS, "time_limit") if library == "jumanji" else _LIMITS:
        value = getattr(layer, "__dict__", {}).get(name)
        if isinstance(value, Integral) and int(value) > 0:
            # Most of JaxMARL compares its count with `max_steps` before it adds the step.
            yield int(value) + ((library, name) == ("jaxmarl", "max_steps"))
