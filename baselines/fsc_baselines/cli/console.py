"""Writes to the terminal: with no control characters, and only what its encoding has."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

from fsc_baselines.runs.messages import printable

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # tyro and Gymnasium colour their messages


def write(lines: Iterable[str], stream: TextIO) -> None:
    """Print each line. What `stream` cannot encode is escaped."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


@contextmanager
def escaped_stderr() -> Iterator[None]:
    """Pass a parser's complaints, which quote what was typed, through `write`."""
    caught = io.StringIO()
    try:
        with redirect_stderr(caught):
            yield
    finally:
        if text := _COLOUR.sub("", caught.getvalue()).rstrip():
            write(text.split("\n"), sys.stderr)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Environments print, and must not spoil the JSON. Some go round `sys.stdout`, or reset it."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), redirect_stderr(sys.stderr):
            yield
    finally:
        if sys.__stdout__ is not None:
            sys.__stdout__.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def plain_warnings(prog: str) -> Iterator[None]:
    """Show each warning as one line."""

    def show(message: object, *_: object, **__: object) -> None:
        write([f"{prog}: warning: {_COLOUR.sub('', str(message))}"], sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
