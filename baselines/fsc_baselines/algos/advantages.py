"""Generalised advantage estimation (Schulman et al., 2016)."""

from __future__ import annotations

import numpy as np

from fsc_baselines.algos.rollout import Rollout


def advantages(
    rollout: Rollout, values: np.ndarray, next_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """The advantage of every step. All arrays have shape (steps, copies, agents).

    `values` are those of the states acted in, and `next_values` those of the states reached. An
    agent that is not playing has no value, so its rewards are summed as they come.
    """
    next_values = next_values * (rollout.acts_next | rollout.is_cut)
    next_values += rollout.teammates_values(next_values)
    estimates = rollout.rewards + gamma * next_values - values * rollout.acted
    decays = rollout.continues * np.where(rollout.acts_next, gamma * gae_lambda, gamma)
    for t in range(len(estimates) - 2, -1, -1):
        estimates[t] += decays[t] * estimates[t + 1]
    return np.asarray(estimates)
