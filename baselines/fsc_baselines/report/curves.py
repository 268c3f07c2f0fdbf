"""`plot`: learning curves, with intervals over seeds and the upper bound where one is known."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fsc_baselines.learners.settings import INCIDENTAL
from fsc_baselines.report.figures import figure
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.folder import METRICS_FILE, RUN_FILE, RunFolder
from fsc_baselines.runs.solving import upper_bound
from fsc_baselines.runs.statistics import Estimate, interquartile_mean
from fsc_wrappers.memory.checks import check_choice

Axis = Literal["steps", "cpu_seconds"]
Place = str | os.PathLike[str]

_POINTS = 120
_NOT_COMPARED = {"seed", "eval_episodes", *INCIDENTAL}
_IN_INFORMATION = {"window", "share", "delay", "shared_window", "pool", "clock", "agent_id"}


@dataclass(frozen=True)
class Curve:
    """The runs that differ in their seed alone."""

    panel: str
    label: str
    runs: int
    x: np.ndarray
    estimate: Estimate


def plot(
    runs: Place | Sequence[Place], out: Place = "curves.png", *, x: Axis = "steps"
) -> list[Curve]:
    """Draw every run in or under the given folders, with a panel for each environment."""
    check_choice("x", x, Axis)
    panels: dict[str, list[RunFolder]] = {}
    for folder in _find([runs] if isinstance(runs, str | os.PathLike) else runs):
        panels.setdefault(_title(folder.record()), []).append(folder)
    columns, curves = min(len(panels), 3), []
    rows = -(-len(panels) // columns)
    with figure(out, max(5.4 * columns, 6.6), 4.2 * rows) as drawing:
        for number, (title, folders) in enumerate(panels.items(), start=1):
            record = folders[0].record()
            is_exact = record["command"] == "solve"
            along = "iteration" if is_exact and x == "steps" else x
            drawn = [
                _curve(title, label, alike, along, "value" if is_exact else "return")
                for label, alike in _by_label(folders).items()
            ]
            axes = drawing.add_subplot(rows, columns, number)
            _draw(axes, drawn, _bound(folders))
            axes.set(title=title, xlabel=along.replace("cpu_", "CPU "))
            axes.set_ylabel("exact value" if is_exact else "return of training episodes")
            curves += drawn
    return curves


def _find(places: Sequence[Place]) -> list[RunFolder]:
    paths: list[Path] = []
    for place in places:
        found = sorted(
            x.parent for x in Path(place).rglob(RUN_FILE) if x.with_name(METRICS_FILE).exists()
        )
        if not found:
            raise FileNotFoundError(f"no run with metrics in or under {place}")
        paths += found
    if not paths:
        raise ValueError("give at least one folder to plot")
    return [RunFolder(path) for path in dict.fromkeys(path.resolve() for path in paths)]


def _title(record: dict[str, Any]) -> str:
    env = record["env"]
    details = [f"{name}={value}" for name, value in env["kwargs"].items()]
    details += [f"horizon {env['horizon']}"] * bool(env["horizon"])
    if record["command"] == "solve":
        details.append(f"solved, discount {record['settings'].get('discount')}")
    return env["name"] + (f" ({', '.join(details)})" if details else "")


def _by_label(folders: list[RunFolder]) -> dict[str, list[RunFolder]]:
    """A label is the information structure, and any other setting in which the runs differ."""
    records = [folder.record() for folder in folders]
    settings = [{**record["options"], **record["settings"]} for record in records]
    differing = [
        name
        for name in dict.fromkeys(name for own in settings for name in own)
        if name not in _NOT_COMPARED | _IN_INFORMATION
        and len({json.dumps(own.get(name)) for own in settings}) > 1
    ]
    # Runs of one seed are not independent, and counting both would narrow the interval.
    by_seed: dict[str, dict[Any, RunFolder]] = {}
    for folder, record, own in zip(folders, records, settings):
        words = [record["information"], *(f"{x}={str(own.get(x))[:40]}" for x in differing)]
        by_seed.setdefault(", ".join(words), {}).setdefault(own.get("seed"), folder)
    return {label: list(runs.values()) for label, runs in by_seed.items()}


def _curve(panel: str, label: str, folders: list[RunFolder], along: str, score: str) -> Curve:
    lines = []
    for folder in folders:
        points = [(row[along], row[score]) for row in folder.metrics() if score in row]
        if not points:
            raise ValueError(f"{folder.path} has no finished episode to plot")
        lines.append(np.array(points, np.float64).T)
    # Returns are drawn only as far as every run got. A solver's value holds once it stops.
    end = (max if score == "value" else min)(x[-1] for x, _ in lines)
    grid = np.linspace(min(max(x[0] for x, _ in lines), end), end, _POINTS)
    estimate = interquartile_mean([np.interp(grid, x, y) for x, y in lines], resamples=1000)
    return Curve(panel, label, len(lines), grid, estimate)


def _bound(folders: list[RunFolder]) -> float | None:
    """The bound under sharing everything one step late, if it holds for every run of the panel."""
    records = [folder.record() for folder in folders]
    env, options = records[0]["env"], [record["options"] for record in records]
    is_exact = records[0]["command"] == "solve"
    if len({own["reward"] for own in options}) > 1 or not (env["horizon"] or is_exact):
        return None
    try:
        return upper_bound(
            Environment.from_description(env).source,
            env_kwargs=env["kwargs"],
            horizon=env["horizon"],
            discount=records[0]["settings"].get("discount"),
            reward=options[0]["reward"],
            remember_rewards=any(own["remember_rewards"] for own in options),
            cpu_seconds=1.0,
        ).upper_bound
    except (ValueError, OSError):  # not a finite game, too large, or its file has gone
        return None


def _draw(axes: Axes, curves: list[Curve], bound: float | None) -> None:
    handles, labels = [], []
    for number, curve in enumerate(curves):
        dashes = "-" if number < 2 else (0, (3, 2))  # so that equal curves do not hide each other
        (line,) = axes.plot(curve.x, curve.estimate.iqm, linewidth=1.6, linestyle=dashes)
        axes.fill_between(curve.x, *curve.estimate[1:], color=line.get_color(), alpha=0.22, lw=0)
        handles.append(line)
        labels.append(curve.label + (f" [{curve.runs} runs]" if curve.runs > 1 else ""))
    if bound is not None:
        handles.append(axes.axhline(bound, color="0.35", linestyle="--", linewidth=1))
        labels.append(f"upper bound for any memory: {bound:.3f}")
    # A random policy can be so bad that it flattens all else: let the first steps run off.
    settled = min(float(curve.estimate.iqm[_POINTS // 10 :].min()) for curve in curves)
    top = max(*(float(curve.estimate.iqm.max()) for curve in curves), bound or -np.inf)
    if top > settled and axes.get_ylim()[0] < settled - 2 * (top - settled):
        axes.set_ylim(settled - 0.5 * (top - settled), top + 0.08 * (top - settled))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if curves[0].x[-1] > 1000 else "{x:g}")
    axes.grid(alpha=0.25)
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(-0.02, -0.15))
