"""Plays any source through each entry point, and gives what one copy's agents knew and earned."""

from typing import NamedTuple

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorEnv
from pettingzoo.utils import parallel_to_aec

import fsc_wrappers as fsc
from fsc_wrappers.envs.adapters import as_parallel
from fsc_wrappers.spaces.arrays import map_arrays
from fsc_wrappers.wrappers.dispatch import split_settings
from support.drivers import batch_of
from support.naive import plain
from support.optional import optional

COPIES = 2


class Step(NamedTuple):
    """By agent: what it knew, as `describe` gives it and before any restart, and its reward."""

    known: dict
    rewards: dict


def _known(env, observations):
    agents = [agent for agent in env.memory.agents if agent in observations]
    return {agent: plain(env.describe(agent, observations[agent])) for agent in agents}


def _row(batch, row=-1):
    return map_arrays(lambda array: array[row], batch)


def make(source, actions, **settings):
    env = fsc.make(source, **settings)
    parallel = as_parallel(env, len(env.memory.agents) > 1)
    yield Step(_known(env, parallel.reset(seed=0)[0]), {})
    for joint in actions:
        observations, rewards, *_ = parallel.step(joint)
        yield Step(_known(env, observations), plain(rewards))


def aec(source, actions, **settings):
    options, env_kwargs = split_settings(settings)
    inner = as_parallel(fsc.make_env(source, **env_kwargs), options.get("multi_agent"))
    env = fsc.wrap(parallel_to_aec(inner), **options)
    env.reset(seed=0)
    yield Step(_known(env, {agent: env.observe(agent) for agent in env.agents}), {})
    for joint in actions:
        while env.terminations[env.agent_selection] or env.truncations[env.agent_selection]:
            env.step(None)
        for _ in env.agents[:]:
            env.step(joint[env.agent_selection])
        yield Step(_known(env, {x: env.observe(x) for x in env.agents}), plain(env.rewards))


def _play_gymnasium_vector(envs, actions):
    (agent,) = envs.memory.agents
    yield Step(_known(envs, {agent: _row(envs.reset(seed=0)[0])}), {})
    for joint in actions:
        batch = batch_of(envs.single_action_space, joint[agent], COPIES)
        seen, rewards, _, _, infos = envs.step(batch)
        reached = infos["final_obs"][-1] if "final_obs" in infos else _row(seen)
        yield Step(_known(envs, {agent: reached}), {agent: rewards[-1]})


def gymnasium_vector(source, actions, **settings):
    options, env_kwargs = split_settings(settings)
    envs = SyncVectorEnv([lambda: fsc.make_env(source, **env_kwargs)] * COPIES)
    yield from _play_gymnasium_vector(fsc.wrap(envs, **options), actions)


def make_vec(source, actions, **settings):
    envs = fsc.make_vec(source, COPIES, **settings)
    if isinstance(envs, VectorEnv):
        yield from _play_gymnasium_vector(envs, actions)
    else:
        yield Step(_known(envs, _row(envs.reset(seed=0)[0])), {})
        for joint in actions:
            batches = {x: batch_of(envs.action_space(x), u, COPIES) for x, u in joint.items()}
            seen, rewards, _, _, infos = envs.step(batches)
            yield Step(_known(envs, _row(infos.get("final_obs", seen))), _row(rewards))
    envs.close()


def workers(source, actions, **settings):
    return make_vec(source, actions, workers=2, **settings)


def make_sb3(source, actions, **settings):
    optional("stable_baselines3")
    venv = fsc.make_sb3(source, COPIES, **settings)
    agents = venv.possible_agents
    rows = dict(zip(agents, range(-len(agents), 0)))
    venv.seed(0)
    seen = venv.reset()
    yield Step(_known(venv, {agent: _row(seen, row) for agent, row in rows.items()}), {})
    for joint in actions:
        seen, rewards, _, infos = venv.step(np.array([joint[x] for x in agents] * COPIES))
        reached = {x: infos[i].get("terminal_observation", _row(seen, i)) for x, i in rows.items()}
        yield Step(_known(venv, reached), {agent: rewards[row] for agent, row in rows.items()})
    venv.close()


def make_batched(source, actions, **settings):
    env = fsc.make_batched(source, COPIES, **settings)
    memory, groups = env.memory, env.memory.spaces.groups

    def known(state):
        return {
            agent: plain(memory.describe(agent, tuple(x[-1, row] for x in arrays)))
            for group, arrays in zip(groups, memory.information_states(state))
            for row, agent in enumerate(group.agents)
        }

    env.reset(seed=0)
    yield Step(known(env.state), {})
    for joint in actions:
        step = env.step([group.actions.many([joint] * COPIES) for group in groups])
        yield Step(known(step.next_state), dict(zip(memory.agents, step.rewards[-1])))
    env.close()


MANY = [make_vec, workers, make_sb3, make_batched]
every_front = pytest.mark.parametrize("front", [make, aec, *MANY])
every_front_but_sb3 = pytest.mark.parametrize("front", [make, aec, make_vec, workers, make_batched])
every_gymnasium_front = pytest.mark.parametrize("front", [make, gymnasium_vector, *MANY])
every_own_front = pytest.mark.parametrize("front", [make, *MANY])
