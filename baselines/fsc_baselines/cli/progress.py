"""A progress bar on standard error, drawn only on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from fsc_baselines.runs.messages import printable


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share done and a note."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    console = Console(file=sys.stderr)
    is_off = not console.is_terminal
    # Drawn by hand a few times a second: a drawing thread would be charged to the run.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=is_off
    ) as bar:
        task, due = bar.add_task(printable(title), total=1.0, note=""), 0.0

        def show(done: float, note: str) -> None:
            nonlocal due
            if time.monotonic() >= due:
                bar.update(task, completed=done, note=printable(note), refresh=True)
                due = time.monotonic() + 0.25

        yield show
