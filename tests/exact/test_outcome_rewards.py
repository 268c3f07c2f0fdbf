"""A step pays the reward of its outcome, and a memory of rewards learns no more than that."""

import numpy as np
import pytest

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.exact.bounds.theorem import belief_distance
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_wrappers.games.problems import parse_problem
from support.finite_games import outcome_reward_game, random_tables

# The expected reward of a peek, 0.0051 or 0.0049, would give the state away.
PEEK = """\
discount: 0.9
states: left right
actions: peek say-left say-right
observations: win lose
T: peek identity
T: say-left uniform
T: say-right uniform
O: * uniform
O: peek
0.51 0.49
0.49 0.51
R: peek : * : * : win 0.01
R: say-left : left : * : * 10
R: say-left : right : * : * -10
R: say-right : left : * : * -10
R: say-right : right : * : * 10
"""
OPTIMUM = 0.5 * 0.01 + 10 * (0.51 - 0.49)  # over two steps: peek, then trust it
REMEMBER = {"window": 1, "remember_rewards": True}


@pytest.fixture
def peek(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "peek.pomdp").write_text(PEEK)
    return "peek.pomdp"


def test_a_step_pays_for_what_was_observed():
    game, zeros = parse_problem(PEEK), np.zeros((1000, 1), int)
    outcome = game.step(zeros[:, 0], zeros, np.random.default_rng(0))
    is_win = outcome.observations[..., 0] == 0
    assert 400 < is_win.sum() < 600
    np.testing.assert_array_equal(outcome.rewards, 0.01 * is_win)


def test_the_solver_the_bound_and_the_gap_agree_on_the_optimum(peek):
    solved = fsc_baselines.solve(peek, horizon=2, stop_at=OPTIMUM, **REMEMBER)
    assert solved.value == pytest.approx(OPTIMUM)
    bound = fsc_baselines.upper_bound(peek, horizon=2, remember_rewards=True)
    assert (bound.upper_bound, bound.is_exact) == (pytest.approx(OPTIMUM), True)
    scored = fsc_baselines.evaluate(solved.out, episodes=20_000, gap_seconds=60)
    assert scored.nash_gap == pytest.approx((0, 0), abs=1e-6)
    assert abs(scored.mean_return - OPTIMUM) < 4 * scored.return_se


def test_the_tabular_learner_sees_the_rewards_that_the_environment_pays(peek):
    settings = {"algo": "tabular", "horizon": 2, "total_timesteps": 200_000, "eval_episodes": 10}
    trained = fsc_baselines.train(peek, **settings, **REMEMBER)
    policy = fsc_baselines.load(trained.out)
    # The start; a peek, won or lost; either guess, right or wrong, with either observation.
    assert len(policy.actors["0"].states) == 1 + 2 + 8
    chain = Problem(parse_problem(PEEK), 2, 1.0).chain(policy.memory.options)
    assert chain.values(tabulate(policy, chain))[0] <= OPTIMUM + 1e-9


def test_d_b_counts_the_evidence_in_rewards():
    text = "states: 2 actions: 1 observations: 1 T: * identity O: * uniform R: * : 0 : * : * 1"
    revealing = Problem(parse_problem(text), None, 0.9)
    # States 0 and 2 stand for one fixed state, and 1 and 3 for the other. Each step lands in 2 or
    # 3, and pays 1, with probability 0.8 or 0.2.
    text = """states: 4 actions: 1 observations: 1 start: 0.5 0.5 0 0 O: * uniform
    T: *  0.2 0 0.8 0  0 0.8 0 0.2  0.2 0 0.8 0  0 0.8 0 0.2
    R: * : * : 2 : * 1  R: * : * : 3 : * 1"""
    noisy = Problem(parse_problem(text), None, 0.9)
    # Two misses and then a hit leave a belief of 0.2, where the hit alone gives 0.8.
    for problem, expected in ((revealing, 0), (noisy, 0.6)):
        chain = problem.chain(fsc.Options(**REMEMBER), deferred=False)
        policy = chain.uniform()
        distance, _ = belief_distance(chain, policy, chain.evaluate(policy), 3)
        assert distance == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [3, None])
def test_with_no_memory_of_rewards_their_expectation_is_enough(horizon):
    problem = Problem(outcome_reward_game(0), horizon, 0.8)
    whole, split = (
        problem.chain(fsc.Options(window=0, remember_rewards=flag)) for flag in (False, True)
    )
    assert whole.graph.after.shape[-1] == 1 < split.graph.after.shape[-1]
    policy = random_tables(whole, 0)
    np.testing.assert_allclose(split.values(policy), whole.values(policy))
    for agent, advantages in whole.evaluate(policy).advantages.items():
        np.testing.assert_allclose(split.evaluate(policy).advantages[agent], advantages, atol=1e-9)
