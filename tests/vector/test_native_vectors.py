"""A Gymnasium id is stepped in its own vector form, where it has one."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

import fsc_wrappers as fsc


def inner(envs):
    return envs.copies.env.visit(lambda env: env.unwrapped, [0])[0]


def test_it_plays_as_gymnasiums_vector_does_under_the_wrapper():
    settings = {"window": 2, "clock": 3}
    ours = fsc.make_vec("CartPole-v1", 4, horizon=15, **settings)
    theirs = fsc.wrap(gymnasium.make_vec("CartPole-v1", 4, max_episode_steps=15), **settings)
    assert isinstance(inner(ours), CartPoleVectorEnv)
    np.testing.assert_array_equal(ours.reset(seed=7)[0], theirs.reset(seed=7)[0])
    ends = np.zeros(2)
    for actions in np.random.default_rng(0).integers(2, size=(60, 4)):
        result = ours.step(actions)[:4]
        for own, expected in zip(result, theirs.step(actions)):
            np.testing.assert_array_equal(own, expected)
        ends += np.sum(result[2:], axis=1)
    assert ends.all()


def test_a_copy_sits_out_one_step_that_counts_for_nothing():
    env = fsc.make_batched("CartPole-v1", 3, window=1, clock=500)
    env.reset(seed=0)
    episodes = 0
    for _ in range(50):
        playing = np.ones(3, bool) if env.playing is None else env.playing[:, 0]
        own = env.state.groups[0]
        np.testing.assert_array_equal(own.clock[0][playing, 0, 0], env.steps[playing])
        assert ((own.local[1][:, 0, 0] == -1) == (env.steps == 0))[playing].all()
        transition = env.step([(np.zeros((3, 1, 1), int),)])
        np.testing.assert_array_equal(transition.rewards[:, 0], playing)
        np.testing.assert_array_equal(transition.returns[:, 0], transition.lengths)
        episodes += len(transition.ended)
    assert episodes > 9


def changed():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.gravity = 1.0
    return env


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("CartPole-v1", {"vectorization_mode": "sync"}),
        ("CartPole-v1", {"autoreset_mode": "SameStep"}),
        ("CartPole-v1", {"render_mode": "rgb_array"}),
        (changed, {}),
    ],
)
def test_otherwise_copies_are_stepped_one_by_one(source, settings):
    assert isinstance(inner(fsc.make_vec(source, 2, **settings)), gymnasium.Env)


def test_a_vector_form_with_other_observations_is_not_used():
    def doubled(**settings):
        envs = CartPoleVectorEnv(**settings)
        envs.single_observation_space = gymnasium.spaces.Box(-1, 1, (8,))
        return envs

    gymnasium.register("Doubled-v0", gymnasium.spec("CartPole-v1").entry_point, doubled)
    try:
        assert isinstance(inner(fsc.make_vec("Doubled-v0", 2)), gymnasium.Env)
    finally:
        del gymnasium.registry["Doubled-v0"]


def test_what_it_cannot_do_is_refused_with_the_way_out():
    envs = fsc.make_vec("CartPole-v1", 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="vectorization_mode='sync'"):
        envs.set_attr("gravity", [1.0, 2.0])
    envs.set_attr("gravity", 1.0)
    assert envs.get_attr("gravity") == (1.0, 1.0)
    with pytest.raises(ValueError, match="vectorization_mode='sync'"):
        envs.reset(options={"reset_mask": np.array([True, False])})
