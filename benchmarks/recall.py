"""Randomly drawn problems in which a cue must be named at the end of an episode."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Recall(gymnasium.Env):
    """Problem `number` has its own length, cue, distractors, symbols and rewards.

    The cue is shown once, at one step or at any of a few. Until the question, the agent sees blanks
    or distractors, and in a corridor must take one action to move on. `best` is the optimal return,
    and `chance` that of an agent that forgets the cue.
    """

    def __init__(self, number):
        rng = np.random.default_rng([number, 16])
        self.length, self.cues = int(rng.integers(4, 31)), int(rng.choice([2, 2, 3, 4]))
        first = int(rng.integers(min(self.length // 2, 6)))
        self.positions = range(first, first + int(rng.choice([1, 1, 3]).clip(max=self.length // 2)))
        self.distractors, self.is_corridor = int(rng.choice([1, 1, 2, 5])), rng.random() < 0.3
        scale = 10 ** rng.uniform(-2, 2)
        self.right, self.wrong = scale * rng.choice([(1, 0), (1, -1), (0, -1), (4, -0.1), (2, 1)])
        self.bump = (self.wrong - self.right) / self.length
        self.best, self.chance = self.right, self.wrong + (self.right - self.wrong) / self.cues
        self.symbols = rng.permutation(self.cues + 1 + self.distractors).tolist()
        self.observation_space = spaces.Discrete(len(self.symbols))
        self.action_space = spaces.Discrete(self.cues + self.is_corridor)

    def __str__(self):
        return (
            f"length {self.length}, {self.cues} cues at {self.positions}, {self.distractors} "
            f"distractors, corridor {self.is_corridor}, rewards {self.right:.3g} {self.wrong:.3g}"
        )

    def share(self, mean_return):
        """0 at chance, and 1 at the optimum."""
        return (mean_return - self.chance) / (self.best - self.chance)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._step = int(self.np_random.integers(self.cues)), 0
        self._shown_at = self.positions[self.np_random.integers(len(self.positions))]
        self._noise = self.np_random.integers(self.distractors, size=self.length + 2).tolist()
        return self._observation(), {}

    def _observation(self):
        if self._step == self._shown_at:
            return self.symbols[self._cue]
        is_question = self._step == self.length
        return self.symbols[self.cues + (0 if is_question else 1 + self._noise[self._step])]

    def step(self, action):
        is_last = self._step == self.length
        reward = self.bump if self.is_corridor and action != self.cues else 0.0
        if is_last:
            reward = self.right if action == self._cue else self.wrong
        self._step += 1
        return self._observation(), reward, is_last, False, {}
