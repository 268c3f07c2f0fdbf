"""Environments by name, their horizons, and sources that already have a memory."""

import multiprocessing
import sys

import gymnasium
import pytest

import fsc_wrappers as fsc
from fsc_wrappers.envs import HorizonError
from support.fronts import every_own_front, workers
from support.small_envs import Counter

pytestmark = pytest.mark.filterwarnings("ignore:.*Using the latest versioned environment")
STEP = [{"agent": 0}]


@pytest.fixture
def registry():
    """Whatever a test registers is forgotten after it."""
    before = set(gymnasium.registry)
    yield
    for name in set(gymnasium.registry) - before:
        del gymnasium.registry[name]


class Paying(gymnasium.RewardWrapper):
    def __init__(self, amount):
        super().__init__(Counter())
        self.amount = amount

    def reward(self, reward):
        return self.amount


@every_own_front
def test_an_id_that_was_registered_at_run_time(front, registry):
    gymnasium.register("Late-v0", lambda amount: Paying(amount), kwargs={"amount": 7})
    assert list(front("Late-v0", STEP))[1].rewards == {"agent": 7}


@pytest.mark.parametrize("name", ["own/Late-v2", "own/Late", "support.small_envs:own/Late-v2"])
def test_such_an_id_reaches_workers_that_are_spawned(name, registry, monkeypatch):
    for version in (1, 2):
        gymnasium.register(f"own/Late-v{version}", Counter, kwargs={"length": version})
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    envs = fsc.make_vec(name, 2, workers=1)
    assert envs.get_attr("length") == (2, 2)
    envs.close()


@every_own_front
@pytest.mark.parametrize("registered", ["Tally", "Tally-v3"])
def test_a_module_and_an_id_with_no_version(front, registered, registry, tmp_path, monkeypatch):
    (tmp_path / "tallies.py").write_text(
        f"import gymnasium\ngymnasium.register('{registered}', 'support.small_envs:Counter')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert list(front("tallies:Tally", STEP))[1].rewards == {"agent": 10}
    finally:
        sys.modules.pop("tallies", None)


def test_a_module_and_a_callable_on_workers():
    assert list(workers("support.small_envs:Counter", STEP))[1].rewards == {"agent": 10}


@every_own_front
def test_a_horizon_past_an_inner_time_limit_is_refused(front):
    with pytest.raises(HorizonError, match=r"horizon is 600.*own limit of 500"):
        list(front(lambda: gymnasium.make("CartPole-v1"), [], horizon=600))


def test_a_horizon_replaces_the_limit_that_an_id_was_registered_with():
    env = fsc.make("MountainCar-v0", horizon=300)
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(300)] == [False] * 299 + [True]


@every_own_front
@pytest.mark.parametrize("name", ["matiger", "CartPole-v1"])
def test_a_second_memory_is_not_added_by_default(front, name):
    with pytest.raises(ValueError, match=r"already has a memory \(window 3"):
        list(front(lambda: fsc.make(name, window=3), [], horizon=5))


def test_a_memory_that_is_asked_for_goes_round_the_first():
    inner = fsc.make("CartPole-v1", window=3)
    envs = fsc.make_vec(lambda: inner, window=0)
    assert envs.single_observation_space.shape == inner.observation_space.shape
