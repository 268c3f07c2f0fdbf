"""Upgrades of stored files to the current format. No other module knows the earlier formats."""

from __future__ import annotations

from typing import Any

from fsc_baselines.runs.environment import Environment
from fsc_wrappers.games.catalog import GAMES


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json of any format, in the current one."""
    if record["format"] < 2:
        env = dict(record["env"])
        env["given_horizon"] = _given_horizon(env)
        env["kwargs"] = {name: x for name, x in env["kwargs"].items() if name != "horizon"}
        env["digest"] = None
        record = {**record, "env": env, "digests": {}}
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
