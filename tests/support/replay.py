"""What the PettingZoo wrapper makes of observations and actions that came from a simulator."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import fsc_wrappers as fsc
from support.naive import plain

OPTIONS = [
    {"window": 2},
    {"window": 1, "share": "both", "delay": 2, "clock": 3, "remember_rewards": True},
    {"window": 1, "pool": "mean", "reward": "sum", "encoding": "dict"},
]


class _Told(ParallelEnv):
    """Returns what it was last told."""

    def __init__(self, observation_spaces, action_spaces):
        self.possible_agents, self.metadata = list(observation_spaces), {}
        self.observation_space, self.action_space = observation_spaces.get, action_spaces.get

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return self.told, {}

    def step(self, actions):
        observations, rewards, dones = ({x: each[x] for x in self.agents} for each in self.told[:3])
        self.agents = [agent for agent in self.agents if not dones[agent]]
        return observations, {**self.told[1], **rewards}, dones, dict.fromkeys(dones, False), {}


def space_of(value):
    if isinstance(value, Mapping):
        return spaces.Dict([(key, space_of(part)) for key, part in value.items()])
    if value.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, value.shape, value.dtype)
    limits = np.iinfo(value.dtype)
    return spaces.Box(limits.min, limits.max, value.shape, value.dtype)


class Replay:
    """Follows one copy, and checks the wrapped observations of each agent that has not left."""

    def __init__(self, first, action_spaces, options, observation_spaces=None):
        observation_spaces = observation_spaces or {x: space_of(first[x]) for x in action_spaces}
        self._told = _Told(observation_spaces, action_spaces)
        self._env = fsc.wrap(self._told, **options)
        self.restarts = -1
        self.departures = 0
        self.reset(first)

    def reset(self, observations):
        self._told.told = {agent: observations[agent] for agent in self._told.possible_agents}
        self._expected, self.rewards = self._env.reset()[0], {}
        self.restarts += 1

    def step(self, actions, observations, rewards, dones=None):
        agents = self._told.possible_agents
        rewards = {agent: float(np.ravel(rewards[agent])[0]) for agent in agents}
        self._told.told = observations, rewards, dones or dict.fromkeys(agents, False)
        before = len(self._told.agents)
        self._expected, self.rewards, *_ = self._env.step({x: actions[x] for x in agents})
        self.departures += 0 < len(self._told.agents) < before

    def check(self, wrapped):
        assert self._expected
        for agent, expected in self._expected.items():
            is_dict = isinstance(expected, dict)
            assert not is_dict or set(wrapped[agent]) == set(expected)
            for key in expected if is_dict else [...]:
                actual = np.asarray(wrapped[agent][key])
                assert actual.shape == np.shape(expected[key]), (agent, key)
                np.testing.assert_allclose(actual, expected[key], 1e-5, 1e-5, err_msg=str(key))

    def check_rewards(self, paid):
        for agent, expected in plain(self.rewards).items():
            np.testing.assert_allclose(np.ravel(paid[agent]), expected, 1e-5, 1e-5)


def row(nest, index):
    """One copy's values, as NumPy arrays."""
    if isinstance(nest, Mapping):
        return {key: row(part, index) for key, part in nest.items()}
    return np.asarray(nest[index])


def check_copies(source, options, steps, copies=3, **settings):
    """`make_vec` beside a twin with no memory. Returns the `Replay` of each copy."""
    bare = fsc.make_vec(source, copies, window=0, agent_id=False, encoding="dict", **settings)
    envs = fsc.make_vec(source, copies, **options, **settings)
    joint, rng = envs.memory.spaces, np.random.default_rng(0)

    def raw(batches, copy):
        seen = row(batches, copy)
        return {x: bare.describe(x, seen[x])["observation"] for x in joint.agents}

    (seen, infos), wrapped = bare.reset(seed=5), envs.reset(seed=5)[0]
    replays = [
        Replay(raw(seen, copy), joint.action_spaces, options, joint.observation_spaces)
        for copy in range(copies)
    ]
    for _ in range(steps):
        for copy, replay in enumerate(replays):
            replay.check(row(wrapped, copy))
        actions = random_actions(joint.action_spaces, copies, infos.get("action_mask", {}), rng)
        seen, rewards, terminated, _, infos = bare.step(actions)
        wrapped, paid, _, _, own = envs.step(actions)
        for copy, replay in enumerate(replays):
            reached = raw(infos.get("final_obs", seen), copy)
            replay.step(row(actions, copy), reached, row(rewards, copy), row(terminated, copy))
            replay.check(row(own.get("final_obs", wrapped), copy))
            replay.check_rewards(row(paid, copy))
            if infos["ended"][copy]:
                replay.reset(raw(seen, copy))
    return replays


def random_actions(action_spaces, copies, masks, rng):
    actions = {}
    for agent, space in action_spaces.items():
        space.seed(int(rng.integers(2**31)))
        each = masks.get(agent, [None] * copies)
        actions[agent] = np.array([space.sample(mask) for mask in each])
    return actions
