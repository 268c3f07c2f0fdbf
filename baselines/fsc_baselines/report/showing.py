"""`show`: a saved policy as an episode or as a controller."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsc_baselines.report.controllers import controller_rows, draw_machines, observe_machines
from fsc_baselines.report.episodes import play_episode, save_frames
from fsc_baselines.runs.environment import EnvFactory
from fsc_baselines.runs.evaluation import run_environment
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.policy_file import load
from fsc_baselines.runs.tables import as_csv


@dataclass(frozen=True)
class Shown:
    """The file written, if any, and a controller's table."""

    out: Path | None
    env: str
    information: str
    table: list[dict[str, Any]] | None


def show(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    controller: bool = False,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    greedy: bool = False,
    seed: int = 0,
    **code: Any,
) -> Shown:
    """Draw an episode into `out` (a picture or a .gif; by default episode.png in the run folder).

    With `controller`, tabulate the controller, and write to any `out` its table (.csv) or graph.
    `code` is passed to `load`.
    """
    folder = RunFolder(run)
    record = folder.record()
    discount = record["settings"].get("discount")
    factory = EnvFactory(run_environment(record, env, env_kwargs, horizon), discount)
    policy, path, table = load(run, **code), None if out is None else Path(out), None
    name, information = factory.environment.name, policy.team.information
    title = f"{name}: {information}"
    if not controller:
        path = path or folder.path / "episode.png"
        save_frames({title: play_episode(policy, factory, seed=seed, greedy=greedy)}, path)
    else:
        machines = observe_machines(policy, factory, seed=seed, greedy=greedy)
        table = controller_rows(machines)
        if path is not None and path.suffix.lower() == ".csv":
            path.write_bytes(as_csv(table))
        elif path is not None:
            draw_machines(machines, title, path)
    return Shown(path, name, information, table)
