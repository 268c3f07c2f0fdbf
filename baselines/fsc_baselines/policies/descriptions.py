"""Spaces and memory options as JSON and back. No code is ever stored or imported.

An array that is large, or not finite, does not go into the JSON. It is added to `arrays`, under a
name made from its content, and the JSON holds that name.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_baselines.snapshots import Snapshot
from fsc_wrappers import GRU, Automaton, CodebookAutomaton, Message, Options, Radius, Registers
from fsc_wrappers.memory import READY_MADE

CODE = "code"  # stands for a function, which whoever loads must pass again
_RECURRENT = {"registers": Registers, "gru": GRU}
_MOST_LISTED_BOUNDS = 16
_MOST_LISTED_ENTRIES = 1024


class MissingCodeError(ValueError):
    """A stored memory needs functions that the caller has not given."""


def describe_space(space: spaces.Space[Any], arrays: Snapshot) -> dict[str, Any]:
    """A space as JSON. Of a part with no fixed size, which no policy reads, nothing is kept."""
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, describe_space(x, arrays)] for key, x in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [describe_space(part, arrays) for part in space.spaces]}
    if space.shape is None:
        return {"Unsized": {}}
    if isinstance(space, spaces.Discrete):
        return {"Discrete": {"n": int(space.n), "start": int(space.start)}}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": {"n": np.asarray(space.n).tolist()}}
    if isinstance(space, spaces.MultiDiscrete):
        kind, parts, rest = "MultiDiscrete", {"nvec": space.nvec, "start": space.start}, {}
    else:
        assert isinstance(space, spaces.Box)
        low, high = (x.flat[0] if (x == x.flat[0]).all() else x for x in (space.low, space.high))
        kind, parts, rest = "Box", {"low": low, "high": high}, {"shape": list(space.shape)}
    stored = {name: _describe_array(x, arrays, _MOST_LISTED_BOUNDS) for name, x in parts.items()}
    return {kind: {**stored, **rest, "dtype": str(space.dtype)}}


def build_space(description: dict[str, Any], arrays: Snapshot) -> spaces.Space[Any]:
    """Undo `describe_space`."""
    ((kind, parts),) = description.items()
    if kind == "Dict":
        return spaces.Dict([(build_id(key), build_space(part, arrays)) for key, part in parts])
    if kind == "Tuple":
        return spaces.Tuple([build_space(part, arrays) for part in parts])
    if kind == "Unsized":
        return spaces.Space()
    parts = _with_arrays(parts, arrays)
    if kind == "Box":
        low, high = (np.full(parts["shape"], parts[x], parts["dtype"]) for x in ("low", "high"))
        return spaces.Box(low, high, dtype=parts["dtype"])
    plain = (spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
    space: spaces.Space[Any] = {cls.__name__: cls for cls in plain}[kind](**parts)
    return space


def describe_options(options: Options, arrays: Snapshot) -> dict[str, Any]:
    """Options as JSON. Mappings become lists of pairs, as agents need not be strings."""
    described = dict(vars(options))
    if isinstance(options.share, Message):
        described["share"] = CODE
    if options.teams is not None:
        described["teams"] = [[*map(describe_id, team)] for team in options.teams]
    if isinstance(options.window, Mapping):
        described["window"] = [[describe_id(x), int(n)] for x, n in options.window.items()]
    if isinstance(neighbours := options.neighbours, Mapping):
        pairs = neighbours.items()
        described["neighbours"] = [[describe_id(x), [*map(describe_id, y)]] for x, y in pairs]
    elif isinstance(neighbours, Radius) and isinstance(neighbours.positions, str):
        described["neighbours"] = {
            "radius": float(neighbours.radius),
            "positions": neighbours.positions,
        }
    elif neighbours is not None:
        described["neighbours"] = CODE
    if not isinstance(options.remember, str | None):
        described["remember"] = list(options.remember)
    for name in ("local", "shared"):
        memory = described[name]
        if isinstance(memory, Mapping):
            # One memory given to several agents must stay one object, which makes them a group.
            owners: dict[int, tuple[list[Any], Any]] = {}
            for agent, own in memory.items():
                owners.setdefault(id(own), ([], own))[0].append(describe_id(agent))
            each = [[agents, _describe_memory(own, arrays)] for agents, own in owners.values()]
            described[name] = CODE if any(own == CODE for _, own in each) else each
        elif memory is not None:
            described[name] = _describe_memory(memory, arrays)
    return {k: x.item() if isinstance(x, np.generic) else x for k, x in described.items()}


def build_options(described: dict[str, Any], arrays: Snapshot, code: Mapping[str, Any]) -> Options:
    """Undo `describe_options`, taking from `code` the functions that could not be stored."""
    if described["neighbours"] == CODE:  # a controller needs none: it is handed its inbox
        code = {"neighbours": _missing_neighbours, **code}
    needed = [name for name, value in described.items() if value == CODE]
    if set(needed) != set(code):
        wanted = ", ".join(f"{name}=..." for name in needed)
        raise MissingCodeError(
            f"this run's memory uses Python functions, which are never stored: pass {wanted} again"
            if needed
            else f"this run stores its whole memory, so it takes no {', '.join(code)}"
        )
    options = dict(described)
    if options["teams"] is not None:
        options["teams"] = [[*map(build_id, team)] for team in options["teams"]]
    if isinstance(options["window"], list):
        options["window"] = {build_id(agent): length for agent, length in options["window"]}
    if isinstance(options["neighbours"], dict):
        options["neighbours"] = Radius(**options["neighbours"])
    elif isinstance(options["neighbours"], list):
        options["neighbours"] = {build_id(x): [*map(build_id, y)] for x, y in options["neighbours"]}
    for name in ("local", "shared"):
        if isinstance(stored := options[name], list):
            memories = [(agents, _build_memory(own, arrays)) for agents, own in stored]
            options[name] = {build_id(x): own for agents, own in memories for x in agents}
        elif isinstance(stored, dict):
            options[name] = _build_memory(stored, arrays)
    return Options(**{**options, **code})


def _missing_neighbours(env: Any) -> Any:
    raise MissingCodeError(
        "this run's neighbours are a Python function, which is never stored: pass neighbours=... "
        "again"
    )


def describe_id(agent: Any) -> Any:
    """An agent's id if JSON can hold it, and otherwise its `str`, by which a memory finds it."""
    if isinstance(agent, tuple):
        parts = tuple(map(describe_id, agent))
        return parts if parts == agent else str(agent)
    agent = agent.item() if isinstance(agent, np.generic) else agent
    return agent if isinstance(agent, str | int | float | None) else str(agent)


