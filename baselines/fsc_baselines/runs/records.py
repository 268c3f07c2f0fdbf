"""What run.json and result.json hold: how they are checked, and how two runs are compared."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping
from dataclasses import fields
from typing import Any

from fsc_baselines.algos.settings import Training
from fsc_baselines.digests import digest
from fsc_baselines.policies.descriptions import CODE, build_options, describe_options
from fsc_baselines.runs.environment import Environment
from fsc_wrappers import Options

RunRecord = dict[str, Any]  # the content of run.json

_NUMBER = int | float
_RECORD = {
    "command": str,
    "information": str,
    "env": {
        "name": str,
        "source": str | None,
        "kwargs": dict,
        "horizon": int | None,
        "given_horizon": int | None,
        "digest": str | None,
    },
    "options": {field.name: object for field in fields(Options)},
    "digests": dict,
    "defaulted": list,  # the settings that were not given, and hold the value that was used
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "train": {field.name: object for field in fields(Training)},
    "solve": {"seed": int, "discount": _NUMBER},
}
_RESULTS: dict[str, dict[str, Any]] = {
    "train": {
        **dict.fromkeys(("env", "information", "algo"), str),
        **dict.fromkeys(("seed", "steps", "episodes"), int),
        **dict.fromkeys(("cpu_seconds", "return", "length"), _NUMBER),
        "return_se": _NUMBER | None,
    },
    "solve": {"env": str, "information": str, "criterion": str, "value": _NUMBER},
}


def describe_run(environment: Environment, options: Options, settings: dict[str, Any]) -> RunRecord:
    """The parts of a record that say which experiment a run is."""
    parts = {"env": environment.describe(), **describe_memory(options), "settings": settings}
    if callable(network := settings.get("network")):
        parts["settings"], parts["digests"]["network"] = (
            settings | {"network": CODE},
            digest(network),
        )
    record: RunRecord = json.loads(json.dumps({**parts, "defaulted": []}))
    return record


def describe_memory(options: Options) -> RunRecord:
    """The options as JSON, and the digest of each one that is made of Python functions."""
    described = describe_options(options, {})
    digests = {name: digest(getattr(options, name)) for name, x in described.items() if x == CODE}
    return {"options": described, "digests": digests}


def check_record(record: RunRecord) -> None:
    """Raise ValueError, TypeError or LookupError unless every part of a record can be used."""
    _check_types(record, _RECORD)
    if record["command"] not in _SETTINGS:
        raise ValueError(f"its command is {record['command']!r}")
    _check_types(record, {"settings": _SETTINGS[record["command"]]})
    _check_types(record["digests"], dict.fromkeys(record["digests"], str), "digests.")
    Environment(None, horizon=record["env"]["horizon"])
    options = record["options"]
    # Functions are not stored here, and nor are large tables.
    elsewhere = [x for x in ("share", "neighbours", "local", "shared") if _is_elsewhere(options[x])]
    build_options(options | dict.fromkeys(elsewhere), {}, {})
    if record["command"] == "train":
        Training(**record["settings"])


def _is_elsewhere(described: Any) -> bool:
    return described == CODE or '{"array": ' in json.dumps(described)


def check_result(result: dict[str, Any], command: str) -> None:
    """Raise ValueError unless `result` has the figures of a run of that command."""
    _check_types(result, _RESULTS[command])


def _check_types(content: Mapping[str, Any], types: Mapping[str, Any], prefix: str = "") -> None:
    for key, wanted in types.items():
        if key not in content:
            raise ValueError(f"it has no {prefix + key!r}")
        value, is_nested = content[key], isinstance(wanted, dict)
        is_stray_flag = isinstance(value, bool) and wanted is not object
        if is_stray_flag or not isinstance(value, dict if is_nested else wanted):
            raise ValueError(f"its {prefix + key!r} cannot be {value!r:.40}")
        if is_nested:
            _check_types(value, wanted, f"{prefix}{key}.")


def settings_of(record: RunRecord) -> dict[str, Any]:
    """A run's settings as they were given, under the names of `train`'s keywords."""
    env = record["env"]
    own = {"env_kwargs": env["kwargs"], "horizon": env["horizon"]}
    return {**own, **record["options"], **record["settings"]} | dict.fromkeys(record["defaulted"])


def other_settings(stored: RunRecord, asked: RunRecord, free: Container[str]) -> str | None:
    """The first setting outside `free` in which two runs differ, in words."""
    settings = settings_of(stored)
    for name, value in settings_of(asked).items():
        if name not in free and value != settings[name]:
            return f"{name}={settings[name]!r:.80}, not {value!r:.80}"
    return None


def other_content(stored: RunRecord, asked: RunRecord) -> str | None:
    """How two runs differ in their environment or in a memory or message given as an object.

    Where a run has no digest, only names and paths can be compared.
    """
    old, new = stored["env"], asked["env"]
    if old["digest"] and new["digest"]:
        if old["digest"] != new["digest"]:
            return f"another environment: the content of {new['name']} is not what it trained on"
    elif old["source"] != new["source"]:
        return f"source={old['source']!r}, not {new['source']!r}"
    for name, value in asked["digests"].items():
        if stored["digests"].get(name, value) != value:
            return f"another {name}: its code or its values differ"
    for name in ("local", "shared"):
        if stored["options"][name] != asked["options"][name]:
            return f"another {name} memory"
    return None


def shown_settings(record: RunRecord) -> dict[str, Any]:
    """`settings_of` for a table or a legend: code and automata appear as their digests."""
    settings = settings_of(record)
    for name, value in settings.items():
        if value == CODE and name in record["digests"]:
            settings[name] = f"{CODE} {record['digests'][name]}"
        elif name in ("local", "shared") and isinstance(value, list | dict):
            settings[name] = f"automaton {digest(value)}"
    return settings


def with_known_digests(records: list[RunRecord]) -> list[RunRecord]:
    """Give a run that has no digest the one that all its namesakes have, if they agree."""
    known: dict[tuple[Any, ...], set[str]] = {}
    for record in records:
        env = record["env"]
        for name, value in {"env": env["digest"], **record["digests"]}.items():
            known.setdefault((env["name"], env["source"], name), set()).update({value} - {None})
    agreed = {key: min(values) for key, values in known.items() if len(values) == 1}
    filled = []
    for record in records:
        env = record["env"]
        names = ["env", *(name for name, x in record["options"].items() if x == CODE)]
        found = {
            x: agreed[key] for x in names if (key := (env["name"], env["source"], x)) in agreed
        }
        env = {**env, "digest": found.pop("env", env["digest"])}
        filled.append({**record, "env": env, "digests": found | record["digests"]})
    return filled


def environment_names(records: list[RunRecord]) -> list[str]:
    """Each run's environment by name, with a digest where one name has several contents."""
    pairs = [(x["env"]["name"], x["env"]["digest"] or digest(x["env"]["source"])) for x in records]
    names = [name for name, _ in set(pairs)]
    return [f"{name} {content}" if names.count(name) > 1 else name for name, content in pairs]
