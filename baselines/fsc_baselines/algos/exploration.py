"""Ways of exploring for longer, for runs that try several learners and keep the best."""

from __future__ import annotations

import numpy as np


def annealed_std(progress: float) -> float:
    """A Gaussian's standard deviation. A learned one shrinks early, on the first plan found."""
    return 0.05 + 0.75 * max(1 - progress, 0)


def coupled_share(progress: float) -> float:
    """The share of the copies in which teammates draw alike. It is 0 for the last fifth."""
    return min(max(5 * (0.8 - progress), 0), 1)


class CommonNumbers(np.random.Generator):
    """The stream of `rng`, except that in a `share` of the copies all `agents` get one number.

    Teammates in one information state then deviate together, and so find the plans that pay only
    if both change. Draws must have a row for each agent of each copy in turn.
    """

    def __init__(self, rng: np.random.Generator, agents: int, share: float) -> None:
        super().__init__(rng.bit_generator)
        self._agents, self._share = agents, share

    def random(self, size: int) -> np.ndarray:  # type: ignore[override]
        numbers = super().random(size).reshape(-1, self._agents)
        coupled = round(self._share * len(numbers))
        numbers[:coupled] = numbers[:coupled, :1]
        return numbers.ravel()
