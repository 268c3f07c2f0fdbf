"""Small environments with known best behaviour, for testing learners."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Repeat(gymnasium.Env):
    """One-step episodes that pay for matching a target, in any action space."""

    def __init__(self, action_space, pay, *, observation_scale=1.0):
        self.action_space, self._pay, self._scale = action_space, pay, observation_scale
        self.observation_space = spaces.Box(0, 11 * observation_scale, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = int(self.np_random.integers(2))
        return np.float32([(10 + self._cue) * self._scale]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.float32([0]), self._pay(self._cue, action), True, False, {}


class Scripted(gymnasium.Env):
    """Pays `reward` at every step, and raises the given flags at step 2."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def __init__(self, reward=1.0, terminated=False, truncated=True):
        self._reward, self._flags = reward, (terminated, truncated)

    def reset(self, *, seed=None, options=None):
        self._step = 0
        return 0, {}

    def step(self, action):
        self._step += 1
        return self._step, self._reward, *(self._flags if self._step == 2 else (False, False)), {}


class Masked(gymnasium.Env):
    """Pays the action's number, but one of three is forbidden at each step."""

    action_space = spaces.Discrete(3)

    def __init__(self, in_info):
        self._in_info = in_info
        parts = {"observation": spaces.Discrete(1), "action_mask": spaces.MultiBinary(3)}
        self.observation_space = spaces.Discrete(1) if in_info else spaces.Dict(parts)

    def _next(self):
        self._mask = (np.arange(3) != self.np_random.integers(3)).astype(np.int8)
        if self._in_info:
            return 0, {"action_mask": self._mask}
        return {"observation": 0, "action_mask": self._mask}, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return self._next()

    def step(self, action):
        assert self._mask[action]
        self._step += 1
        observation, info = self._next()
        return observation, float(action), self._step == 3, False, info


class Relay(ParallelEnv):
    """a plays steps 0-3, b steps 0-1 and c steps 2-3. Each is paid for its own number.

    a and b have the same spaces, so only an identity or separate networks tell them apart.
    """

    def __init__(self):
        self.metadata = {"name": "relay"}
        self.possible_agents = ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,)) if agent == "c" else spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "c" else 2)

    def _see(self, agents):
        return {agent: np.float32([1, 0]) if agent == "c" else 1 for agent in agents}

    def reset(self, seed=None, options=None):
        self.agents, self._step = ["a", "b"], 0
        return self._see(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self._step += 1
        listed = self.agents + ["c"] * (self._step == 2)
        rewards = {x: float(actions.get(x) == "abc".index(x)) for x in listed}
        ended = {x: self._step == (2 if x == "b" else 4) for x in listed}
        self.agents = [agent for agent in listed if not ended[agent]]
        infos = {agent: {} for agent in listed}
        return self._see(listed), rewards, ended, dict.fromkeys(listed, False), infos


def mortal(marker, delay=0):
    """`Scripted`, whose process is killed in the first run that steps it after `delay` resets."""

    class Mortal(Scripted):
        resets = 0

        def reset(self, *, seed=None, options=None):
            self.resets += 1
            if self.resets > delay and not Path(marker).exists():
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().reset()

    return Mortal()
