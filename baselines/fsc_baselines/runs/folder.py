"""A run folder: settings, metrics, policy, checkpoint and result."""

from __future__ import annotations

import csv
import itertools
import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path
from typing import Any

from fsc_baselines.policies.descriptions import MissingCodeError, build_options, describe_options
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs import files
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.locks import FolderLock
from fsc_baselines.runs.migration import upgrade_record
from fsc_baselines.runs.policy_file import POLICY_FILE, save_policy
from fsc_baselines.runs.records import (
    RunRecord,
    check_record,
    check_result,
    describe_memory,
    describe_run,
)
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_csv
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers import JointMemory, Options

RUN_FILE = "run.json"
METRICS_FILE = "metrics.csv"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULT_FILE = "result.json"
MEMORY_FILE = "memory.safetensors"  # the tables of automata that are too large for run.json
FILES = (RUN_FILE, METRICS_FILE, POLICY_FILE, CHECKPOINT_FILE, RESULT_FILE)

Row = dict[str, Any]
_LIBRARIES = ("fsc-wrappers", "numpy", "gymnasium", "pettingzoo", "torch", "numba", "scipy")


class RunFolder:
    """Each file is replaced whole or not at all.

    A folder from `create` or `reopen` is locked against other writers until `close`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock: FolderLock | None = None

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
        memory: JointMemory,
        settings: dict[str, Any],
    ) -> RunFolder:
        """Start a run in `out`, or in a new folder under `runs/`."""
        cls.check_free(out)
        folder = cls(out if out is not None else new_folder(f"{environment.name}-{command}"))
        folder._lock = FolderLock(folder.path)
        try:
            cls.check_free(folder.path)  # another command may have come and gone meanwhile
            described = describe_run(environment, memory.options, settings)
            labels = {"command": command, "information": memory.information}
            folder._write_tables(memory.options)
            folder.write_record({**labels, **described, "versions": _versions()})
        except BaseException:
            folder.close()
            raise
        return folder

    @classmethod
    def reopen(cls, out: str | os.PathLike[str]) -> RunFolder:
        """Take an existing run, to write it further."""
        folder = cls(out)
        folder.record()  # so that no lock is made in what is not a run folder
        folder._lock = FolderLock(folder.path)
        return folder

    def close(self) -> None:
        """Let other commands write the folder."""
        if self._lock is not None:
            self._lock.close()

    def write_record(self, record: RunRecord) -> None:
        files.write_json(self.path / RUN_FILE, record)

    def record(self) -> RunRecord:
        """What the run was asked to do, and with which versions: checked, in the current format."""
        path = self.path / RUN_FILE
        if not path.is_file():
            raise FileNotFoundError(f"{self.path} is not a run folder: it has no {RUN_FILE}")
        stored = files.read_json(path)
        try:
            record = upgrade_record(stored)
            check_record(record)
        except KeyError as error:
            raise files.DamagedRunError(path, f"it has no {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise files.DamagedRunError(path, error) from None
        del record["format"]
        return record

    def write_memory(self, memory: JointMemory) -> None:
        """Record the memory that a run ended with, if it chose its own."""
        self._write_tables(memory.options)
        described = {"information": memory.information, **describe_memory(memory.options)}
        self.write_record(self.record() | described)

    def _write_tables(self, options: Options) -> None:
        arrays: Snapshot = {}
        describe_options(options, arrays)
        if arrays:
            files.write_arrays(self.path / MEMORY_FILE, {}, arrays)

    def options(self, code: dict[str, Any]) -> Options:
        """The run's memory options, given those of them that are Python functions."""
        described, path = self.record()["options"], self.path / MEMORY_FILE
        try:
            return build_options(
                described, files.read_arrays(path)[1] if path.exists() else {}, code
            )
        except MissingCodeError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise files.DamagedRunError(
                self.path, f"its memory cannot be built: {error!r}"
            ) from None

    def has_trained(self) -> bool:
        """Whether the folder holds more than the untrained policy that a run begins with."""
        if (self.path / RESULT_FILE).exists():
            return True
        if (self.path / METRICS_FILE).exists():
            return bool(self.metrics())
        return (self.path / POLICY_FILE).exists()

    def write_policy(self, policy: Policy) -> None:
        save_policy(policy, self.path / POLICY_FILE)

    def write_result(self, result: Any) -> None:
        """Keep a result dataclass, less its `out`, since the folder may be moved.

        This finishes the run, and releases the folder.
        """
        figures = {key: x for key, x in as_json(result).items() if key != "out"}
        files.write_json(self.path / RESULT_FILE, figures)
        self.close()

    def result(self) -> dict[str, Any] | None:
        """The final figures, or None if the run has not finished."""
        path = self.path / RESULT_FILE
        if not path.exists():
            return None
        result, command = files.read_json(path), self.record()["command"]
        try:
            check_result(result, command)
        except ValueError as error:
            raise files.DamagedRunError(path, error) from None
        del result["format"]
        return result

    def write_metrics(self, rows: list[Row]) -> None:
        files.write_csv(self.path / METRICS_FILE, as_csv(rows))

    def metrics(self) -> list[Row]:
        """One row for each iteration, without its empty cells."""
        path = files.newest_csv(self.path / METRICS_FILE)
        with path.open(newline="", encoding="utf-8-sig") as file:
            try:
                rows = [
                    {key: _cell(text) for key, text in row.items() if text}
                    for row in csv.DictReader(file)
                ]
            except (csv.Error, UnicodeDecodeError, TypeError) as error:
                raise files.DamagedRunError(path, error) from None
        return [row for row in rows if row]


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
