"""What a learner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers import BatchedMemory, Options

Metrics = dict[str, float | str]


@dataclass(frozen=True)
class Task:
    """Copies of an environment to learn in, and the objective.

    `horizon` is the step at which an episode truly ends, if one is known. Any other truncation
    is a time limit, past which the learner bootstraps.
    """

    env: BatchedMemory
    horizon: int | None
    gamma: float
    make_env: Callable[[int, Options], BatchedMemory]  # any number of copies, with another memory
    longest: int | None = None  # the horizon, or a time limit that is known
    estimators: tuple[int, ...] = ()  # the candidates of `Estimators` to use; none lets it measure
    anneals_std: bool = False  # Gaussians narrow by a schedule, and not by learning
    couples: bool = False  # teammates that share an actor explore with common random numbers


class Iteration(NamedTuple):
    """One round of collecting and updating."""

    steps: int
    metrics: Metrics  # `return` and `length` if any episodes are reported; diagnostics


class Learner(Protocol):
    """One algorithm. `runs.training` owns the budget, the files and the clock."""

    def iterate(self, steps: int, progress: float) -> Iteration:
        """Learn from one batch, given the steps so far and the share of the budget spent."""

    def policy(self) -> Policy:
        """The policy as it stands."""

    def defaults(self) -> dict[str, Any]:
        """The values in use of the settings that the learner decides where they are None."""

    def snapshot(self) -> Snapshot:
        """All that `restore` needs to go on exactly as this learner would."""

    def restore(self, arrays: Snapshot) -> None:
        """Go on from a snapshot of a learner with the same settings."""
