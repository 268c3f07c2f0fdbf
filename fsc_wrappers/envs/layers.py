"""Looks inside a stack of wrappers."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

_LIMITS = ("_max_episode_steps", "max_episode_steps", "max_cycles", "max_steps")


def layers(env: Any) -> Iterator[Any]:
    """An environment and those inside it, outermost first."""
    seen = set()
    while hasattr(env, "step") and id(env) not in seen:  # an attribute `env` may be anything
        yield env
        seen.add(id(env))
        inner = getattr(env, "__dict__", {})
        env = inner.get("env", inner.get("aec_env"))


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
    values = [getattr(layer, "__dict__", {}).get(name) for layer in layers(env) for name in _LIMITS]
    return min((int(x) for x in values if isinstance(x, Integral) and int(x) > 0), default=None)
