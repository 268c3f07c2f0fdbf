"""`plot`: learning curves or final scores, with a panel for each environment."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fsc_baselines.report.curves import AXES, learning_curves, metric_names
from fsc_baselines.report.figures import figure
from fsc_baselines.report.final_scores import final_scores
from fsc_baselines.report.lines import Curve, draw_curves
from fsc_baselines.report.run_sets import Place, Run, by_panel, find_runs
from fsc_baselines.runs.bounding import upper_bound
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.messages import printable
from fsc_wrappers.checks import check_number

_AXIS_NAMES = {
    "cpu_seconds": "CPU seconds",
    "bits": "bits per step",
    "drop": "probability that a message is lost",
}


def plot(
    runs: Place | Sequence[Place],
    out: Place = "curves.png",
    *,
    x: str = "steps",
    only: Mapping[str, Any] | None = None,
    labels: Sequence[str] | None = None,
    title: str | None = None,
    smooth: float = 0.0,
) -> list[Curve]:
    """Draw runs, with a panel for each environment and a curve for each setting.

    A run that has nothing to draw is left out, with a warning that names it.

    Args:
        runs: A folder or several. Every run in or under them is drawn.
        out: The picture: a .png, .svg or .pdf file.
        x: "steps" or "cpu_seconds" for learning curves. For final scores, the name of a setting
            such as "window" or "drop", of an argument of the environment, or "bits".
        only: The runs to keep: by such a name, or "env", a value or a list of values.
        labels: A name for each curve, in the order in which they first appear.
        title: In place of the environment's name or, with several panels, above them.
        smooth: The share of the horizontal axis over which a learning curve is averaged.

    Returns:
        The curves: the interquartile mean over seeds, with its 95% interval.

    Example:
        >>> run = fsc_baselines.train("mabc", total_timesteps=10_000).out
        >>> [curve.panel for curve in plot(run, "curves.png")]
        ['mabc (horizon 10)']
    """
    check_number("smooth", smooth, least=0, most=1)
    if smooth and x not in AXES:
        raise ValueError(f"smooth is for learning curves, and x={x!r} draws final scores")
    places = [runs] if isinstance(runs, str | os.PathLike) else runs
    found = by_panel(find_runs(places, only or {}, x), x)
    drawn = learning_curves(found, x, smooth) if x in AXES else final_scores(found, x)
    drawn = _relabelled(drawn, labels)
    styles = [*dict.fromkeys(curve.label for curve in drawn)]
    panels = {curve.panel: [own for own in drawn if own.panel == curve.panel] for curve in drawn}
    columns = min(len(panels), 3)
    rows, legend = -(-len(panels) // columns), max(map(len, panels.values()))
    with figure(out, max(5.4 * columns, 6.6), (3.7 + 0.19 * legend) * rows) as drawing:
        if title is not None and len(panels) > 1:
            drawing.suptitle(printable(title))
        for number, (name, curves) in enumerate(panels.items(), start=1):
            axes = drawing.add_subplot(rows, columns, number)
            along, score = metric_names(found[name][0].record, x)
            draw_curves(axes, curves, styles, _bound(found[name]), are_points=x not in AXES)
            heading = name if title is None or len(panels) > 1 else printable(title)
            axes.set_title(textwrap.fill(heading, 56))
            axes.set_xlabel(_AXIS_NAMES.get(along, along))
            sampled = "return of training episodes" if x in AXES else "return"
            axes.set_ylabel("exact value" if score == "value" else sampled)
    return drawn


def _relabelled(curves: list[Curve], labels: Sequence[str] | None) -> list[Curve]:
    if labels is None:
        return curves
    own = [*dict.fromkeys(curve.label for curve in curves)]
    if isinstance(labels, str) or len(set(labels)) != len(labels) or len(labels) != len(own):
        raise ValueError(
            f"labels needs {len(own)} different names, one for each of: {'; '.join(own)}"
        )
    names = dict(zip(own, (printable(str(label)) for label in labels)))
    return [replace(curve, label=names[curve.label], settings=curve.label) for curve in curves]


def _bound(runs: list[Run]) -> float | None:
    """The bound under sharing everything one step late, if it holds for every run of the panel."""
    records = [run.record for run in runs]
    games = [
        (
            x["env"]["kwargs"],
            x["env"]["horizon"],
            x["options"]["reward"],
            x["settings"].get("discount"),
        )
        for x in records
    ]
    _, horizon, reward, discount = games[0]
    if games.count(games[0]) < len(games) or not (horizon or records[0]["command"] == "solve"):
        return None
    try:
        return upper_bound(
            Environment.from_description(records[0]["env"]).game(),
            horizon=horizon,
            discount=discount,
            reward=reward,
            remember_rewards=any(x["options"]["remember_rewards"] for x in records),
            cpu_seconds=1.0,
        ).upper_bound
    except (ValueError, OSError):  # not a finite game, too large, or its file has changed
        return None
