import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.exact.bounds.beliefs import BeliefGraph
from fsc_baselines.exact.bounds.gap import nash_gap
from fsc_baselines.exact.bounds.late_sharing import late_sharing_bound
from fsc_baselines.exact.bounds.response import BestResponseModel
from fsc_baselines.exact.bounds.theorem import belief_distance
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.npg import iterate
from fsc_wrappers.games.catalog import load_game
from support.finite_games import (
    observed_game,
    outcome_reward_game,
    published,
    random_game,
    random_tables,
)


def every_table(chain, agent):
    """Each deterministic table of an agent, over the information states that can be reached."""
    states, actions = chain.graph.shapes[agent]
    reached = chain.evaluate(chain.uniform()).visits[agent] > 0
    for choices in itertools.product(range(actions), repeat=reached.sum()):
        table = np.full((states, actions), 1 / actions)
        table[reached] = np.eye(actions)[list(choices)]
        yield table


def best_deviation(chain, policy, agent):
    """By listing the deterministic tables, then letting the best one randomise."""

    def value(table):
        return chain.values([*policy[:agent], table, *policy[agent + 1 :]])[agent]

    best = max(every_table(chain, agent), key=value)
    starts = (best[:, 0], np.full(len(best), 0.5))
    mixed = (
        minimize(lambda p: -value(np.column_stack([p, 1 - p])), start, bounds=[(0, 1)] * len(best))
        for start in starts
    )
    return max(value(best), *(-result.fun for result in mixed))


