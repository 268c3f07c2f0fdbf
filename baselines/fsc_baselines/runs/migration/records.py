"""Upgrades of run.json, and of the memory options that it and policies hold."""

from __future__ import annotations

from typing import Any

from fsc_baselines.algos.settings import Training
from fsc_baselines.runs.environment import Environment
from fsc_wrappers.games import GAMES

# What format 1 did, where today's default may decide otherwise.
_FIRST_OPTIONS = {"teams": None, "remember": "all", "multi_agent": False}
_SECOND_OPTIONS = dict.fromkeys(("signals", "max_neighbours", "drop"))
# Those that format 2 lacked. No run of it uses the last four.
_SECOND_SETTINGS = {
    name: getattr(Training, name)
    for name in ("critic", "network", "learning_rate", "epochs", "clip_range", "memory_size")
}
# Its defaults that are others now.
_SECOND_DEFAULTS = {"target_kl": 0.02, "cg_steps": 6, "damping": 0.05, "memory_states": 8}


def upgrade_options(described: dict[str, Any], version: int) -> dict[str, Any]:
    """Memory options as JSON of format `version`, in the current one."""
    return _SECOND_OPTIONS | described | (_FIRST_OPTIONS if version < 2 else {})


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json of any format, in the current one."""
    if record["format"] < 2:
        env = dict(record["env"])
        env["given_horizon"] = _given_horizon(env)
        env["kwargs"] = Environment(None, env["kwargs"], env["given_horizon"]).kwargs
        env["digest"] = None
        added = {"digests": {}, "defaulted": ["remember", "multi_agent"]}
        record = {**record, "env": env, **added}
    if record["format"] < 3:
        record = {**record, "options": upgrade_options(record["options"], record["format"])}
    if record["format"] < 3 and record["command"] == "train":
        record = {**record, "settings": {**_SECOND_SETTINGS, **record["settings"]}}
        kept = [name for name, x in _SECOND_DEFAULTS.items() if record["settings"][name] == x]
        record["former_defaults"] = kept
    return record


def _given_horizon(env: dict[str, Any]) -> int | None:
    """Format 1 stored a game's own horizon as if given, so one that equals it counts as its own."""
    horizon: int | None = env["horizon"]
    if "horizon" in env["kwargs"] or env["name"] not in GAMES:
        return horizon
    if env["source"] is None:  # a bundled game that was built in Python
        return None
    own = Environment(env["name"], env["kwargs"]).describe()["horizon"]
    return None if horizon == own else horizon
