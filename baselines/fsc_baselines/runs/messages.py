"""Errors and user text as they are shown to a person."""

from __future__ import annotations

import sys
import traceback

from gymnasium.error import DependencyNotInstalled

# This package and the libraries that it calls. A frame from anywhere else is the user's code.
_KNOWN = sys.stdlib_module_names | {
    *("fsc_wrappers", "fsc_baselines", "gymnasium", "pettingzoo", "posggym", "numpy", "scipy"),
    *("torch", "numba", "matplotlib", "PIL", "safetensors", "filelock", "loky", "ray", "tyro"),
}


def is_refusal(error: BaseException) -> bool:
    """Whether `error` rejects an input or reports a missing package, and so needs no traceback."""
    if isinstance(error, DependencyNotInstalled):
        return True
    is_usual = isinstance(error, ValueError | TypeError | OSError | ImportError)
    return is_usual and not _passed_through_user_code(error)


def explain(error: BaseException) -> str:
    """One line for a refusal, and the traceback for anything else."""
    if is_refusal(error):
        return printable(str(error))
    lines = "".join(traceback.format_exception(error)).rstrip().split("\n")
    if isinstance(error, SystemExit):
        lines.append(f"the environment or memory called sys.exit({error.code!r})")
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """`text` on one line, with its control characters escaped."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def _passed_through_user_code(error: BaseException | None) -> bool:
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _KNOWN:
                return True
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return False
