"""The final score of finished runs against one of their settings."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fsc_baselines.report.curves import metric_names
from fsc_baselines.report.lines import Curve
from fsc_baselines.report.run_sets import Run, differing, one_of_each_seed, short
from fsc_baselines.runs.repeats import experiment
from fsc_baselines.runs.statistics import Estimate, interquartile_mean

Results = dict[Path, dict[str, Any]]


def final_scores(panels: dict[str, list[Run]], x: str) -> list[Curve]:
    """A curve for each combination of the other settings. An unfinished run is left out."""
    found = {run.folder.path: run.folder.result() for runs in panels.values() for run in runs}
    results = {path: result for path, result in found.items() if result is not None}
    if not results:
        raise ValueError(f"{next(iter(found))} has not finished, so it has no final score")
    for path in sorted(found.keys() - results.keys()):
        warnings.warn(f"left out {path}, which has not finished", stacklevel=3)
    for path in (path for path, result in results.items() if x == "bits" and x not in result):
        raise ValueError(f"{path} was stored before format 3, and does not give its bits")
    return [
        curve
        for title, runs in panels.items()
        for curve in _curves(title, [run for run in runs if run.folder.path in results], results, x)
    ]


def _curves(panel: str, runs: list[Run], results: Results, x: str) -> list[Curve]:
    names = differing(runs)
    varied = x if x != "bits" else "signals" if "signals" in names else "share"
    others = [name for name in names if name != varied]
    values = [*{json.dumps(v): v for v in (run.settings.get(varied) for run in runs)}.values()]
    by_experiment: dict[str, list[Run]] = {}
    for run in runs:
        by_experiment.setdefault(experiment(run.settings), []).append(run)
    # A run serves every curve in which it is the same experiment, as window 0 is for any sharing.
    lines: dict[str, list[tuple[Any, str]]] = {}
    for run in runs:
        label = ", ".join(f"{name}={short(run.settings.get(name))}" for name in others)
        if label not in lines:
            keys = [(value, experiment(run.settings | {varied: value})) for value in values]
            lines[label] = [pair for pair in keys if pair[1] in by_experiment]
    curves = []
    for label, line in lines.items():
        own = {key for _, key in line}
        if any(own < {key for _, key in other} for other in lines.values()):
            continue
        groups = [one_of_each_seed(by_experiment[key]) for _, key in line]
        places = (
            [results[g[0].folder.path][x] for g in groups] if x == "bits" else [v for v, _ in line]
        )
        curves.append(_curve(panel, label, places, groups, results))
    return curves


def _curve(
    panel: str, label: str, places: list[Any], groups: list[list[Run]], results: Results
) -> Curve:
    is_numeric = all(type(place) in (int, float) for place in places)
    x = np.array(places if is_numeric else ["default" if v is None else short(v) for v in places])
    score, order = metric_names(groups[0][0].record, "")[1], x.argsort(kind="stable")
    estimates = [
        interquartile_mean([results[run.folder.path][score] for run in groups[at]]) for at in order
    ]
    return Curve(panel, label, min(map(len, groups)), x[order], Estimate(*np.array(estimates).T))
