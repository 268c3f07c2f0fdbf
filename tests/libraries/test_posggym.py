"""Every environment of the installed posggym."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import fsc_wrappers as fsc
from fsc_wrappers.envs.posggym_adapter import PosggymAsParallel, load_posggym
from support.outside import check_parallel

posggym = load_posggym()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")


def make(name, **settings):
    return posggym.make(name, disable_env_checker=True, **settings)


@pytest.mark.parametrize("name", list(posggym.envs.registry))
def test_every_environment_holds_its_naive_history(name):
    bare, inner = PosggymAsParallel(make(name)), make(name)
    for encoding in ("flat", "dict"):
        check_parallel(bare, fsc.wrap(inner, encoding=encoding, share="both"), share="both")


@pytest.mark.filterwarnings("error")
def test_pettingzoos_checks():
    def build():
        return fsc.make("posggym:MultiAgentTiger-v0", horizon=10)

    parallel_api_test(build(), 50)
    parallel_seed_test(build)


def test_the_time_limit_is_a_truncation_and_the_rest_passes_through():
    inner = make("MultiAgentTiger-v0", max_episode_steps=2, render_mode="ansi")
    env = fsc.wrap(inner)
    env.reset(seed=0)
    env.step({"0": 2, "1": 2})
    _, rewards, terminations, truncations, _ = env.step({"0": 2, "1": 2})
    assert (rewards["0"], terminations["0"], truncations["0"], env.agents) == (-1, False, True, [])
    assert (env.render(), env.state(), env.spec) == (inner.render(), inner.state, inner.spec)


def test_a_driver_who_is_done_leaves_while_the_others_play_on():
    name = next(name for name in posggym.envs.registry if name.startswith("Driving-"))
    env = fsc.wrap(make(name, num_agents=4), window=1)
    env.reset(seed=0)
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)
    sizes = set()
    for _ in range(300):
        playing = env.agents[:]
        observations = env.step({a: env.action_space(a).sample() for a in env.possible_agents})[0]
        assert list(observations) == playing
        sizes.add(len(playing))
        if not env.agents:
            env.reset()
    assert min(sizes) < 4


def test_a_teams_return_counts_every_reward_though_drivers_leave():
    name = next(name for name in posggym.envs.registry if name.startswith("Driving-"))
    bare = make(name, num_agents=4)
    env = fsc.make_batched(f"posggym:{name}", num_agents=4, reward="sum")
    agents, rng, has_left = env.memory.agents, np.random.default_rng(0), False
    for seed in range(5):
        bare.reset(seed=seed)
        env.reset(seed=[seed])
        total, is_over = 0.0, False
        while not is_over:
            actions = rng.integers(5, size=4)
            _, rewards, _, _, is_over, _ = bare.step(dict(zip(agents, actions.tolist())))
            total += sum(rewards.values())
            step = env.step([(actions.reshape(1, 4, 1),)], restart=False)
            has_left |= step.acted is not None
        assert step.returns.tolist() == [pytest.approx([total] * 4)]
    assert has_left


def test_an_unknown_id():
    with pytest.raises(ValueError, match="unknown posggym environment 'Lion-v0'"):
        fsc.make("posggym:Lion-v0")
