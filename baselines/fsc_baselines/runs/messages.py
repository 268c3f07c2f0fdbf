"""Errors and user text as they are shown to a person."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from types import FrameType

from gymnasium.error import DependencyNotInstalled

# This package and the libraries that it calls. A frame from anywhere else is the user's code.
_KNOWN = sys.stdlib_module_names | {
    *("fsc_wrappers", "fsc_baselines", "gymnasium", "pettingzoo", "posggym", "numpy", "scipy"),
    *("torch", "numba", "matplotlib", "PIL", "safetensors", "filelock", "loky", "ray", "tyro"),
    *("jax", "jaxmarl", "jumanji", "vmas"),
}


def is_refusal(error: BaseException) -> bool:
    """Whether `error` rejects an input or reports a missing package, and so needs no traceback."""
    if isinstance(error, DependencyNotInstalled):
        return True
    packages = {
        frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in _frames(error)
    }
    return isinstance(error, ValueError | TypeError | OSError | ImportError) and packages <= _KNOWN


def explain(error: BaseException) -> str:
    """One line for a refusal, and the traceback for anything else."""
    if is_refusal(error):
        return printable(str(error))
    text = "".join(traceback.format_exception(error))
    for frame, line in _frames(error):
        # cloudpickle drops the file's name from code that it sends to a worker.
        if file := frame.f_globals.get("__file__"):
            place = f'", line {line}, in {frame.f_code.co_name}'
            text = text.replace(f"<dynamic-code>{place}", f"{file}{place}")
    lines = text.rstrip().split("\n")
    if isinstance(error, SystemExit):
        lines.append(f"the environment or memory called sys.exit({error.code!r})")
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """`text` on one line, with its control characters escaped."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def _frames(error: BaseException | None) -> Iterator[tuple[FrameType, int]]:
    """The frames of `error` and of the errors that led to it, with their line numbers."""
    while error is not None:
        yield from traceback.walk_tb(error.__traceback__)
        error = error.__cause__ if error.__suppress_context__ else error.__context__
