"""Masks that an environment gives through `action_masks()`, as sb3-contrib asks for them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fsc_wrappers.envs.layers import holders

AskMasks = Callable[[list[Any]], Mapping[Any, Any]]


def mask_method(env: Any, agents: list[Any]) -> AskMasks | None:
    """A function from the agents that are playing to their masks; None if `env` has no method.

    With several agents, `action_masks` may take one of them, or give a mask for each.
    """
    holder = next(iter(holders(env, "action_masks")), None)
    if holder is None or not callable(inspect.getattr_static(holder, "action_masks")):
        return None
    try:
        inspect.signature(holder.action_masks).bind()
    except TypeError:
        return partial(_ask_each, holder)
    return partial(_ask_once, holder, agents)


def _ask_each(holder: Any, playing: list[Any]) -> Mapping[Any, Any]:
    return {agent: holder.action_masks(agent) for agent in playing}


def _ask_once(holder: Any, agents: list[Any], playing: list[Any]) -> Mapping[Any, Any]:
    if not playing:
        return {}
    masks = holder.action_masks()
    if isinstance(masks, Mapping) and masks.keys() <= set(agents):
        return masks
    if len(agents) > 1 and len(masks) != len(agents):
        raise ValueError(f"action_masks() must give a mask for each of the agents {agents[:20]}")
    return dict(zip(agents, masks if len(agents) > 1 else [masks]))
