"""`plot`: learning curves, with intervals over seeds and the upper bound where one is known."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fsc_baselines.algos.named_memories import SEARCHES
from fsc_baselines.algos.settings import INCIDENTAL
from fsc_baselines.digests import digest
from fsc_baselines.report.figures import figure
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.files import DamagedRunError
from fsc_baselines.runs.folder import METRICS_FILE, RUN_FILE, RunFolder
from fsc_baselines.runs.messages import printable
from fsc_baselines.runs.records import (
    RunRecord,
    environment_names,
    shown_settings,
    with_known_digests,
)
from fsc_baselines.runs.solving import upper_bound
from fsc_baselines.runs.statistics import Estimate, interquartile_mean
from fsc_wrappers.checks import check_choice

Axis = Literal["steps", "cpu_seconds"]
Place = str | os.PathLike[str]

_POINTS = 120
_NOT_COMPARED = {"seed", "eval_episodes", "env_kwargs", "horizon", *INCIDENTAL}
_IN_INFORMATION = {"window", "share", "delay", "shared_window", "pool", "clock", "agent_id"}
_IN_INFORMATION |= {"signals", "max_neighbours", "drop"}


@dataclass(frozen=True)
class Curve:
    """The runs that differ in their seed alone."""

    panel: str
    label: str
    runs: int
    x: np.ndarray
    estimate: Estimate


class _Run(NamedTuple):
    record: RunRecord
    points: np.ndarray  # (2, points): the horizontal axis, and the return or exact value


def plot(
    runs: Place | Sequence[Place], out: Place = "curves.png", *, x: Axis = "steps"
) -> list[Curve]:
    """Draw learning curves, with a panel for each environment and a curve for each setting.

    A run that has finished no episode is left out, with a warning that names it.

    Args:
        runs: A folder or several. Every run in or under them is drawn.
        out: The picture: a .png, .svg or .pdf file.
        x: The horizontal axis, "steps" or "cpu_seconds".

    Returns:
        The curves: the interquartile mean over seeds, with its 95% interval.

    Example:
        >>> run = fsc_baselines.train("mabc", total_timesteps=10_000).out
        >>> [curve.panel for curve in plot(run, "curves.png")]
        ['mabc (horizon 10)']
    """
    check_choice("x", x, Axis)
    found = _read(_find([runs] if isinstance(runs, str | os.PathLike) else runs), x)
    panels: dict[str, list[_Run]] = {}
    for name, run in zip(environment_names([run.record for run in found]), found):
        panels.setdefault(_title(name, run.record), []).append(run)
    columns, curves = min(len(panels), 3), []
    rows = -(-len(panels) // columns)
    with figure(out, max(5.4 * columns, 6.6), 4.2 * rows) as drawing:
        for number, (title, members) in enumerate(panels.items(), start=1):
            along, score = _metric_names(members[0].record, x)
            drawn = [
                _curve(title, name, alike, score) for name, alike in _by_label(members).items()
            ]
            axes = drawing.add_subplot(rows, columns, number)
            _draw(axes, drawn, _bound([run.record for run in members]))
            axes.set(title=title, xlabel=along.replace("cpu_", "CPU "))
            axes.set_ylabel("exact value" if score == "value" else "return of training episodes")
            curves += drawn
    return curves


def _metric_names(record: RunRecord, x: Axis) -> tuple[str, str]:
    if record["command"] == "solve":
        return "iteration" if x == "steps" else x, "value"
    return x, "return"


def _read(folders: list[RunFolder], x: Axis) -> list[_Run]:
    runs, empty = [], []
    for folder, record in zip(folders, with_known_digests([own.record() for own in folders])):
        along, score = _metric_names(record, x)
        points = [(row.get(along), row[score]) for row in folder.metrics() if score in row]
        if not all(isinstance(value, int | float) for point in points for value in point):
            cause = f"its {along!r} and {score!r} are not all numbers"
            raise DamagedRunError(folder.path / METRICS_FILE, cause)
        if points:
            runs.append(_Run(record, np.array(points, np.float64).T))
        else:
            empty.append(folder.path)
    if not runs:
        raise ValueError(f"{empty[0]} has no finished episode to plot")
    for path in empty:
        warnings.warn(f"left out {path}, which has no finished episode", stacklevel=3)
    return runs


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


def _title(env_name: str, record: RunRecord) -> str:
    env = record["env"]
    details = [f"{name}={value}" for name, value in sorted(env["kwargs"].items())]
    details += [f"horizon {env['horizon']}"] * bool(env["horizon"])
    if record["command"] == "solve":
        details.append(f"solved, discount {record['settings'].get('discount')}")
    return printable(env_name + (f" ({', '.join(details)})" if details else ""))


def _by_label(runs: list[_Run]) -> dict[str, list[_Run]]:
    """A label is the information structure, and any other setting in which the runs differ."""
    settings = [shown_settings(run.record) for run in runs]
    has_code = {name for run in runs for name in run.record["digests"]}
    # Seeds may learn different memories, so such runs are labelled by what they were asked.
    is_learned = [own.get("memory") in SEARCHES for own in settings]
    told = _NOT_COMPARED | (set() if any(is_learned) else _IN_INFORMATION - has_code)
    differing = [
        name
        for name in dict.fromkeys(name for own in settings for name in own)
        if name not in told | {"memory"}
        and len({json.dumps(own.get(name)) for own in settings}) > 1
    ]
    # Runs of one seed are not independent, and counting both would narrow the interval.
    by_seed: dict[str, dict[Any, _Run]] = {}
    for run, own, learned in zip(runs, settings, is_learned):
        words = [
            f"{own['memory']} memory" if learned else run.record["information"],
            *(f"{name}={_short(own.get(name))}" for name in differing),
        ]
        by_seed.setdefault(printable(", ".join(words)), {}).setdefault(own["seed"], run)
    return {label: list(alike.values()) for label, alike in by_seed.items()}


def _short(value: Any) -> str:
    """A value for a legend. One that is cut ends in a digest, so that it stays distinct."""
    text = str(value)
    return text if len(text) <= 40 else f"{text[:24]}... {digest(text)}"


def _curve(panel: str, label: str, runs: list[_Run], score: str) -> Curve:
    lines = [run.points for run in runs]
    # Returns are drawn only as far as every run got. A solver's value holds once it stops.
    end = (max if score == "value" else min)(x[-1] for x, _ in lines)
    grid = np.linspace(min(max(x[0] for x, _ in lines), end), end, _POINTS)
    estimate = interquartile_mean([np.interp(grid, x, y) for x, y in lines], resamples=1000)
    return Curve(panel, label, len(lines), grid, estimate)


def _bound(records: list[RunRecord]) -> float | None:
    """The bound under sharing everything one step late, if it holds for every run of the panel."""
    env, options = records[0]["env"], [record["options"] for record in records]
    is_exact = records[0]["command"] == "solve"
    if len({own["reward"] for own in options}) > 1 or not (env["horizon"] or is_exact):
        return None
    try:
        return upper_bound(
            Environment.from_description(env).game(),
            horizon=env["horizon"],
            discount=records[0]["settings"].get("discount"),
            reward=options[0]["reward"],
            remember_rewards=any(own["remember_rewards"] for own in options),
            cpu_seconds=1.0,
        ).upper_bound
    except (ValueError, OSError):  # not a finite game, too large, or its file has changed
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
