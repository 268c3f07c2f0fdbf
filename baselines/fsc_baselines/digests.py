"""Short hashes of content, which tell apart files and Python objects that have one name."""

from __future__ import annotations

import dis
import hashlib
import inspect
import random
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LENGTH = 12
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# What an environment or a memory assigns in these is its state.
_PLAY_METHODS = ("reset", "step", "seed", "render", "close", "initial", "update", "check")


def file_digest(path: Any) -> str:
    """A hash of a file's bytes."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def digest(value: Any) -> str:
    """A hash of a Python object that is the same in every process of one Python version.

    A function counts by its code and the values that it refers to, and an object by its class and
    attributes. Installed code counts by name. Random generators, cached properties and whatever
    an environment's `reset` and `step` assign are state, and do not count.
    """
    return _digest(value, {})[:_LENGTH]


def _digest(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if isinstance(value, _GENERATORS):
        value = None  # which is what stands in the place of a generator until it is seeded
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | int | float | complex | None):
        return hashlib.sha256(repr(value).encode()).hexdigest()
    if id(value) not in seen:
        seen[id(value)] = value, "cycle"  # holding the value keeps its id from being reused
        parts = [_digest(part, seen) for part in _parts(value)]
        if isinstance(value, dict | set | frozenset):
            parts.sort()
        seen[id(value)] = value, hashlib.sha256(" ".join(parts).encode()).hexdigest()
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, np.ndarray):
        data = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
        return [str(value.dtype), value.shape, data]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    return _object_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    code, cells = function.__code__, function.__closure__ or ()
    values = {}
    for name, cell in zip(code.co_freevars, cells):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    if _is_installed(function.__globals__.get("__name__")):
        return [function.__module__, function.__qualname__, values]
    used = _names(code, "LOAD_GLOBAL") & function.__globals__.keys()
    values |= {name: function.__globals__[name] for name in used}
    for name in _names(code, "STORE_GLOBAL", "STORE_DEREF"):
        values.pop(name, None)
    return [code, function.__defaults__, function.__kwdefaults__, values]


def _class_parts(cls: type) -> list[Any]:
    if _is_installed(cls.__module__):
        return [cls.__qualname__]  # without the module, which a release may move
    members = {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
    }
    return [cls.__name__, cls.__bases__, members]


def _object_parts(value: Any) -> list[Any]:
    """What pickle would store, less the attributes that change in use."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock, an open file or a native handle has only its type to show
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, Mapping):
        changing = _changing_attributes(type(value))
        state = {name: x for name, x in state.items() if name not in changing}
    return [type(value), arguments, state, list(items or ()), list(pairs or ())]


def _changing_attributes(cls: type) -> set[str]:
    names = set()
    for name, member in (item for base in cls.__mro__ for item in vars(base).items()):
        if isinstance(member, cached_property):
            names.add(name)
        elif name in _PLAY_METHODS and inspect.isfunction(member):
            names |= _names(member.__code__, "STORE_ATTR")
    return names


def _names(code: CodeType, *operations: str) -> set[str]:
    """The names that `code`, or a function inside it, uses in those bytecode operations."""
    names = {x.argval for x in dis.get_instructions(code) if x.opname in operations}
    inner = (_names(x, *operations) for x in code.co_consts if isinstance(x, CodeType))
    return names.union(*inner)


def _is_installed(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package in ("fsc_wrappers", "fsc_baselines") or package in sys.stdlib_module_names:
        return True
    if package == "__main__":  # the user's script, though in a worker the name is the pool's
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
