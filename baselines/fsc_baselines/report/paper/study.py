"""What the experiments share: their size, their folder, and the form of their findings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsc_baselines.runs.folder import Row
from fsc_baselines.runs.sweeping import sweep


@dataclass(frozen=True)
class Verdict:
    """`outcome` is "Borne out", "Borne out in part" or "Not borne out"."""

    claim: str
    outcome: str
    evidence: str

    @classmethod
    def of(cls, claim: str, checks: list[bool], evidence: str) -> Verdict:
        """The outcome is how many of `checks` hold: all, some or none."""
        outcome = (
            "Borne out" if all(checks) else "Borne out in part" if any(checks) else "Not borne out"
        )
        return cls(claim, outcome, evidence)


@dataclass(frozen=True)
class Section:
    """One figure of the report. A `table` of text, its header first, replaces the verdicts'."""

    title: str
    picture: str | None
    method: str
    verdicts: list[Verdict]
    table: list[list[str]] | None = None


@dataclass(frozen=True)
class Study:
    """A quick study has 3 seeds and shorter runs."""

    folder: Path
    quick: bool
    workers: int | None
    on_progress: Callable[[float], object]

    @property
    def seeds(self) -> int:
        return 3 if self.quick else 10

    def steps(self, full: int) -> int:
        return full // 10 if self.quick else full

    def train(
        self, name: str, env: str, steps: int, **vary: list[Any]
    ) -> dict[tuple[Any, ...], Row]:
        """Sweep TRPO with its defaults. Returns the summary's rows by their values of `vary`."""
        rows = self.sweep(name, env, steps, seeds=self.seeds, vary=vary)
        return {tuple(row[key] for key in vary): row for row in rows}

    def sweep(self, name: str, env: str, steps: int, **settings: Any) -> list[Row]:
        """The summary of a sweep in the folder runs/`name`. A run that fails is an error."""
        result = sweep(
            env,
            out=self.folder / "runs" / name,
            workers=self.workers,
            on_run=lambda done, total: self.on_progress(done / total),
            total_timesteps=self.steps(steps),
            **settings,
        )
        for run, error in result.failures.items():
            raise OSError(f"the run {run} failed: {error}")
        return result.summary


def is_above(row: Row, other: Row) -> bool:
    """Whether the 95% intervals of two summaries are apart, with the first higher."""
    return bool(row["low"] > other["high"])


def told(row: Row) -> str:
    """A summary's return with its interval."""
    return f"{row['return_iqm']:.2f} [{row['low']:.2f}, {row['high']:.2f}]"
