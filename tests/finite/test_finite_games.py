import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from scipy import stats

import fsc_wrappers as fsc
from fsc_wrappers.games.congestion import Congestion
from fsc_wrappers.games.dectiger import DecTiger
from fsc_wrappers.games.problems.entries import Entries
from fsc_wrappers.games.tables import Outcomes, Tables
from support.finite_games import assert_same_game, dense, random_arrays, random_game


def assert_drawn_from(chances, states, observations, counts):
    joint = np.ravel_multi_index(tuple(observations[..., 0].T), counts)
    drawn = np.bincount(states * chances.shape[1] + joint, minlength=chances.size)
    can_come = chances.ravel() > 0
    assert not drawn[~can_come].any()
    if can_come.sum() > 1:
        assert stats.chisquare(drawn[can_come], chances.ravel()[can_come] * len(states))[1] > 1e-5


def test_the_tables_hold_the_product_of_the_arrays():
    arrays = random_arrays(0, (2, 3, 2), (2, 1, 3), states=3, common=False, blank=False)
    tables = fsc.FiniteGame.from_arrays(**arrays).tables
    expected = np.einsum("sabct,abctxyz->sabctxyz", arrays["transitions"], arrays["observations"])
    np.testing.assert_allclose(dense(tables)[:-1].ravel(), expected.ravel())
    np.testing.assert_allclose(dense(tables)[-1].ravel(), arrays["start"].ravel())
    np.testing.assert_array_equal(tables.rewards.ravel(), arrays["rewards"].ravel())


@pytest.mark.parametrize(
    "game",
    [random_game(1, (2, 3), (3, 2), states=3, common=False), Congestion(num_agents=3, roads=3)],
    ids=["finite", "congestion"],
)
def test_sampling_follows_the_tables(game):
    tables = (game.tabulate() if isinstance(game, Congestion) else game).tables
    rng, kernel, copies = np.random.default_rng(0), dense(tables), 20_000
    assert_drawn_from(kernel[-1], *game.start(copies, rng), tables.observation_counts)
    for row in range(tables.start_row):
        state, action = divmod(row, tables.joint_actions)
        actions = np.tile(np.unravel_index(action, tables.action_counts), (copies, 1))
        outcome = game.step(np.full(copies, state), actions, rng)
        assert_drawn_from(kernel[row], *outcome[:2], tables.observation_counts)
        assert (outcome.rewards == tables.rewards[state, action]).all()


def test_the_first_observation_is_a_blank_that_never_comes_again():
    env = fsc.make_game("dectiger", horizon=200)
    assert env.reset(seed=0)[0] == {"0": 2, "1": 2}
    assert {env.step({"0": 0, "1": 0})[0]["0"] for _ in range(200)} == {0, 1}


@pytest.mark.parametrize("game", ["dectiger", "congestion", random_game(2, (2, 3, 2), (2, 2, 3))])
def test_a_finite_game_is_an_ordinary_environment(game):
    env = fsc.make(game, horizon=5, window=1)
    parallel_api_test(env, num_cycles=20)
    observations, _ = env.reset(seed=0)
    assert all(env.observation_space(agent).contains(x) for agent, x in observations.items())


