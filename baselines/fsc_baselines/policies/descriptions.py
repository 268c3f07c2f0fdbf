"""Spaces and memory options as JSON and back. No code is ever stored or imported."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers import Automaton, CodebookAutomaton, Memory, Message, Options

_CODE = "code"  # stands for a function, which whoever loads must pass again


def describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    """A space that memories support, as JSON."""
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, describe_space(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [describe_space(part) for part in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"Discrete": {"n": int(space.n), "start": int(space.start)}}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": {"n": np.asarray(space.n).tolist()}}
    if isinstance(space, spaces.MultiDiscrete):
        parts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"MultiDiscrete": {**parts, "dtype": str(space.dtype)}}
    assert isinstance(space, spaces.Box)
    low, high = (x.flat[0] if (x == x.flat[0]).all() else x for x in (space.low, space.high))
    parts = {"low": low.tolist(), "high": high.tolist()}
    return {"Box": {**parts, "shape": list(space.shape), "dtype": str(space.dtype)}}


def build_space(description: dict[str, Any]) -> spaces.Space[Any]:
    """Undo `describe_space`."""
    ((kind, parts),) = description.items()
    if kind == "Dict":
        return spaces.Dict([(key, build_space(part)) for key, part in parts])
    if kind == "Tuple":
        return spaces.Tuple(map(build_space, parts))
    if kind == "Box":
        low, high = (np.full(parts["shape"], parts[x], parts["dtype"]) for x in ("low", "high"))
        return spaces.Box(low, high, dtype=parts["dtype"])
    plain = (spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
    space: spaces.Space[Any] = {cls.__name__: cls for cls in plain}[kind](**parts)
    return space


def describe_options(options: Options) -> dict[str, Any]:
    """Options as JSON. Mappings become lists of pairs, as agents need not be strings."""
    described = dict(vars(options))
    if isinstance(options.share, Message):
        described["share"] = _CODE
    if options.neighbours is not None:
        described["neighbours"] = [[x, list(heard)] for x, heard in options.neighbours.items()]
    for name in ("local", "shared"):
        memory = described[name]
        if isinstance(memory, Mapping):
            # One memory given to several agents must stay one object, which makes them a group.
            owners: dict[Memory, list[Any]] = {}
            for agent, own in memory.items():
                owners.setdefault(own, []).append(agent)
            each = [[agents, _describe_memory(own)] for own, agents in owners.items()]
            described[name] = _CODE if any(own == _CODE for _, own in each) else each
        elif memory is not None:
            described[name] = _describe_memory(memory)
    return {k: x.item() if isinstance(x, np.generic) else x for k, x in described.items()}


def build_options(described: dict[str, Any], code: Mapping[str, Any]) -> Options:
    """Undo `describe_options`, taking from `code` the functions that could not be stored."""
    needed = [name for name, value in described.items() if value == _CODE]
    if set(needed) != set(code):
        wanted = ", ".join(f"{name}=..." for name in needed)
        raise MissingCodeError(
            f"this run's memory uses Python functions, which are never stored: pass {wanted} again"
            if needed
            else f"this run stores its whole memory, so it takes no {', '.join(code)}"
        )
    options = dict(described)
    if options["neighbours"] is not None:
        options["neighbours"] = {
            agent_id(agent): [*map(agent_id, heard)] for agent, heard in options["neighbours"]
        }
    for name in ("local", "shared"):
        if isinstance(stored := options[name], list):
            memories = [(agents, _build_memory(own)) for agents, own in stored]
            options[name] = {agent_id(x): own for agents, own in memories for x in agents}
        elif isinstance(stored, dict):
            options[name] = _build_memory(stored)
    return Options(**{**options, **code})


class MissingCodeError(ValueError):
    """A stored memory needs functions that the caller has not given."""


def agent_id(stored: Any) -> Any:
    """JSON turns a tuple into a list, which is no key."""
    return tuple(map(agent_id, stored)) if isinstance(stored, list) else stored


def _describe_memory(memory: Memory) -> Any:
    if type(memory) is CodebookAutomaton:
        return {name: getattr(memory, name).tolist() for name in ("table", "codes", "scale")}
    if type(memory) is not Automaton:
        return _CODE
    table = memory.table.tolist()
    return {"table": table, "initial": memory.initial_state, "hears_self": memory.hears_self}


def _build_memory(stored: dict[str, Any]) -> Memory:
    return CodebookAutomaton(**stored) if "codes" in stored else Automaton(**stored)
