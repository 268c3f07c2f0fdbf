"""Advantages and trust regions, as pure functions that know nothing of environments."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch

Product = Callable[[torch.Tensor], torch.Tensor]


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    discounts: np.ndarray,
    continues: np.ndarray,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al., 2016). All arrays are (steps, streams).

    `next_values[t]` is the value of the state that step t reached, and `discounts[t]` is 0 if the
    episode truly ended there. `continues[t]` is whether step t + 1 belongs to the same episode.
    """
    estimates = rewards + discounts * next_values - values
    decays = gae_lambda * discounts * continues
    for t in range(len(estimates) - 2, -1, -1):
        estimates[t] += decays[t] * estimates[t + 1]
    return np.asarray(estimates)


def conjugate_gradient(product: Product, target: torch.Tensor, steps: int) -> torch.Tensor:
    """Approach the solution of `product(x) = target`, stopping where curvature is not positive."""
    solution = torch.zeros_like(target)
    residual, direction = target.clone(), target.clone()
    first = size = float(residual @ residual)
    for _ in range(steps):
        if not size > 1e-12 * first:
            break
        image = product(direction)
        curvature = float(direction @ image)
        if not 0 < curvature < math.inf:
            break
        solution.add_(direction, alpha=size / curvature)
        residual.sub_(image, alpha=size / curvature)
        previous, size = size, float(residual @ residual)
        direction = torch.add(residual, direction, alpha=size / previous)
    return solution


def line_search(
    measure: Callable[[float], tuple[float, float]], step: float, max_kl: float, tries: int = 8
) -> tuple[float, float] | None:
    """The first shrinking step that gains within `max_kl`, with its KL; None if there is none.

    `measure(step)` gives the gain in the surrogate and the KL divergence.
    """
    for _ in range(tries):
        gain, kl = measure(step)
        if gain > 0 and kl <= max_kl:
            return step, kl
        # KL is about quadratic in the step, which tells how far back to go.
        step *= max(0.9 * math.sqrt(max_kl / kl), 0.1) if max_kl < kl < math.inf else 0.5
    return None
