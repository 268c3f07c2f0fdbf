"""The runs of a plot: finding them, filtering them, and sorting them into panels."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fsc_baselines.algos.settings import INCIDENTAL
from fsc_baselines.digests import digest
from fsc_baselines.runs.folder import METRICS_FILE, RUN_FILE, RunFolder
from fsc_baselines.runs.messages import printable
from fsc_baselines.runs.records import (
    RunRecord,
    environment_names,
    shown_settings,
    with_known_digests,
)
from fsc_baselines.runs.repeats import with_zeros

Place = str | os.PathLike[str]

_NOT_COMPARED = {"seed", "eval_episodes", "env_kwargs", *INCIDENTAL}


class Run(NamedTuple):
    """`settings` tell it from other experiments, and include the environment's arguments."""

    folder: RunFolder
    record: RunRecord
    settings: dict[str, Any]

    @property
    def seed(self) -> int:
        return int(self.record["settings"]["seed"])


def find_runs(places: Sequence[Place], only: Mapping[str, Any], x: str) -> list[Run]:
    """The runs in or under `places` that pass the filters. An unknown name is refused."""
    folders = _folders(places)
    runs = []
    for folder, record in zip(folders, with_known_digests([own.record() for own in folders])):
        shown = {k: value for k, value in shown_settings(record).items() if k not in _NOT_COMPARED}
        runs.append(Run(folder, record, record["env"]["kwargs"] | with_zeros(shown)))
    known = {name for run in runs for name in run.settings}
    for name in sorted(
        ({x} - {"steps", "cpu_seconds", "bits"} | only.keys() - {"env", "seed"}) - known
    ):
        raise ValueError(
            f"no run has a setting {name!r}; they differ in {_listed(differing(runs))}"
        )
    for name, wanted in only.items():
        values = [
            ({"env": run.record["env"]["name"], "seed": run.seed} | run.settings).get(name)
            for run in runs
        ]
        allowed = [wanted, *wanted] if isinstance(wanted, list | tuple) else [wanted]
        runs = [run for run, value in zip(runs, values) if value in allowed]
        if not runs:
            raise ValueError(
                f"no run is left with {name}={wanted!r}; they have {_listed(map(repr, values))}"
            )
    return runs


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "nothing"


def _folders(places: Sequence[Place]) -> list[RunFolder]:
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


def by_panel(runs: list[Run], x: str) -> dict[str, list[Run]]:
    """The runs by the title of their environment, which leaves out what `x` names."""
    panels: dict[str, list[Run]] = {}
    for name, run in zip(environment_names([run.record for run in runs]), runs):
        env, settings = run.record["env"], run.record["settings"]
        details = [f"{key}={value}" for key, value in sorted(env["kwargs"].items()) if key != x]
        # A game's own horizon may follow from the argument on the axis.
        horizon = env["given_horizon"] if x in env["kwargs"] else env["horizon"]
        details += [f"horizon {horizon}"] * (bool(horizon) and x != "horizon")
        if run.record["command"] == "solve":
            details.append("solved" + f", discount {settings.get('discount')}" * (x != "discount"))
        title = printable(name + (f" ({', '.join(details)})" if details else ""))
        settings = run.settings if x == "horizon" else run.settings | {"horizon": horizon}
        panels.setdefault(title, []).append(run._replace(settings=settings))
    return panels


def differing(runs: list[Run]) -> list[str]:
    """The names of the settings in which some of the runs differ."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [x for x in names if len({json.dumps(run.settings.get(x)) for run in runs}) > 1]


def one_of_each_seed(runs: Iterable[Run]) -> list[Run]:
    """Runs of one seed are not independent, and counting both would narrow the interval."""
    by_seed: dict[int, Run] = {}
    for run in runs:
        by_seed.setdefault(run.seed, run)
    return [*by_seed.values()]


def short(value: Any) -> str:
    """A value for a legend. One that is cut ends in a digest, so that it stays distinct."""
    text = printable(str(value))
    return text if len(text) <= 40 else f"{text[:24]}... {digest(text)}"
