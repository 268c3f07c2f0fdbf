"""Small environments whose right results can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Sacrifice(ParallelEnv):
    """If a plays 1 at step 1 it leaves, and b earns 10 at step 3. If it stays, it earns 1 then."""

    render_mode = None

    def __init__(self):
        self.metadata = {"name": "sacrifice"}
        self.possible_agents = ["a", "b"]
        self._spaces = spaces.Discrete(4), spaces.Discrete(2)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return dict.fromkeys(self.agents, 0), {"a": {}, "b": {}}

    def step(self, actions):
        self.t += 1
        present = self.agents
        rewards, ended = dict.fromkeys(present, 0.0), dict.fromkeys(present, self.t == 3)
        if self.t == 1:
            ended["a"] = actions["a"] == 1
        if self.t == 3:
            rewards |= {"a": 1.0} if "a" in present else {"b": 10.0}
        self.agents = [agent for agent in present if not ended[agent]]
        seen, infos = dict.fromkeys(present, self.t), {agent: {} for agent in present}
        return seen, rewards, ended, dict.fromkeys(present, False), infos


class Counter(gymnasium.Env):
    """Shows the step number in one reused array, and pays 10 at each of `length` steps."""

    def __init__(self, length=3):
        self.observation_space = spaces.Box(0, 100, (1,))
        self.action_space = spaces.Discrete(2)
        self.length, self.shown = length, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown[:] = 0
        return self.shown, {"shown": self.shown}

    def step(self, action):
        self.shown += 1
        return self.shown, 10.0, bool(self.shown[0] == self.length), False, {"shown": self.shown}
