"""Where the runs of a sweep go: ENV/SETTING-VALUE/.../seed-N."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsc_baselines.algos.settings import INCIDENTAL, Training
from fsc_baselines.digests import digest
from fsc_baselines.runs.folder import RUN_FILE, RunFolder, safe_name
from fsc_baselines.runs.records import RunRecord, other_content, other_settings, settings_of


def choose_folders(root: Path, combinations: list[tuple[RunRecord, dict[str, Any]]]) -> list[Path]:
    """The folder for the seeds of each combination, given its record and its varied settings.

    Folders are named after the environment and the varied values. Where one name stands for
    several contents, a digest is added. A folder with runs of other settings is an error.
    """
    named = [root / _name(record, varied) for record, varied in combinations]
    uses = Counter(named)
    chosen: dict[Path, None] = {}
    for folder, (asked, varied) in zip(named, combinations):
        env, options = asked["env"], asked["options"]
        content = [env["digest"] or env["source"], options["local"], options["shared"]]
        suffix = digest([*content, asked["digests"], varied])
        own = folder.with_name(f"{folder.name}-{suffix}")
        stored = _records(folder)
        if stored:
            is_free = not any(other_content(record, asked) for record in stored.values())
        else:
            is_free = uses[folder] == 1
        if own.exists() or folder in chosen or not is_free:
            folder, stored = own, _records(own)
        asked = {**asked, "settings": asked["settings"] | former_defaults(folder, asked)}
        for path, record in stored.items():
            if difference := other_settings(record, asked, {"seed", *INCIDENTAL}):
                raise ValueError(f"{path} holds a run with {difference}")
        chosen[folder] = None
    if len(chosen) < len(combinations):
        raise ValueError("two runs would get one folder: a value or an environment repeats")
    return list(chosen)


def former_defaults(folder: Path, asked: RunRecord) -> dict[str, Any]:
    """The earlier defaults of a combination's runs. Its new seeds keep them, to be comparable."""
    return {
        name: record["settings"][name]
        for record in _records(folder).values()
        for name in record.get("former_defaults", ())
        if asked["settings"][name] == getattr(Training, name)
    }


def varied_in(folder: Path, record: RunRecord) -> list[str] | None:
    """The settings that name a combination's folder, given from the root; None if none made it."""
    names = [part.partition("-")[0] for part in folder.parts[1:]]
    return names if folder.parts and settings_of(record).keys() >= set(names) else None


def label(value: Any) -> Any:
    """A varied value as a number or as text that is the same in every process."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={label(part)}" for name, part in value.items())
    if isinstance(value, str | int | float | None):
        return value
    has_address = " at 0x" in str(value)
    return f"{type(value).__name__} {digest(value)}" if has_address else str(value)


def _name(record: RunRecord, varied: dict[str, Any]) -> Path:
    parts = [record["env"]["name"], *(f"{name}-{label(varied[name])}" for name in sorted(varied))]
    return Path(*map(safe_name, parts))


def _records(folder: Path) -> dict[Path, RunRecord]:
    return {
        x.parent: RunFolder(x.parent).record() for x in sorted(folder.glob(f"seed-*/{RUN_FILE}"))
    }
