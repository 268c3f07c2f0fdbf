"""mpe2, PettingZoo's own games and POPGym."""

import copy
import importlib
import pkgutil
import warnings

import mpe2
import numpy as np
import popgym.envs
import pytest
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.test import api_test, seed_test

import fsc_wrappers as fsc
from fsc_wrappers.envs.adapters import GymAsParallel
from support.drivers import ENCODINGS
from support.outside import check_parallel

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
MPE = [x.name for x in pkgutil.iter_modules(mpe2.__path__) if x.name[-3:-1] == "_v"]
POPGYM = [
    "AutoencodeEasy",
    "BattleshipEasy",
    "ConcentrationEasy",
    "CountRecallEasy",
    "HigherLowerEasy",
    "MineSweeperEasy",
    "MultiarmedBanditEasy",
    "NoisyPositionOnlyCartPoleEasy",
    "PositionOnlyPendulumEasy",
    "RepeatFirstEasy",
    "RepeatPreviousEasy",
]


@pytest.mark.parametrize("continuous_actions", [False, True])
@pytest.mark.parametrize("name", MPE)
def test_mpe2(name, continuous_actions):
    build = importlib.import_module(f"mpe2.{name}").parallel_env
    bare, inner = (build(max_cycles=4, continuous_actions=continuous_actions) for _ in range(2))
    options = {"share": "both", "delay": 1 + continuous_actions}
    check_parallel(bare, fsc.wrap(inner, **options), **options)


def test_mpe2s_two_forms_give_the_same_observations():
    module = importlib.import_module("mpe2.simple_speaker_listener_v4")
    parallel, turns = (
        fsc.wrap(module.parallel_env(max_cycles=5)),
        fsc.wrap(module.env(max_cycles=5)),
    )
    expected = parallel.reset(seed=0)[0]
    turns.reset(seed=0)
    for step in range(5):
        for agent in parallel.agents:
            np.testing.assert_array_equal(turns.last()[0], expected[agent])
            turns.step(step % 3)
        expected = parallel.step(dict.fromkeys(parallel.agents, step % 3))[0]


@pytest.mark.parametrize("name", POPGYM)
def test_popgym(name):
    build = getattr(popgym.envs, name)
    wrapped = fsc.wrap(build(), window=3)
    parallel = GymAsParallel(wrapped)
    parallel.describe = wrapped.describe
    check_parallel(GymAsParallel(build()), parallel, window=3)


def test_pistonballs_images_stay_bytes():
    from pettingzoo.butterfly.pistonball import pistonball

    bare, inner = (pistonball.parallel_env(n_pistons=4, max_cycles=3) for _ in range(2))
    env = fsc.wrap(inner, window=1, encoding="dict", neighbours={"piston_0": ["piston_1"]})
    first = copy.deepcopy(bare.reset(seed=0)[0])
    env.reset(seed=0)
    actions = dict.fromkeys(bare.agents, np.ones(1, np.float32))
    second, seen = bare.step(actions)[0], env.step(actions)[0]["piston_0"]
    assert env.observation_space("piston_0").contains(seen)
    for key, expected in {
        "observation": second["piston_0"],
        "local/observation": first["piston_0"],
        "shared/1/observation": first["piston_1"],
    }.items():
        np.testing.assert_array_equal(seen[key], expected, strict=True)


@pytest.mark.parametrize("encoding", ENCODINGS[:2])
@pytest.mark.parametrize("game", [tictactoe, connect_four])
def test_classics_keep_their_masks(game, encoding):
    bare, env = game.env(), fsc.wrap(game.env(), window=1, share="actions", encoding=encoding)
    bare.reset(seed=0)
    env.reset(seed=0)
    rng, last = np.random.default_rng(0), {}
    for agent in env.agent_iter():
        (expected, *outcome), (observation, *same) = bare.last(), env.last()
        assert same == outcome
        mask = expected["action_mask"]
        np.testing.assert_array_equal(observation["action_mask"], mask, strict=True)
        described = env.describe(agent, observation)
        np.testing.assert_array_equal(described["observation"], expected["observation"])
        (own,) = described["local"]
        assert (own and own["action"]) == last.get(agent)
        last[agent] = None if any(outcome[1:3]) else rng.choice(np.flatnonzero(mask))
        bare.step(last[agent])
        env.step(last[agent])
    assert not bare.agents


def test_a_classic_gets_no_warning_that_it_would_not_get_bare():
    found = []
    for build in (connect_four.env, lambda: fsc.wrap(connect_four.env(), reward="mean")):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            api_test(build(), 100)
            seed_test(build, 30)
        found.append({str(warning.message) for warning in caught})
    assert found[1] <= found[0]
