"""Learning curves: the return of training episodes, or a solver's value, as a run goes on."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
from scipy.integrate import cumulative_trapezoid

from fsc_baselines.algos.named_memories import SEARCHES
from fsc_baselines.report.lines import Curve
from fsc_baselines.report.run_sets import Run, differing, one_of_each_seed, short
from fsc_baselines.runs.files import DamagedRunError
from fsc_baselines.runs.folder import METRICS_FILE
from fsc_baselines.runs.messages import printable
from fsc_baselines.runs.records import RunRecord
from fsc_baselines.runs.statistics import interquartile_mean

AXES = ("steps", "cpu_seconds")

_POINTS = 120
_IN_INFORMATION = {"window", "share", "delay", "shared_window", "pool", "clock", "agent_id"}
_IN_INFORMATION |= {"signals", "max_neighbours", "drop"}


def metric_names(record: RunRecord, x: str) -> tuple[str, str]:
    """What a run calls the horizontal axis, and its score."""
    if record["command"] == "solve":
        return "iteration" if x == "steps" else x, "value"
    return x, "return"


def learning_curves(panels: dict[str, list[Run]], x: str, smooth: float) -> list[Curve]:
    """A curve for each setting of each panel. A run with no finished episode is left out."""
    points = {run.folder.path: _points(run, x) for runs in panels.values() for run in runs}
    empty = [path for path, own in points.items() if not own.size]
    if len(empty) == len(points):
        raise ValueError(f"{empty[0]} has no finished episode to plot")
    for path in empty:
        warnings.warn(f"left out {path}, which has no finished episode", stacklevel=3)
    return [
        _curve(title, label, one_of_each_seed(alike), points, smooth)
        for title, runs in panels.items()
        for label, alike in _by_label([x for x in runs if points[x.folder.path].size]).items()
    ]


def _points(run: Run, x: str) -> np.ndarray:
    """The horizontal axis and the score, in shape (2, points)."""
    along, score = metric_names(run.record, x)
    points = [(row.get(along), row[score]) for row in run.folder.metrics() if score in row]
    if not all(isinstance(value, int | float) for point in points for value in point):
        cause = f"its {along!r} and {score!r} are not all numbers"
        raise DamagedRunError(run.folder.path / METRICS_FILE, cause)
    return np.array(points, np.float64).T


def _by_label(runs: list[Run]) -> dict[str, list[Run]]:
    """A label is the information structure, and any other setting in which the runs differ."""
    has_code = {name for run in runs for name in run.record["digests"]}
    # Seeds may learn different memories, so such runs are labelled by what they were asked.
    is_learned = [run.settings.get("memory") in SEARCHES for run in runs]
    told = {"memory"} | (set() if any(is_learned) else _IN_INFORMATION - has_code)
    names = [name for name in differing(runs) if name not in told]
    by_label: dict[str, list[Run]] = {}
    for run, learned in zip(runs, is_learned):
        words = [
            f"{run.settings['memory']} memory" if learned else run.record["information"],
            *(f"{name}={short(run.settings.get(name))}" for name in names),
        ]
        by_label.setdefault(printable(", ".join(words)), []).append(run)
    return by_label


def _curve(
    panel: str, label: str, runs: list[Run], points: dict[Path, np.ndarray], smooth: float
) -> Curve:
    lines = [points[run.folder.path] for run in runs]
    # Returns are drawn only as far as every run got. A solver's value holds once it stops.
    end = (max if runs[0].record["command"] == "solve" else min)(x[-1] for x, _ in lines)
    grid = np.linspace(min(max(x[0] for x, _ in lines), end), end, _POINTS)
    scores = [_averaged(grid, x, y, smooth * np.ptp(grid)) for x, y in lines]
    return Curve(panel, label, len(lines), grid, interquartile_mean(scores, resamples=1000))


def _averaged(grid: np.ndarray, x: np.ndarray, y: np.ndarray, width: float) -> np.ndarray:
    """The line's mean over a centred window, which narrows at the ends so as not to shift them."""
    reach = np.minimum(width, np.minimum(grid - grid[0], grid[-1] - grid)) / 2
    knots = np.unique([*x, *(grid - reach), *(grid + reach)])
    area = cumulative_trapezoid(np.interp(knots, x, y), knots, initial=0)
    under = np.interp(grid + reach, knots, area) - np.interp(grid - reach, knots, area)
    return np.asarray(np.divide(under, 2 * reach, out=np.interp(grid, x, y), where=reach > 0))
