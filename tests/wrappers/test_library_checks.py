"""PettingZoo's and Gymnasium's own checks, and what must pass through a wrapper."""

import subprocess
import sys
import tracemalloc
import warnings

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import fsc_wrappers as fsc
from fsc_wrappers.games.catalog import GAMES
from support.drivers import ENCODINGS
from support.naive import plain

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def warnings_of(check, *arguments, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check(*arguments, **settings)
    return {str(warning.message) for warning in caught}


@every_encoding
@pytest.mark.parametrize("game", ["matiger", "mabc"])
@pytest.mark.parametrize(
    "options", [{}, {"delay": 2, "share": "both", "reward": "sum", "clock": 3}]
)
def test_pettingzoos_parallel_checks(game, encoding, options):
    def build():
        return fsc.make(game, encoding=encoding, **options)

    assert not warnings_of(parallel_api_test, build(), 100)
    assert not warnings_of(parallel_seed_test, build)


@pytest.mark.parametrize("game", GAMES)
def test_every_bundled_game_passes_the_parallel_checks(game):
    for build in (fsc.make_game, fsc.make):
        assert not warnings_of(parallel_api_test, build(game, horizon=20), 50)
        assert not warnings_of(parallel_seed_test, lambda build=build: build(game, horizon=20))


# What the check says of any Dict or Discrete observation, whoever makes it.
ABOUT_THE_SPACE = {
    "flat": (),
    "dict": ("Observation is not a NumPy array", "Observation space for each agent probably"),
    "index": ("Observation is not a NumPy array",),
}


@every_encoding
@pytest.mark.parametrize("reward", ["individual", "sum"])
def test_pettingzoos_aec_checks(encoding, reward):
    def build():
        return fsc.wrap(parallel_to_aec(fsc.make_game("mabc")), encoding=encoding, reward=reward)

    ours = warnings_of(api_test, build(), 50) | warnings_of(seed_test, build, 50)
    ours -= warnings_of(api_test, parallel_to_aec(fsc.make_game("mabc")), 50)
    assert not [text for text in ours if not text.startswith(ABOUT_THE_SPACE[encoding])]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(name, encoding) for name in ("FrozenLake-v1", "Blackjack-v1") for encoding in ENCODINGS]
    + [(name, encoding) for name in ("Pendulum-v1", "CartPole-v1") for encoding in ENCODINGS[:2]],
)
def test_gymnasiums_checks(name, encoding):
    bare = gymnasium.make(name, disable_env_checker=True)
    env = fsc.wrap(bare, encoding=encoding, remember_rewards=name == "Pendulum-v1")
    ours = warnings_of(check_env, env, skip_render_check=True)
    ours -= warnings_of(check_env, bare, skip_render_check=True)
    assert not [text for text in ours if "is different from the unwrapped version" not in text]


def test_a_spec_rebuilds_the_wrapper():
    env = fsc.wrap(gymnasium.make("FrozenLake-v1"), window=3, local=fsc.last_seen(16), clock=2)
    again = gymnasium.make(env.spec)
    assert again.observation_space == env.observation_space
    assert plain(again.reset(seed=1)) == plain(env.reset(seed=1))


@pytest.mark.parametrize("api", [lambda env: env, parallel_to_aec], ids=["parallel", "aec"])
def test_render_state_and_metadata_pass_through(api):
    bare = api(fsc.make_game("lbf", render_mode="ansi"))
    env = fsc.wrap(bare)
    env.reset(seed=4)
    assert env.render() == bare.render()
    assert "A" in env.render()
    np.testing.assert_array_equal(env.state(), bare.state())
    assert (env.metadata, env.render_mode) == (bare.metadata, "ansi")
    assert env.unwrapped is bare.unwrapped


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
@pytest.mark.parametrize("game", GAMES)
def test_games_are_in_pettingzoos_registry(game):
    assert isinstance(pettingzoo.make("parallel", f"fsc/{game}-v0"), pettingzoo.ParallelEnv)
    assert isinstance(pettingzoo.make("aec", f"fsc/{game}-v0"), pettingzoo.AECEnv)


def test_every_public_name_exists():
    assert all(getattr(fsc, name) and name in dir(fsc) for name in fsc.__all__)
    assert not hasattr(fsc, "nothing")


def test_importing_the_package_loads_no_optional_library():
    code = "import sys, fsc_wrappers; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "scipy", "stable_baselines3", "posggym"} & set(loaded.stdout.split())


@pytest.mark.parametrize("options", [{"delay": 3}, {"pool": "sum"}])
def test_memory_does_not_grow_in_an_endless_episode(options):
    env = fsc.make("mabc", horizon=None, **options)
    env.reset(seed=0)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        for _ in range(3000):
            env.step({"0": 0, "1": 1})
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 100_000
