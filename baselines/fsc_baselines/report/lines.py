"""Draws curves with their intervals, in styles that stay apart without colour."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fsc_baselines.runs.statistics import Estimate

# Okabe and Ito's colours. The three lists have coprime lengths, so no two of 28 lines match.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))
_MARKERS = "os^Dv"


@dataclass(frozen=True)
class Curve:
    """Runs that differ in their seed alone, at each `x`. `runs` is the fewest at any point."""

    panel: str
    label: str
    runs: int
    x: np.ndarray
    estimate: Estimate
    settings: str | None = None  # what the label was, if it has been replaced


def draw_curves(
    axes: Axes, curves: list[Curve], styles: list[str], bound: float | None, *, are_points: bool
) -> None:
    """`styles` lists the labels of all panels, so that a label looks the same in each."""
    handles, labels = [], []
    is_named = any(curve.x.dtype.kind == "U" for curve in curves)
    for place, curve in enumerate(curves):
        number, (iqm, low, high) = styles.index(curve.label), curve.estimate
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        x = curve.x.astype(str) if is_named else curve.x
        (line,) = axes.plot(x, iqm, color=colour, lw=1.5, ls=_DASHES[number % len(_DASHES)])
        if are_points:
            line.set(marker=marker, markersize=5, linewidth=0 if is_named else 1.5)
            axes.vlines(x, low, high, color=colour, linewidth=1.2)
        else:
            if len(styles) > len(_DASHES):
                line.set(marker=marker, markersize=4, markevery=(place * 7 % 24, 24))
            axes.fill_between(
                x, low, high, color=colour, alpha=0.5 / (1 + len(curves)) ** 0.5, lw=0
            )
        handles.append(line)
        labels.append(
            f"{curve.label} [{curve.runs} runs]".lstrip() if curve.runs > 1 else curve.label
        )
    if bound is not None:
        handles.append(axes.axhline(bound, color="0.5", linestyle="--", linewidth=0.8))
        labels.append(f"upper bound for any memory: {bound:.3f}")
    if not are_points:
        _fit_learning_curves(axes, curves, bound)
    elif not is_named and len(ticks := np.unique(np.concatenate([x.x for x in curves]))) <= 12:
        _tick_each(axes, ticks)
    axes.grid(alpha=0.25)
    if any(labels):
        axes.legend(
            handles, labels, loc="upper left", bbox_to_anchor=(-0.02, -0.15), handlelength=3.5
        )


def _tick_each(axes: Axes, values: np.ndarray) -> None:
    """Put a tick at each of the sorted values, unless their labels would overlap."""
    if len(values) < 3 or np.diff(values).min() > np.ptp(values) / 25:
        axes.set_xticks(values, [f"{x:.3g}" for x in values])


def _fit_learning_curves(axes: Axes, curves: list[Curve], bound: float | None) -> None:
    # A random policy can be so bad that it flattens all else: let the first steps run off.
    settled = min(float(curve.estimate.iqm[len(curve.x) // 10 :].min()) for curve in curves)
    top = max(*(float(curve.estimate.iqm.max()) for curve in curves), bound or -np.inf)
    if top > settled and axes.get_ylim()[0] < settled - 2 * (top - settled):
        axes.set_ylim(settled - 0.5 * (top - settled), top + 0.08 * (top - settled))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if curves[0].x[-1] > 1000 else "{x:g}")
