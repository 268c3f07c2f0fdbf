"""Agents that walk fixed random paths, and observe numbers that say who saw them and when."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

STEPS = 6


class Walkers(ParallelEnv):
    """Agent i observes 100 i + t + 1 at step t. `flip`, an agent and a step, adds 50 to one."""

    render_mode = None

    def __init__(self, agents=5, paths=0, flip=None, steps=STEPS, actions=None):
        self.metadata = {"name": "walkers", "render_modes": []}
        self.possible_agents = [str(number) for number in range(agents)]
        self.paths = np.random.default_rng(paths).random((steps + 1, agents, 2))
        self.flip, self.max_cycles, self.received = flip, steps, []
        self._spaces = spaces.Box(0, np.inf, (1,)), actions or spaces.Discrete(3)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def _see(self):
        self.positions = self.paths[self.t]
        return {
            x: np.float32([100 * int(x) + self.t + 1 + 50 * (self.flip == (x, self.t))])
            for x in self.possible_agents
        }

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, self.possible_agents[:]
        return self._see(), {x: {} for x in self.agents}

    def step(self, actions):
        self.received.append(actions)
        self.t += 1
        agents, is_over = self.agents, self.t == self.max_cycles
        self.agents = [] if is_over else agents
        flags = dict.fromkeys(agents, is_over), dict.fromkeys(agents, False)
        return self._see(), dict.fromkeys(agents, 0.0), *flags, {x: {} for x in agents}


class WalkingTeam(gymnasium.Env):
    """`Walkers` as a team inside a Gymnasium environment."""

    def __init__(self, **settings):
        self.inner = inner = Walkers(**settings)
        self.n_agents = len(inner.possible_agents)
        self.observation_space = spaces.Tuple(map(inner.observation_space, inner.possible_agents))
        self.action_space = spaces.Tuple(map(inner.action_space, inner.possible_agents))

    @property
    def positions(self):
        return self.inner.positions

    def reset(self, *, seed=None, options=None):
        return tuple(self.inner.reset()[0].values()), {}

    def step(self, action):
        seen, _, ended, *_ = self.inner.step(dict(zip(self.inner.possible_agents, action)))
        return tuple(seen.values()), 0.0, ended["0"], False, {}


def in_range(positions, radius, teams=None):
    """By brute force: whom each agent hears, nearest first."""
    agents = [str(number) for number in range(len(positions))]
    heard = {}
    for listener in agents:
        team = agents if teams is None else next((x for x in teams if listener in x), [])
        distance = {x: np.hypot(*(positions[int(x)] - positions[int(listener)])) for x in team}
        near = [x for x in agents if x != listener and distance.get(x, np.inf) <= radius]
        heard[listener] = sorted(near, key=distance.get)
    return heard
