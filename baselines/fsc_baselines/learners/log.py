"""The rewards and ends of episodes in a rollout, whatever learner made it."""

from __future__ import annotations

import numpy as np

from fsc_baselines.learners.task import Task
from fsc_wrappers.memory.team import TeamState
from fsc_wrappers.vector.copies import Step


class Log:
    """What happened to every agent, in tables of shape (steps, copies, agents)."""

    def __init__(self, task: Task, steps: int) -> None:
        self._task = task
        shape = (steps, task.copies.num_envs, len(task.copies.team.agents))
        self.rewards = np.empty(shape, np.float32)
        self.acted, self.continues = np.ones((2, *shape), bool)
        self.is_cut = np.zeros(shape, bool)  # by a time limit, so the return goes on
        self.cuts: list[tuple[int, TeamState, np.ndarray]] = []
        self.returns: list[np.ndarray] = []
        self.lengths: list[np.ndarray] = []

    def add(self, t: int, step: Step, times: np.ndarray) -> None:
        copies = self._task.copies
        self.rewards[t] = step.rewards
        self.continues[t] = ~(step.terminated | step.truncated)
        if step.acted is not None:
            self.acted[t] = step.acted
            self.continues[t] &= step.acted
        if copies.playing is not None:
            self.continues[t] &= copies.playing
        if len(step.ended):
            self.continues[t, step.ended] = False
            self.returns.append(step.returns)
            self.lengths.append(step.lengths)
        if step.truncated.any():
            is_early = times + 1 != (self._task.horizon or 0)
            self.is_cut[t] = step.truncated & ~step.terminated & is_early[:, None] & self.acted[t]
            if self.is_cut[t].any():
                self.cuts.append((t, step.reached, times + 1))

    def episodes(self) -> dict[str, float | str]:
        if not self.lengths:
            return {}
        lengths = np.concatenate(self.lengths)
        mean = float(np.concatenate(self.returns).mean())
        return {"return": mean, "length": float(lengths.mean()), "episodes": len(lengths)}
