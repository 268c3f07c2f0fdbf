"""The environment's global state, and NumPy's global random stream."""

import numpy as np
import pytest

import fsc_wrappers as fsc
from support.fronts import MANY, make_vec, workers
from support.small_envs import Counter, Sacrifice


class Known(Sacrifice):
    def state(self):
        return np.array([self.t, len(self.agents)])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("horizon", [None, 3])
def test_each_copys_state_follows_its_episode(workers, horizon):
    env = fsc.make_batched(Known, 2, workers=workers, horizon=horizon)
    env.reset(seed=0)
    states = []
    for _ in range(3):
        env.step([(np.array([[[1], [0]], [[0], [0]]]),)])
        states.append(env.env.global_state().tolist())
    assert states == [[[1, 1], [1, 2]], [[2, 1], [2, 2]], [[0, 2], [0, 2]]]
    env.close()


def test_a_games_state_is_the_hidden_one():
    env = fsc.make_batched("dectiger", 64, accuracy=1.0, window=0)
    env.reset(seed=0)
    env.step([(np.zeros((64, 2, 1), int),)])
    heard = env.state.groups[0].observation[0][:, 0, 0]
    assert env.env.global_state().tolist() == heard.tolist()
    assert set(heard.tolist()) == {0, 1}


def altered(**attributes):
    env = Sacrifice()
    vars(env).update(attributes)
    return env


def nameless():
    env = Sacrifice()
    del env.metadata
    return env


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize(
    "source",
    [
        Sacrifice,
        Counter,
        nameless,
        lambda: altered(state=3),
        lambda: altered(state=lambda: {"x": 1}),
        lambda: altered(state=lambda: (1, (2, 3))),
    ],
)
def test_an_environment_may_have_no_state_that_is_an_array(source, horizon):
    env = fsc.make_batched(source, 2, horizon=horizon)
    env.reset(seed=0)
    assert env.env.global_state() is None


def test_an_error_in_the_environments_state_is_not_hidden():
    env = fsc.make_batched(lambda: altered(state=lambda: int("planted")))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="planted"):
        env.env.global_state()


class Careless(Counter):
    """Draws from `np.random`, whatever its seed."""

    def reset(self, *, seed=None, options=None):
        return np.random.rand(1), super().reset()[1]  # noqa: NPY002

    def step(self, action):
        return np.abs(np.random.randn(1)), *super().step(action)[1:]  # noqa: NPY002


STEPS = [{"agent": 0}] * 6


@pytest.mark.parametrize("front", MANY)
def test_one_seed_gives_one_result_where_np_random_is_used(front):
    first, second = (list(front(Careless, STEPS)) for _ in range(2))
    assert first == second
    assert len({step.known["agent"]["observation"][0] for step in first}) == len(first)


def test_workers_do_not_change_what_np_random_gives():
    assert list(make_vec(Careless, STEPS)) == list(workers(Careless, STEPS))


def test_copies_and_seeds_differ_and_the_callers_stream_is_left_alone():
    before = np.random.get_state()  # noqa: NPY002
    envs = fsc.make_vec(Careless, 3)
    drawn = [envs.reset(seed=seed)[0][:, 0] for seed in (0, 10)]
    envs.step(np.zeros(3, int))
    assert len(np.unique(drawn)) == 6
    np.testing.assert_equal(np.random.get_state()[:3], before[:3])  # noqa: NPY002
