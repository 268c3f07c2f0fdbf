"""`cross_play`: how the agents of different runs do together, as a table and a heat map."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fsc_baselines.report.figures import figure
from fsc_baselines.runs.cross_play import Scores, score_seatings
from fsc_baselines.runs.folder import Row
from fsc_baselines.runs.messages import printable
from fsc_baselines.runs.tables import as_csv
from fsc_wrappers.checks import check_count, check_flag
from fsc_wrappers.memory import RewardName

_MOST_LABELLED = 12  # runs, among which each cell shows its number


@dataclass(frozen=True, kw_only=True)
class CrossPlay(Scores):
    """The scores, and the file that was written, if any."""

    out: Path | None

    def table(self) -> list[Row]:
        """A row for each seating: the run of each agent, and the return."""
        return [
            {f"agent {agent}": run for agent, run in x.runs.items()}
            | {"return": x.mean_return, "return_se": x.return_se, "bits": x.bits}
            for x in self.seatings
        ]


def cross_play(
    runs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    episodes: int | None = None,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    reward: RewardName | None = None,
    delay: int | None = None,
    drop: float | None = None,
    greedy: bool = False,
    seed: int = 0,
    workers: int = 0,
    **code: Any,
) -> CrossPlay:
    """Score every way of seating the agents of two runs together, for each pair of `runs`.

    Each agent keeps the memory of its own run, and sends what that run sends. Where that is not
    what a listener was trained to read, the listener's slot is empty.

    Args:
        runs: Run folders. The environment and the reward are by default the first one's.
        out: A picture for the heat map, or a .csv for the table. By default no file.
        episodes: How many to play in each seating, with the same default as in `evaluate`.
        env: Another environment with the same agents and spaces.
        env_kwargs: Arguments of `env`, or changes to those of the first run's environment.
        horizon: The length of an episode.
        reward: Replaces the first run's option.
        delay: Replaces each run's own.
        drop: Likewise.
        greedy: Play the likeliest action. Otherwise actions are sampled.
        seed: Seeds the episodes and the actions. Every seating gets the same.
        workers: Processes to share the environment's copies among.
        **code: Python functions, as `load` takes them, for the runs that need them.

    Returns:
        The score of each seating, and their means for each pair of runs.

    Example:
        >>> runs = [fsc_baselines.train("mabc", window=n, total_timesteps=1000).out for n in (0, 1)]
        >>> len(cross_play(runs, episodes=10).seatings)
        4
    """
    check_count("seed", seed, least=0)
    check_count("workers", workers, least=0)
    check_flag("greedy", greedy)
    if isinstance(runs, str | os.PathLike):
        raise TypeError(f"runs must be a list of run folders, got {runs!r}")
    path = None if out is None else Path(out)
    scores = score_seatings(
        runs, (env, env_kwargs, horizon), {"delay": delay, "drop": drop}, reward, code,
        episodes=episodes, greedy=greedy, seed=seed, workers=workers,
    )  # fmt: skip
    result = CrossPlay(out=path, **vars(scores))
    if path is not None and path.suffix.lower() == ".csv":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_csv(result.table()))
    elif path is not None:
        _draw(result, path)
    return result


def _draw(result: CrossPlay, path: Path) -> None:
    matrix, count = np.array(result.matrix), len(result.runs)
    folders = [Path(run).resolve() for run in result.runs]
    common = os.path.commonpath([folder.parent for folder in folders])
    names = [printable(folder.relative_to(common).as_posix()) for folder in folders]
    side = min(3.2 + 0.45 * count, 12)
    with figure(path, side + 1.2, side) as drawing:
        axes = drawing.subplots()
        image = axes.imshow(matrix, cmap="viridis")
        drawing.colorbar(image, label="return")
        axes.set_xticks(range(count), names, rotation=30, ha="right")
        axes.set_yticks(range(count), names)
        axes.set(xlabel="run of its partners", title=printable(f"Cross-play on {result.env}"))
        axes.set_ylabel(printable(f"run of agent {next(iter(result.agent_returns))}"))
        for (row, column), value in np.ndenumerate(matrix) if count <= _MOST_LABELLED else ():
            colour = "black" if value > 0.4 * matrix.min() + 0.6 * matrix.max() else "white"
            axes.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour)
