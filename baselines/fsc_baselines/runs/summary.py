"""The tables of a sweep, over every finished run in its folder."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from fsc_baselines.algos.settings import INCIDENTAL, MOST_AGENTS_LISTED
from fsc_baselines.runs.files import DamagedRunError
from fsc_baselines.runs.folder import RESULT_FILE, RUN_FILE, Row, RunFolder
from fsc_baselines.runs.records import (
    RunRecord,
    environment_names,
    shown_settings,
    with_known_digests,
)
from fsc_baselines.runs.statistics import interquartile_mean
from fsc_baselines.runs.sweep_folders import label, varied_in

_SCORES = ("seed", "return", "return_se", "length", "steps", "cpu_seconds", "information")


class Tables(NamedTuple):
    """A row for each combination, a row for each run, and the runs that could not be read."""

    summary: list[Row]
    scores: list[Row]
    damaged: dict[str, str]


class Repeat(NamedTuple):
    """An untrained combination: the folder of the same experiment, and its own options."""

    original: Path
    options: dict[str, Any]
    digests: dict[str, str]


class _Run(NamedTuple):
    path: Path
    record: RunRecord
    result: dict[str, Any]
    varied: list[str]


def tabulate_runs(
    root: Path, order: list[Path], varied: list[str], repeats: dict[Path, Repeat]
) -> Tables:
    """Sum up the runs under `root`.

    The columns are the settings in `varied`, those that earlier sweeps varied, and any other in
    which runs on one environment differ. Rows follow `order`, a list of the combinations' folders,
    if it has them all; otherwise they are sorted by folder. The summary also has a row for each of
    `repeats`, by its folder.
    """
    runs, damaged = _finished_runs(root)
    runs += [
        run._replace(
            path=folder / run.path.name,
            record=run.record | {"options": options, "digests": digests},
        )
        for folder, (original, options, digests) in repeats.items()
        for run in runs
        if run.path.parent == original
    ]
    runs.sort(key=lambda run: _natural_order(run.path))
    places = {folder: place for place, folder in enumerate(order)}
    if all(run.path.parent in places for run in runs):
        runs.sort(key=lambda run: places[run.path.parent])
    records = with_known_digests([run.record for run in runs])
    rows = [
        {"env": name} | {key: label(x) for key, x in shown_settings(record).items()}
        for name, record in zip(environment_names(records), records)
    ]
    environments = len({row["env"] for row in rows})
    differing = [
        name
        for name in (rows[0] if rows else ())
        if name not in {"seed", *INCIDENTAL}
        and len({(row["env"], row[name]) for row in rows}) > environments
    ]
    columns = ["env", *varied, *(name for run in runs for name in run.varied), *differing]
    columns = list(dict.fromkeys(columns))
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for run, row in zip(runs, rows):
        groups.setdefault((run.path.parent, *(row[x] for x in columns)), []).append(run.result)
    summary, scores = [], []
    for (folder, *values), results in groups.items():
        key = dict(zip(columns, values))
        scores += [
            key | {name: result[name] for name in _SCORES} | _bits([result]) | _by_agent(result)
            for result in results
            if folder not in repeats
        ]
        summary.append(key | _summarise(results))
    return Tables(summary, scores, damaged)


def _finished_runs(root: Path) -> tuple[list[_Run], dict[str, str]]:
    runs, damaged = [], {}
    found = (
        x.parent for x in root.rglob(f"seed-*/{RESULT_FILE}") if x.with_name(RUN_FILE).exists()
    )
    for path in found:
        folder, place = RunFolder(path), path.relative_to(root)
        try:
            record, result = folder.record(), folder.result()
        except DamagedRunError as error:
            damaged[place.as_posix()] = str(error)
            continue
        varied = varied_in(place.parent, record)
        if result is not None and varied is not None and record["command"] == "train":
            runs.append(_Run(path, record, result, varied))
    return runs, damaged


def _natural_order(path: Path) -> list[Any]:
    """A key that puts seed-2 before seed-10."""
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _summarise(results: list[dict[str, Any]]) -> Row:
    iqm, low, high = (float(x) for x in interquartile_mean([x["return"] for x in results]))
    interval = {"low": low, "high": high} if len(results) > 1 else {"low": None, "high": None}
    return {
        "runs": len(results),
        "return_iqm": iqm,
        **interval,
        **_iqm_by_agent(results),
        "length_iqm": float(interquartile_mean([x["length"] for x in results]).iqm),
        "steps": round(sum(x["steps"] for x in results) / len(results)),
        "information": " / ".join(dict.fromkeys(x["information"] for x in results)),
        **_bits(results),
    }


def _bits(results: list[dict[str, Any]]) -> Row:
    """The most that an agent sends in a step. A result of format 2 or earlier does not say."""
    return {"bits": max((x["bits"] for x in results if "bits" in x), default=None)}


def _by_agent(result: dict[str, Any]) -> Row:
    """A column for each agent's return, if they differ and are few."""
    returns = result.get("agent_returns", {})
    is_shown = len(set(returns.values())) > 1 and len(returns) <= MOST_AGENTS_LISTED
    return {f"return/{agent}": x for agent, x in returns.items() if is_shown}


def _iqm_by_agent(results: list[dict[str, Any]]) -> Row:
    each = [result["agent_returns"] for result in results if "agent_returns" in result]
    if not any(map(_by_agent, results)):
        return {}
    iqms = interquartile_mean([list(returns.values()) for returns in each]).iqm
    return {f"return_iqm/{agent}": x for agent, x in zip(each[0], iqms.tolist())}
