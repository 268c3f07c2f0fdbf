"""`show`: a saved policy as an episode or as a controller."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsc_baselines.report.controllers import controller_rows, observe_machines
from fsc_baselines.report.diagrams import draw_machines
from fsc_baselines.report.episodes import play_episode, save_frames
from fsc_baselines.runs.evaluation import open_run
from fsc_baselines.runs.messages import printable
from fsc_baselines.runs.seeding import global_seed
from fsc_baselines.runs.tables import as_csv
from fsc_wrappers.checks import check_count, check_flag


@dataclass(frozen=True)
class Shown:
    """The file written, if any, and a controller's table."""

    out: Path | None
    env: str
    information: str
    bits: float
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
    """Draw an episode of a run's policy, or its controller.

    Args:
        run: A run folder.
        out: For an episode, a picture or a .gif; by default episode.png in the run folder. For a
            controller, a .csv for its table, or a picture or .dot for its graph; by default no
            file. Without Graphviz, a .dot is written in place of a picture.
        controller: Show the controller, as far as play reaches it, and no episode.
        env: Another environment with the same agents and spaces. By default the run's own.
        env_kwargs: Arguments of `env`, or changes to those of the run's own environment.
        horizon: The length of an episode, with the same default as in `evaluate`.
        greedy: Play the likeliest action. Otherwise actions are sampled.
        seed: Seeds the episodes and the actions.
        **code: Memories and messages made of Python functions, as `load` takes them.

    Returns:
        The file that was written, and a controller's table.

    Example:
        >>> run = fsc_baselines.train("mabc", total_timesteps=10_000).out
        >>> show(run).out.name
        'episode.png'
    """
    check_count("seed", seed, least=0)
    check_flag("controller", controller)
    check_flag("greedy", greedy)
    policy, factory, _ = open_run(run, env, env_kwargs, horizon, None, code)
    path, table = None if out is None else Path(out), None
    name, information = factory.environment.name, policy.memory.information
    title = printable(f"{name}: {information}")
    if not controller:
        path = path or Path(run) / "episode.png"
        with global_seed(seed):
            save_frames({title: play_episode(policy, factory, seed=seed, greedy=greedy)}, path)
    else:
        with global_seed(seed):
            machines = observe_machines(policy, factory, seed=seed, greedy=greedy)
        table = controller_rows(machines)
        if path is not None and path.suffix.lower() == ".csv":
            path.write_bytes(as_csv(table))
        elif path is not None:
            path = draw_machines(machines, title, path)
    return Shown(path, name, information, policy.memory.bits, table)
