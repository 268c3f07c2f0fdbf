"""Writes to the terminal: with no control characters, and only what its encoding has."""

from __future__ import annotations

import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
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
def plain_warnings(prog: str) -> Iterator[None]:
    """Show each warning as one line."""

    def show(message: object, *_: object, **__: object) -> None:
        write([f"{prog}: warning: {_COLOUR.sub('', str(message))}"], sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