def build_id(stored: Any) -> Any:
    """JSON turns a tuple into a list, which is no key."""
    return tuple(map(build_id, stored)) if isinstance(stored, list) else stored


def _describe_memory(memory: Any, arrays: Snapshot) -> Any:
    def listed(*names: str) -> dict[str, Any]:
        return {x: _describe_array(getattr(memory, x), arrays, _MOST_LISTED_ENTRIES) for x in names}

    if isinstance(memory, list | tuple):
        each = [_describe_memory(own, arrays) for own in memory]
        return CODE if CODE in each else {"kind": "list", "memories": each}
    if type(memory) in READY_MADE.values():
        given = {name: np.asarray(x).tolist() for name, x in memory.arguments().items()}
        return {"kind": memory.name, **given}
    for kind in (name for name, own in _RECURRENT.items() if type(memory) is own):
        weights = {name: _describe_array(x, arrays, 0) for name, x in memory.weights.items()}
        return {"kind": kind, "weights": weights, "hears_self": memory.hears_self}
    if type(memory) is CodebookAutomaton:
        return listed("table", "codes", "scale")
    if type(memory) is Automaton:
        return {**listed("table"), "initial": memory.initial_state, "hears_self": memory.hears_self}
    return CODE


def _build_memory(stored: dict[str, Any], arrays: Snapshot) -> Any:
    kind = (stored := dict(stored)).pop("kind", None)
    if kind == "list":
        return [_build_memory(own, arrays) for own in stored["memories"]]
    if kind in _RECURRENT:
        return _RECURRENT[kind](_with_arrays(stored.pop("weights"), arrays), **stored)
    if kind is not None:
        return READY_MADE[kind](**stored)
    return (CodebookAutomaton if "codes" in stored else Automaton)(**_with_arrays(stored, arrays))


def _describe_array(array: np.ndarray, arrays: Snapshot, most: int) -> Any:
    if array.size <= most and np.isfinite(array).all():
        return array.tolist()
    content = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    name = f"arrays/{content.hexdigest()[:16]}"
    arrays[name] = np.asarray(array)
    return {"array": name}


def _with_arrays(parts: dict[str, Any], arrays: Snapshot) -> dict[str, Any]:
    return {name: arrays[x["array"]] if isinstance(x, dict) else x for name, x in parts.items()}