def test_a_list_of_outcomes_gives_the_same_game_as_arrays():
    outcomes = Outcomes([1, 0, 0], [0, 0, 0], [1, 1, 0], [1, 1, 0], [1.0, 0.25, 0.75])
    sparse = fsc.FiniteGame(Tables.from_outcomes(outcomes, [1], [2], [[0], [3]], [1, 0]))
    transitions = [[[0.75, 0.25]], [[0, 1]]]
    assert_same_game(
        sparse, fsc.FiniteGame.from_arrays(transitions, [np.eye(2)], [[0], [3]], [1, 0])
    )


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("transitions", lambda x: x * 0.9, r"transitions\[0, 0, 0\] sums to 0.9"),
        ("transitions", lambda x: x[0], "observations must have shape"),
        ("transitions", lambda x: x[:1], "transitions must be indexed"),
        ("observations", lambda x: -x, "negative"),
        ("observations", lambda x: x * np.nan, "not a number"),
        ("rewards", lambda x: x[0], "rewards must have shape"),
        ("rewards", lambda x: x + np.inf, "finite"),
        ("start", lambda x: x / 2, "start sums to 0.5"),
        ("start", lambda x: [0.5, 0.25, 0.25], "start has 3 states"),
    ],
)
def test_bad_arrays_are_refused(name, change, cause):
    arrays = random_arrays(0)
    with pytest.raises(ValueError, match=cause):
        fsc.FiniteGame.from_arrays(**{**arrays, name: change(arrays[name])})


@pytest.mark.parametrize(
    ("game", "name", "value"),
    [
        ("lbf", "force_coop", "false"),
        ("lbf", "force_coop", 0),
        ("dectiger", "accuracy", "0.8"),
        ("congestion", "persistence", True),
        ("congestion", "crowding", float("nan")),
    ],
)
def test_a_meaningless_setting_is_refused_by_name(game, name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        fsc.make_game(game, **{name: value})


def test_int32_indices_do_not_overflow():
    cells = np.arange(70_000, dtype=np.int32)
    walk = Outcomes(cells, 0 * cells, cells[::-1], cells, np.ones(len(cells)))
    game = fsc.FiniteGame(Tables.from_outcomes(walk, [1], [70_000], cells[:, None], cells == 0))
    outcome = game.step(cells, 0 * cells[:, None], np.random.default_rng(0))
    np.testing.assert_array_equal(outcome.state, cells[::-1])
    entries = Entries([2, 70_000, 70_000])
    entries.write([None, [0], [1]], [0.5], line=1)
    assert entries.support().tolist() == [1, 70_000**2 + 1]
    assert entries.read(cells[:2])[0].tolist() == [0, 0.5]


def test_dectiger_pays_by_its_rules():
    rewards = DecTiger().tables.rewards[..., 0].reshape(2, 3, 3)
    assert rewards[0, 2, 2] == rewards[1, 1, 1] == 20
    assert rewards[0, 1, 1] == rewards[1, 2, 2] == -50
    assert rewards[0, 0, 2] == rewards[1, 1, 0] == 9
    assert rewards[0, 0, 1] == rewards[1, 2, 0] == -101


def test_congestion_samples_with_a_thousand_agents():
    game, rng = Congestion(num_agents=1000), np.random.default_rng(0)
    actions = np.tile(np.arange(1000) < 300, (4, 1)).astype(int)
    outcome = game.step(np.zeros(4, int), actions, rng)
    np.testing.assert_allclose(outcome.rewards[:, [0, -1]], [[1 - 0.299, -0.699]] * 4)
    assert (outcome.observations[..., 0] == outcome.state[:, None]).mean() == pytest.approx(
        0.75, abs=0.03
    )
    env = fsc.make("congestion", num_agents=1000, pool="mean")
    observations, _ = env.reset(seed=0)
    assert len(env.step(dict.fromkeys(observations, 0))[1]) == 1000
    with pytest.raises(ValueError, match="up to 10 agents"):
        game.tabulate()


def test_one_agent_with_many_outcomes_observes_what_the_tables_say():
    states = 200  # it sees the state, which is drawn afresh at each step
    game = fsc.FiniteGame.from_arrays(
        np.full((states, 1, states), 1 / states),
        np.eye(states)[None],
        np.zeros((states, 1)),
        np.eye(states) / states,
    )
    rng = np.random.default_rng(0)
    state, seen = game.start(1000, rng)
    assert (seen[:, 0, 0] == state).all()
    state, seen, *_ = game.step(state, np.zeros((1000, 1), int), rng)
    assert (seen[:, 0, 0] == state).all()
