"""Environments that replay a script, whatever their agents do."""

from dataclasses import dataclass, field

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv


@dataclass
class Script:
    """`observations[t]` holds those who observe at step t. They act if they also do at t + 1."""

    observation_spaces: dict
    action_spaces: dict
    observations: list
    actions: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    infos: list = field(default_factory=list)
    truncates: bool = False

    @property
    def agents(self):
        return list(self.observation_spaces)

    def acting(self, t):
        later = self.observations[t + 1] if t + 1 < len(self.observations) else {}
        return [agent for agent in self.observations[t] if agent in later]

    def reward(self, t, agent):
        return self.rewards[t].get(agent, 0.0) if self.rewards else 0.0

    def info(self, t, agent):
        return dict(self.infos[t][agent]) if self.infos else {}


def constant_script(agents, observation_space, action_space, values, **rest):
    """Every agent has the same spaces, and sees `values` one after another."""
    return Script(
        dict.fromkeys(agents, observation_space),
        dict.fromkeys(agents, action_space),
        [dict.fromkeys(agents, value) for value in values],
        **rest,
    )


def overwrite(target, value):
    """`value`, held in the arrays of `target` if it has any."""
    if isinstance(target, dict):
        return {key: overwrite(target[key], value[key]) for key in target}
    if isinstance(target, np.ndarray):
        target[...] = value
        return target
    return value


class ScriptedParallel(ParallelEnv):
    """With `reuses`, each agent's observations are written into the same arrays."""

    render_mode = None

    def __init__(self, script, *, reuses=False):
        self.metadata = {"name": "scripted", "render_modes": []}
        self.script = script
        self.possible_agents = script.agents
        self.received = []
        self._buffers = {a: x.sample() for a, x in script.observation_spaces.items() if reuses}

    def observation_space(self, agent):
        return self.script.observation_spaces[agent]

    def action_space(self, agent):
        return self.script.action_spaces[agent]

    def _show(self):
        seen = self.script.observations[self.t]
        self.agents = self.script.acting(self.t)
        infos = {agent: self.script.info(self.t, agent) for agent in seen}
        return {a: overwrite(self._buffers.get(a), x) for a, x in seen.items()}, infos

    def reset(self, seed=None, options=None):
        self.t = 0
        return self._show()

    def step(self, actions):
        self.received.append(dict(actions))
        self.t += 1
        observations, infos = self._show()
        rewards = {agent: self.script.reward(self.t - 1, agent) for agent in observations}
        ended = {agent: agent not in self.agents for agent in observations}
        unset = dict.fromkeys(observations, False)
        flags = (unset, ended) if self.script.truncates else (ended, unset)
        return observations, rewards, *flags, infos


class ScriptedGym(gymnasium.Env):
    """The script of a single agent."""

    def __init__(self, script, *, reuses=False):
        self.inner = ScriptedParallel(script, reuses=reuses)
        (self.agent,) = script.agents
        self.observation_space = script.observation_spaces[self.agent]
        self.action_space = script.action_spaces[self.agent]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return tuple(part[self.agent] for part in self.inner.reset())

    def step(self, action):
        return tuple(part[self.agent] for part in self.inner.step({self.agent: action}))


class Turns(AECEnv):
    """Agents move in the order `turns`. Each sees the number of moves so far; a move pays 1."""

    def __init__(self, turns):
        self.metadata = {"name": "turns", "render_modes": []}
        self.turns = turns
        self.possible_agents = sorted(set(turns))
        self._spaces = gymnasium.spaces.Discrete(len(turns) + 1), gymnasium.spaces.Discrete(3)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.moves, self.agent_selection = 0, self.turns[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.int64(self.moves)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.moves += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: int(agent == mover) for agent in self.agents}
        self._accumulate_rewards()
        if self.moves == len(self.turns):
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self.agent_selection = self.turns[self.moves]
