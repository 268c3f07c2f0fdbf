"""A run folder: settings, metrics, policy, checkpoint and result."""

from __future__ import annotations

import csv
import itertools
import json
import os
import platform
import re
import time
from collections.abc import Container
from importlib import metadata
from pathlib import Path
from typing import Any

from fsc_baselines.policies.descriptions import describe_options
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs import files
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.policy_file import POLICY_FILE, save_policy
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_csv
from fsc_wrappers.memory.team import Team

RUN_FILE = "run.json"
METRICS_FILE = "metrics.csv"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULT_FILE = "result.json"
FILES = (RUN_FILE, METRICS_FILE, POLICY_FILE, CHECKPOINT_FILE, RESULT_FILE)

Row = dict[str, Any]
_LIBRARIES = ("fsc-wrappers", "numpy", "gymnasium", "pettingzoo", "torch", "numba", "scipy")


class RunFolder:
    """Each file is replaced whole or not at all."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    @classmethod
    def check_free(cls, out: str | os.PathLike[str] | None) -> None:
        """Refuse a folder that holds a run, before any work is done."""
        if out is None:
            return
        if any((Path(out) / name).exists() for name in FILES):
            raise FileExistsError(f"{out} already holds a run; choose another folder, or resume it")
        if Path(out).is_file():
            raise FileExistsError(f"{out} is a file; a run needs a folder")

    @classmethod
    def create(
        cls,
        out: str | os.PathLike[str] | None,
        command: str,
        environment: Environment,
        team: Team,
        settings: dict[str, Any],
    ) -> RunFolder:
        """Start a run in `out`, or in a new folder under `runs/`."""
        cls.check_free(out)
        folder = cls(out if out is not None else new_folder(f"{environment.name}-{command}"))
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.write_record(
            {
                "command": command,
                "env": environment.describe(),
                **_memory_of(team),
                "settings": settings,
                "versions": _versions(),
            }
        )
        return folder

    def write_record(self, record: dict[str, Any]) -> None:
        files.write_json(self.path / RUN_FILE, record)

    def record(self) -> dict[str, Any]:
        """What the run was asked to do, and with which versions."""
        path = self.path / RUN_FILE
        if not path.is_file():
            raise FileNotFoundError(f"{self.path} is not a run folder: it has no {RUN_FILE}")
        record = files.read_json(path)
        for key, parts in (("env", ("name", "source", "kwargs", "horizon")), ("options", ())):
            if not isinstance(record.get(key), dict) or set(parts) - record[key].keys():
                raise files.DamagedRunError(path, f"its {key!r} is missing or incomplete")
        for key in {"command", "information", "settings"} - record.keys():
            raise files.DamagedRunError(path, f"it has no {key!r}")
        return record

    def write_memory(self, team: Team) -> None:
        """Record the memory that a run ended with, if it chose its own."""
        self.write_record({**self.record(), **_memory_of(team)})

    def check_settings(self, asked: dict[str, Any], free: Container[str]) -> None:
        """Refuse to go on with this run under other settings, bar those named in `free`."""
        record = self.record()
        stored = {**record["env"], **record["options"], **record["settings"]}
        for name, value in json.loads(json.dumps(asked)).items():
            if name not in free and value != stored.get(name, value):
                raise ValueError(
                    f"{self.path} holds a run with {name}={stored[name]!r}, not {value!r}"
                )

    def write_policy(self, policy: Policy) -> None:
        save_policy(policy, self.path / POLICY_FILE)

    def write_result(self, result: Any) -> None:
        """Keep a result dataclass, less its `out`, since the folder may be moved."""
        figures = {key: x for key, x in as_json(result).items() if key != "out"}
        files.write_json(self.path / RESULT_FILE, figures)

    def result(self) -> dict[str, Any] | None:
        """The final figures, or None if the run has not finished."""
        path = self.path / RESULT_FILE
        return files.read_json(path) if path.exists() else None

    def write_metrics(self, rows: list[Row]) -> None:
        files.write_bytes(self.path / METRICS_FILE, as_csv(rows))

    def metrics(self) -> list[Row]:
        """One row for each iteration, without its empty cells."""
        path = self.path / METRICS_FILE
        with path.open(newline="", encoding="utf-8-sig") as file:
            try:
                rows = [
                    {key: _cell(text) for key, text in row.items() if text}
                    for row in csv.DictReader(file)
                ]
            except (csv.Error, UnicodeDecodeError, TypeError) as error:
                raise files.DamagedRunError(path, error) from None
        return [row for row in rows if row]


def _memory_of(team: Team) -> dict[str, Any]:
    return {"information": team.information, "options": describe_options(team.options)}


def _cell(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def safe_name(name: str) -> str:
    """Any text as the name of one folder."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:120] or "unnamed"


def new_folder(name: str) -> Path:
    """Make a folder under `runs/` that nothing else has."""
    stem = f"{safe_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("runs") / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {x: metadata.version(x) for x in _LIBRARIES}
