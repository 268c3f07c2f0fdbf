"""Generalised advantage estimation (Schulman et al., 2016)."""

from __future__ import annotations

import numpy as np

from fsc_baselines.algos.rollout import Rollout
from fsc_baselines.compiled import compiled


def advantages(
    rollout: Rollout, values: np.ndarray, next_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """The advantage of every step. All arrays have shape (steps, copies, agents).

    `values` are those of the states acted in, and `next_values` those of the states reached. An
    agent that is not playing has no value, so its rewards are summed as they come.
    """
    flags = rollout.acted, rollout.acts_next, rollout.is_cut, rollout.continues
    rewards = rollout.rewards
    if (owed := rollout.owed_values(values, next_values)) is not None:
        rewards = rewards + gamma * owed
    columns = [
        np.require(x, None, ["C", "W"]).reshape(len(values), -1)
        for x in (rewards, values, next_values, *flags)
    ]
    return np.asarray(_estimate(*columns, gamma, gae_lambda)).reshape(values.shape)


@compiled(f"f8[:, ::1]({'f8[:, ::1], ' * 3}{'b1[:, ::1], ' * 4}f8, f8)")
def _estimate(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    acted: np.ndarray,
    acts_next: np.ndarray,
    is_cut: np.ndarray,
    continues: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    estimates = np.zeros((len(rewards) + 1, rewards.shape[1]))
    for t in range(len(rewards) - 1, -1, -1):
        for k in range(rewards.shape[1]):
            ahead = next_values[t, k] * (acts_next[t, k] | is_cut[t, k])
            ahead += estimates[t + 1, k] * continues[t, k] * (gae_lambda if acts_next[t, k] else 1)
            estimates[t, k] = rewards[t, k] + gamma * ahead - values[t, k] * acted[t, k]
    return estimates[:-1]
