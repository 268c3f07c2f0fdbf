"""Attributes of an environment, found at whichever layer of wrappers has them."""

from __future__ import annotations

from typing import Any

from fsc_wrappers.envs.layers import holders, layers


def has_attribute(name: str, env: Any) -> bool:
    """Whether any layer has it."""
    return bool(holders(env, name))


def get_attribute(name: str, env: Any) -> Any:
    """The outermost layer's value."""
    return getattr([*holders(env, name), env][0], name)


def set_attribute(name: str, value: Any, env: Any) -> None:
    """Set it where `get_attribute` finds it, or else on the innermost layer."""
    setattr((holders(env, name) or [*layers(env)][-1:])[0], name, value)


def call_method(name: str, arguments: Any, settings: Any, env: Any) -> Any:
    """Call the outermost layer's method. An attribute that is no method is returned."""
    found = get_attribute(name, env)
    return found(*arguments, **settings) if callable(found) else found


def is_wrapped(kind: Any, env: Any) -> bool:
    """Whether any layer is of this kind."""
    return any(isinstance(layer, kind) for layer in layers(env))
