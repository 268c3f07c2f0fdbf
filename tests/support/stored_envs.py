"""The environments that the runs in tests/fixtures name. They must not change."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Mixed(ParallelEnv):
    """Three alike agents and one other, each paid for naming its last cue but one."""

    def __init__(self, real=False):
        self.metadata = {"name": "mixed"}
        self.possible_agents = ["a", "odd", "b", "c"]
        other = spaces.Box(3, 5, (2,)) if real else spaces.MultiDiscrete([2, 2])
        self._spaces = {
            x: other if x == "odd" else spaces.Discrete(2) for x in self.possible_agents
        }
        self._real = real

    def observation_space(self, agent):
        return self._spaces[agent]

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _observe(self):
        a, b, c, *odd = self._rng.integers(2, size=5).tolist()
        self._cues.append({"a": a, "odd": odd[0], "b": b, "c": c})
        return {**self._cues[-1], "odd": np.float32(odd) + 3.5 if self._real else np.array(odd)}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "_rng"):
            self._rng = np.random.default_rng(seed)
        self.agents, self._cues = list(self.possible_agents), []
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        rewards = {x: float(actions[x] == self._cues[-2:][0][x]) for x in self.agents}
        ends = dict.fromkeys(self.agents, len(self._cues) == 3)
        self.agents = [x for x in self.agents if not ends[x]]
        return self._observe(), rewards, ends, dict.fromkeys(ends, False), {x: {} for x in ends}


class Pair(gymnasium.Env):
    """Two agents behind Gymnasium's API, with one reward for both."""

    n_agents = 2
    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cues = tuple(self.np_random.integers(2, size=2).tolist())
        return self._cues, {}

    def step(self, action):
        return self._cues, float(tuple(action) == self._cues[::-1]), True, False, {}
