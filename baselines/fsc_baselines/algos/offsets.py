"""Takes a large constant out of the rewards, where that cannot change the best policy."""

from __future__ import annotations

import numpy as np

from fsc_baselines.snapshots import Snapshot


class RewardOffsets:
    """A number for each step of an episode and each agent, to subtract from the reward.

    No critic can resolve a difference of 1 between returns of 1e9. Subtracting is sound only if
    all episodes have one length, so it stops for good at the first sign that they do not.
    """

    def __init__(self, agents: int) -> None:
        self._offsets = np.zeros((0, agents))
        self._length = 0  # of an episode: 0 until one has ended, and -1 once they differ

    def subtract(self, rewards: np.ndarray, times: np.ndarray, everyone_acted: bool) -> np.ndarray:
        """`rewards` of shape (steps, copies, agents), less their offsets.

        `times` has shape (steps + 1, copies), and counts the steps of each episode.
        """
        if self._length < 0:
            return rewards
        now = times[:-1, 0]
        lengths = {*(now[times[1:, 0] == 0] + 1).tolist(), self._length} - {0}
        self._length = max(lengths, default=0)
        is_in_step = everyone_acted and (times == times[:, :1]).all()
        if not is_in_step or len(lengths) > 1 or 0 < self._length <= times.max():
            self._length, self._offsets = -1, self._offsets[:0]
            return rewards
        if now.max() >= len(self._offsets):
            new = rewards[np.unique(now, return_index=True)[1][len(self._offsets) - now.min() :]]
            mean = new.mean(axis=1)
            # Few copies say little about the spread.
            is_large = np.abs(mean) > 30 * new.std(axis=1) + 200 / rewards.shape[1]
            self._offsets = np.vstack([self._offsets, mean * is_large])
        return rewards - self._offsets[now, None] if self._offsets.any() else rewards

    def snapshot(self) -> Snapshot:
        return {"offsets": self._offsets, "length": np.array(self._length)}

    def restore(self, arrays: Snapshot) -> None:
        self._offsets, self._length = arrays["offsets"], int(arrays["length"])
