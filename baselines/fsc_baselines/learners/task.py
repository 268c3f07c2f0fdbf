"""What a learner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fsc_baselines.policies.policy import Policy
from fsc_wrappers import Options
from fsc_wrappers.vector.copies import Copies


@dataclass(frozen=True)
class Task:
    """Copies to learn in, and the objective.

    `horizon` is the step at which an episode truly ends, if one is known. Any other truncation
    is a time limit, past which the learner bootstraps.
    """

    copies: Copies
    horizon: int | None
    gamma: float
    copies_with: Callable[[int, Options], Copies]  # any number, with another memory
    longest: int | None = None  # the horizon, or a time limit that is known


class Iteration(NamedTuple):
    """One round of collecting and updating."""

    steps: int
    metrics: dict[str, float | str]  # `return` and `length` if any episode ended; diagnostics


class Learner(Protocol):
    """One algorithm. `runs.training` owns the budget, the files and the clock."""

    def iterate(self, steps: int, progress: float) -> Iteration:
        """Learn from one batch, given the steps so far and the share of the budget spent."""

    def policy(self) -> Policy:
        """The policy as it stands."""

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on exactly as this learner would."""

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Go on from a snapshot of a learner with the same settings."""


def check_rewards(rewards: np.ndarray, agents: list[object]) -> None:
    """Refuse rewards, with the agents as their last axis, that are not finite."""
    if not np.isfinite(rewards).all():
        agent = agents[np.argwhere(~np.isfinite(rewards))[0, -1]]
        raise ValueError(f"agent {agent!r}: the environment gave a NaN or infinite reward")
