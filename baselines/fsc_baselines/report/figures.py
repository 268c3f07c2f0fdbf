"""Matplotlib figures with no window and no global state."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names come from users, and a $ in one is a $
    "text.usetex": False,
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "svg.fonttype": "none",  # so that text can be edited
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "font.size": 9.5,
}


@contextmanager
def figure(path: str | os.PathLike[str] | None, width: float, height: float) -> Iterator[Figure]:
    """A figure of that size in inches, saved to `path` at the end in the format of its ending."""
    with matplotlib.rc_context(_STYLE):
        drawing = Figure((width, height), dpi=130, layout="constrained")
        yield drawing
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            drawing.savefig(path)
