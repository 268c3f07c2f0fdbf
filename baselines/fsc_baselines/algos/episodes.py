"""The returns that a learning curve shows."""

from __future__ import annotations

import numpy as np

from fsc_baselines.algos.settings import MOST_AGENTS_LISTED
from fsc_baselines.algos.task import Metrics
from fsc_wrappers import JointMemory, Transition


class EpisodeLog:
    """Reports the k-th episode of every copy together, once all have finished theirs.

    Reporting episodes as they end would count the short ones too often.
    """

    def __init__(self, copies: int, agents: int) -> None:
        self.finished = np.zeros(copies, np.int64)  # by each copy, and not yet reported
        self.sums = np.zeros((0, agents + 1))  # over each k: every agent's return, and the length

    def add(self, transitions: list[Transition]) -> tuple[int, np.ndarray]:
        """Take note of some steps. Returns the number of episodes to report, and their sums."""
        numbers, rows = [], []
        for transition in (x for x in transitions if len(x.ended)):
            numbers.append(self.finished[transition.ended])
            rows.append(np.column_stack([transition.returns, transition.lengths]))
            self.finished[transition.ended] += 1
        sums = np.zeros((self.finished.max(), self.sums.shape[1]))
        sums[: len(self.sums)] = self.sums
        if rows:
            np.add.at(sums, np.concatenate(numbers), np.concatenate(rows))
        complete = int(self.finished.min())
        self.finished, self.sums = self.finished - complete, sums[complete:]
        return complete * len(self.finished), sums[:complete].sum(axis=0)


def episode_metrics(memory: JointMemory, episodes: int, sums: np.ndarray) -> Metrics:
    """The columns of metrics.csv for what `EpisodeLog.add` gave."""
    if not episodes:
        return {}
    returns, length = sums[:-1] / episodes, float(sums[-1] / episodes)
    metrics: Metrics = {"return": float(returns.mean()), "length": length, "episodes": episodes}
    is_common = memory.options.reward != "individual" and memory.options.teams is None
    if not is_common and 1 < len(returns) <= MOST_AGENTS_LISTED:
        metrics |= {f"return/{agent}": x for agent, x in zip(memory.agents, returns.tolist())}
    return metrics
