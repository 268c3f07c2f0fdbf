"""A random environment for the tests of many copies."""

import os
from operator import itemgetter

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fsc_wrappers.spaces.arrays import map_arrays
from support.naive import plain


def last_of(by_agent, row):
    """One copy's part of a batch."""
    return plain(map_arrays(itemgetter(row), by_agent))


class Drifting(ParallelEnv):
    """Random observations and lengths; a reward of 1 a step; a mask that is reused in the infos.

    With `leaves`, b is done one step before a. A `fault` strikes when a plays 1.
    """

    render_mode = "ansi"

    def __init__(self, leaves=False, fault=None):
        self.metadata = {"name": "drifting", "render_modes": ["ansi"]}
        self.possible_agents = ["a", "b"]
        self.leaves, self.fault, self.calls = leaves, fault, 0
        self._rng = np.random.default_rng()
        self._info = {"action_mask": np.zeros(2, np.int8)}

    def observation_space(self, agent):
        return spaces.Box(1, 2, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _show(self, mask):
        self._info["action_mask"][:] = mask
        observations = {agent: 1 + self._rng.random(2, np.float32) for agent in self.agents}
        return observations, dict.fromkeys(self.agents, self._info)

    def reset(self, seed=None, options=None):
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self._left = (options or {}).get("length") or self._rng.integers(2, 6)
        self.agents = ["a", "b"]
        return self._show([1, 0])

    def step(self, actions):
        if self.fault and actions["a"] == 1:
            if self.fault == "die":
                os._exit(3)
            raise ZeroDivisionError("planted")
        self._left -= 1
        observations, infos = self._show([0, 1])
        ended = {agent: self._left <= (self.leaves and agent == "b") for agent in observations}
        self.agents = [agent for agent in observations if not ended[agent]]
        return (
            observations,
            dict.fromkeys(observations, 1.0),
            ended,
            dict.fromkeys(observations, False),
            infos,
        )

    def count_call(self, by=1):
        self.calls += by
        return self.calls

    def render(self):
        return "drifting"