@settings(max_examples=24, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    agents=st.integers(1, 3),
    criterion=st.sampled_from([(3, 1.0), (4, 0.8), (None, 0.5)]),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_the_bracket_contains_the_brute_force_gap(seed, agents, criterion, flags):
    common, blank, deferred = flags
    game = random_game(seed, (2,) * agents, (2,) * agents, common=common, blank=blank)
    options = fsc.Options(window=0, shared_window=int(agents == 2 and not blank))
    chain = Problem(game, *criterion).chain(options, deferred=deferred)
    policy = random_tables(chain, seed)
    gap = max(best_deviation(chain, policy, i) - chain.values(policy)[i] for i in chain.agents)
    lower, upper = nash_gap(chain, policy, cpu_seconds=0.2)
    assert 0 <= lower <= gap + 1e-6
    assert gap <= upper


@pytest.mark.parametrize("seed", range(3))
def test_with_perfect_recall_both_ends_are_the_brute_force_gap(seed):
    game = random_game(seed, common=False)
    chain = Problem.of(game, horizon=2).chain(fsc.Options(window=1, share="both"))
    policy = random_tables(chain, seed)
    gap = max(best_deviation(chain, policy, i) - chain.values(policy)[i] for i in chain.agents)
    assert nash_gap(chain, policy, cpu_seconds=60) == pytest.approx((gap, gap), abs=1e-7)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_so_are_they_with_remembered_rewards_of_outcomes(seed, deferred):
    problem = Problem.of(outcome_reward_game(seed, observations=(1, 1), states=3), horizon=2)
    options = fsc.Options(window=1, share="none", remember_rewards=True)
    chain = problem.chain(options, deferred=deferred)
    policy = random_tables(chain, seed)
    gap = max(best_deviation(chain, policy, i) - chain.values(policy)[i] for i in chain.agents)
    assert nash_gap(chain, policy, cpu_seconds=60) == pytest.approx((gap, gap), abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("horizon", "clock"), [(None, None), (4, 4)])
def test_under_full_observation_the_ends_meet(seed, horizon, clock):
    problem = Problem(observed_game(seed), horizon, 0.9)
    reactive = problem.chain(fsc.Options(window=0, clock=clock))
    windowed = problem.chain(fsc.Options(window=1, clock=clock))
    learned, _ = next(itertools.islice(iterate(windowed, 0.2), 3, None))
    for chain, policy in ((reactive, random_tables(reactive, seed)), (windowed, learned)):
        lower, upper = nash_gap(chain, policy, cpu_seconds=60)
        assert lower > 0.01
        assert upper == pytest.approx(lower, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_merging_beliefs_and_stopping_early_only_raise_the_bound(seed):
    chain = Problem.of(random_game(seed, states=3), horizon=5).chain(fsc.Options(window=1))
    response = BestResponseModel(chain, random_tables(chain, seed, 0.2), 0, lambda: False)
    fine = BeliefGraph(response)
    early, exact = fine.bound(lambda: True), fine.bound(lambda: False)
    coarse = BeliefGraph(response, grain=0.5, floor=0.05).bound(lambda: False)
    assert fine.is_exact
    assert exact - 1e-9 <= coarse < early


def test_the_gap_falls_on_congestion():
    chain = Problem.of(load_game("congestion", num_agents=3).tabulate()).chain(
        fsc.Options(window=0)
    )
    policies = [policy for policy, _ in itertools.islice(iterate(chain, 0.5), 101)]
    first, last = (nash_gap(chain, policies[t], cpu_seconds=0.3) for t in (0, 100))
    assert last.lower < 0.01 * first.lower
    assert last.upper < first.lower


@pytest.mark.parametrize(
    ("name", "horizon", "bound"),
    [("matiger", 10, 28.778), ("mabc", 10, 9.290), ("dectiger", 4, 11.0155)],
)
def test_the_late_sharing_bound_has_its_known_values(name, horizon, bound):
    result = fsc_baselines.upper_bound(name, horizon=horizon, cpu_seconds=120)
    assert result.is_exact
    assert result.upper_bound == pytest.approx(bound, abs=1e-4)


@pytest.mark.parametrize("remember_rewards", [False, True])
@pytest.mark.parametrize(
    "game",
    [random_game(seed, (2, 1), (2, 1), states=3) for seed in range(3)]
    + [outcome_reward_game(seed, (2, 1), (1, 1), states=3, common=True) for seed in range(3)],
)
def test_over_two_steps_the_bound_is_the_best_policy_that_shares_everything(game, remember_rewards):
    # Each agent sees nothing at first, and agent 1 nothing at all.
    problem = Problem.of(game, horizon=2)
    options = fsc.Options(window=1, share="both", remember_rewards=remember_rewards)
    chain = problem.chain(options)
    best = max(chain.values([table, chain.uniform()[1]])[0] for table in every_table(chain, 0))
    assert late_sharing_bound(problem, options, cpu_seconds=60).value == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_over_one_step_the_bound_is_the_best_of_all_decision_rules(seed):
    problem = Problem.of(random_game(seed, (2, 3, 2), (2, 2, 2), states=3, blank=False), horizon=1)
    chain = problem.chain(fsc.Options(window=0))
    policies = itertools.product(*(every_table(chain, agent) for agent in chain.agents))
    best = max(chain.values(policy)[0] for policy in policies)
    assert late_sharing_bound(problem, cpu_seconds=60) == (pytest.approx(best), True)


@pytest.mark.parametrize(("name", "optimum"), [("tiger.95", 19.37136), ("cheese.95", 3.48621)])
def test_for_one_agent_the_bound_is_the_optimum(name, optimum):
    bound = fsc_baselines.upper_bound(published(name), cpu_seconds=60).upper_bound
    assert bound == pytest.approx(optimum, abs=1e-4)


def test_d_b_in_a_game_with_a_fixed_state_and_noisy_signals():
    signals = np.array([[0.8, 0.2], [0.2, 0.8]])
    game = fsc.FiniteGame.from_arrays(np.eye(2)[:, None], [signals], [[0], [1]], signals / 2)
    chain = Problem(game, None, 0.9).chain(fsc.Options(window=0), deferred=False)
    distance, depth = belief_distance(chain, chain.uniform(), chain.evaluate(chain.uniform()), 2)
    # Two signals one way and then one the other way leave 0.2, where the last alone gives 0.8.
    assert (distance, depth) == (pytest.approx(0.6), 2)


def test_under_full_observation_only_the_statistical_term_is_left():
    game = observed_game(0, common=True)
    result = fsc_baselines.theorem(game, discount=0.6, window=0, iterations=30, checkpoints=30)
    assert result.d_b == result.eps_fsc == 0
    for point in result.checkpoints:
        assert point.nash_gap.lower <= point.lemma2_bound
    assert result.average_gap.upper <= result.theorem1_bound


def test_the_terms_of_the_theorem_fit_together():
    result = fsc_baselines.theorem(window=0, iterations=50, checkpoints=2, gap_seconds=0.1)
    phi_max, agents, rest = 2.0, 2, 0.1  # the potential runs from -0.5 to 1.5
    assert result.phi_max == phi_max
    assert result.step_size == pytest.approx(rest**2 / (2 * agents * phi_max) / rest)
    assert (result.a, result.m) == (pytest.approx(0.5), pytest.approx(2))
    ratio = result.m * agents / result.a
    assert result.statistical_term == pytest.approx(
        math.sqrt(12 * ratio * phi_max**2 / rest**3 / 50)
    )
    root = math.sqrt(result.d_b**2 + 3 * ratio * result.d_b / rest)
    assert result.eps_fsc == pytest.approx(2 * math.sqrt(2) * phi_max / rest * root)
    assert result.verdicts[0].startswith("Theorem 1's bound is empty")
    assert "50 policies" in result.scope


def test_the_theorem_needs_a_discount_a_potential_and_a_small_chain():
    with pytest.raises(ValueError, match="needs a discount below 1"):
        fsc_baselines.theorem("matiger")
    with pytest.raises(ValueError, match=r"joint states.*would fit: window 1"):
        fsc_baselines.theorem("matiger", discount=0.9)
    with pytest.raises(ValueError, match="needs a potential"):
        fsc_baselines.theorem(random_game(0, common=False), discount=0.9)


def test_with_too_many_joint_actions_to_look_ahead_the_bound_is_still_given():
    crowd = {"env_kwargs": {"num_agents": 9}, "cpu_seconds": 60}
    result = fsc_baselines.upper_bound("congestion", **crowd)
    seeing = max(k * (1 - (k - 1) / 9) - (9 - k) * (8 - k) / 9 for k in range(10)) / 9 / 0.1
    assert 0.9 * seeing < result.upper_bound <= seeing + 1e-9  # the value with the state in view
    assert not result.is_exact
