"""Every API behind one face: dicts by agent in, dicts by agent out."""

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from pettingzoo.utils import parallel_to_aec

import fsc_wrappers as fsc
from support.scripted import ScriptedGym, ScriptedParallel

ENCODINGS = ["flat", "dict", "index"]


class Parallel:
    def __init__(self, script, reuses=False, **options):
        self.script = script
        self.env = self.build(script, reuses, {"share": "observations"} | options)

    def build(self, script, reuses, options):
        return fsc.wrap(ScriptedParallel(script, reuses=reuses), **options)

    def space(self, agent):
        return self.env.observation_space(agent)

    def describe(self, agent, observation):
        return self.env.describe(agent, observation)

    def reset(self):
        observations, self.infos = self.env.reset(seed=0)
        return observations

    def step(self, actions):
        observations, self.rewards, _, _, self.infos = self.env.step(actions)
        return observations

    def play(self):
        return [self.reset(), *map(self.step, self.script.actions)]


class AEC(Parallel):
    def build(self, script, reuses, options):
        return fsc.wrap(parallel_to_aec(ScriptedParallel(script, reuses=reuses)), **options)

    def _observe(self):
        self.infos = self.env.infos
        return {agent: self.env.observe(agent) for agent in self.env.agents}

    def reset(self):
        self.env.reset(seed=0)
        return self._observe()

    def step(self, actions):
        env, inner = self.env, self.env.unwrapped
        t = inner.t
        while inner.t == t:
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else actions[env.agent_selection])
        self.rewards = env.rewards
        return self._observe()


class Gym(Parallel):
    def build(self, script, reuses, options):
        (self.agent,) = script.agents
        return fsc.wrap(ScriptedGym(script, reuses=reuses), multi_agent=False, **options)

    def space(self, agent):
        return self.env.observation_space

    def reset(self):
        observation, info = self.env.reset(seed=0)
        self.infos = {self.agent: info}
        return {self.agent: observation}

    def step(self, actions):
        observation, reward, _, _, info = self.env.step(actions[self.agent])
        self.rewards, self.infos = {self.agent: reward}, {self.agent: info}
        return {self.agent: observation}


def batch_of(space, value, rows):
    if isinstance(space, gymnasium.spaces.Discrete):  # keeps a faulty value as it is
        return np.array([value] * rows)
    if isinstance(value, np.ndarray):
        return np.broadcast_to(value, (rows, *value.shape))  # shares the caller's memory
    return concatenate(space, [value] * rows, create_empty_array(space, rows))


def last_row(space, batch, rows):
    def as_arrays(space, value):
        if isinstance(space, gymnasium.spaces.Dict):
            return {key: as_arrays(space[key], part) for key, part in value.items()}
        return np.asarray(value) if isinstance(space, gymnasium.spaces.Box) else value

    return as_arrays(space, list(iterate(batch_space(space, rows), batch))[-1])


class GymVector(Parallel):
    def build(self, script, reuses, options):
        (self.agent,) = script.agents
        builders = [lambda: ScriptedGym(script, reuses=reuses)] * 2
        inner = SyncVectorEnv(builders, copy=not reuses, autoreset_mode=AutoresetMode.NEXT_STEP)
        inner.env_fns = None  # lambdas would stop the tests from pickling it
        return fsc.wrap(inner, multi_agent=False, **options)

    def space(self, agent):
        return self.env.single_observation_space

    def _last(self, batch, infos):
        self.infos = {self.agent: {key: rows[-1] for key, rows in infos.items()}}
        return {self.agent: last_row(self.space(self.agent), batch, 2)}

    def reset(self):
        return self._last(*self.env.reset(seed=0))

    def step(self, actions):
        batch = batch_of(self.env.single_action_space, actions[self.agent], 2)
        observations, rewards, _, _, infos = self.env.step(batch)
        self.rewards = {self.agent: rewards[-1]}
        return self._last(observations, infos)


class Vector(Parallel):
    def build(self, script, reuses, options):
        return fsc.make_vec(ScriptedParallel, 2, script=script, reuses=reuses, **options)

    def _last(self, batches, infos):
        masks = infos.get("action_mask", {})
        self.infos = {agent: {"action_mask": rows[-1]} for agent, rows in masks.items()}
        for agent, batch in batches.items():  # even the stand-ins for absent agents
            assert batch_space(self.space(agent), 2).contains(batch)
        seeing = self.script.observations[self._t]
        return {agent: last_row(self.space(agent), batches[agent], 2) for agent in seeing}

    def reset(self):
        self._t = 0
        return self._last(*self.env.reset(seed=0))

    def step(self, actions):
        spaces = self.script.action_spaces
        actions = {agent: space.sample() for agent, space in spaces.items()} | actions
        batches = {
            a: batch_of(spaces.get(a), u, 2) if a in spaces else u for a, u in actions.items()
        }
        observations, rewards, _, _, infos = self.env.step(batches)
        self._t += 1
        self.rewards = {agent: rows[-1] for agent, rows in rewards.items()}
        return self._last(infos.get("final_obs", observations), infos)


TEAM_APIS = [Parallel, AEC, Vector]
APIS = [*TEAM_APIS, Gym, GymVector]
