"""Policy graphs against the chain of the saved policy, optima, and published values."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_baselines.exact.policy_graphs.endless import EndlessGraphs
from fsc_baselines.exact.policy_graphs.layered import LayeredGraphs
from fsc_baselines.exact.policy_graphs.model import Model
from fsc_baselines.exact.policy_graphs.perturbations import random_layer
from fsc_baselines.exact.search.controllers import controllers_solution
from fsc_baselines.exact.search.conversion import controllers_of, layer_of
from fsc_baselines.exact.search.merging import merged
from fsc_baselines.exact.search.schedule import Search
from support.finite_games import observed_game, published, random_game
from support.published_values import LONG_HORIZONS, SARSOP
from support.simulation import simulate

AMPLE = 300  # CPU seconds; every such search ends at its stop_at long before
REACTIVE = fsc.Options(window=0, share="none")


def random_graphs(problem, seed, nodes):
    tables, rng = problem.game.tables, np.random.default_rng(seed)
    model = Model(tables, tables.rewards[..., 0], problem.discount)
    if problem.horizon is None:
        return model, EndlessGraphs(model, random_layer(model, nodes, rng), rng)
    layers = [random_layer(model, nodes, rng) for _ in range(problem.horizon + 1)]
    return model, LayeredGraphs(model, layers, rng)


def on_the_chain(problem, solution):
    policy = solution.policy(problem.game)
    chain = problem.chain(policy.memory.options)
    return chain.values(tabulate(policy, chain))[0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([((3,), (3,)), ((2, 3), (3, 2)), ((2, 1, 2), (2, 2, 1))]),
    st.sampled_from([(None, 0.5), (None, 0.9), (1, 1.0), (2, 0.5), (4, 1.0)]),
    st.booleans(),
)
def test_rounds_never_lose_and_the_saved_policy_has_their_value(seed, sizes, criterion, blank):
    problem = Problem(random_game(seed, *sizes, states=3, blank=blank), *criterion)
    model, graphs = random_graphs(problem, seed, nodes=2)
    for _ in range(3):
        before = graphs.value
        graphs.improve()
        assert graphs.value >= before - 1e-5
        controllers, value = controllers_of(
            model, graphs.layers, getattr(graphs, "estimates", None)
        )
        solution = controllers_solution(problem.game, REACTIVE, controllers, np.array([value]))
        assert on_the_chain(problem, solution) == pytest.approx(value, abs=1e-9)
        assert graphs.value == pytest.approx(value, abs=1e-4)
    again = (
        EndlessGraphs(model, layer_of(controllers), np.random.default_rng(0))
        if not criterion[0]
        else graphs
    )
    assert again.value == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("criterion", [(None, 0.9), (5, 1.0)])
@pytest.mark.parametrize("seed", range(3))
def test_they_reach_the_optimum_under_full_observation(seed, criterion):
    problem = Problem(observed_game(seed, actions=(3, 1), common=True), *criterion)
    graphs = random_graphs(problem, seed, nodes=1)[1]
    for _ in range(30):
        graphs.improve()
    bound = fsc_baselines.upper_bound(problem.game, horizon=criterion[0], discount=criterion[1])
    assert graphs.value == pytest.approx(bound.upper_bound)


@pytest.mark.parametrize("seed", range(3))
def test_one_agent_reaches_the_optimum_over_all_histories(seed):
    problem = Problem(random_game(seed, (3,), (2,), states=4), 4, 1.0)
    graphs = random_graphs(problem, seed, nodes=1)[1]
    for _ in range(30):
        graphs.improve()
    bound = fsc_baselines.upper_bound(problem.game, horizon=4)
    assert bound.is_exact
    assert graphs.value == pytest.approx(bound.upper_bound)


@pytest.mark.parametrize("horizon", [None, 12])
@pytest.mark.parametrize("checks", [1, 40, 400, 3000])
def test_time_may_run_out_anywhere(horizon, checks):
    problem, calls = (
        Problem(random_game(5, (3, 2), (2, 2), states=3), horizon, 0.9),
        itertools.count(),
    )
    search = Search(
        problem, REACTIVE, True, np.random.default_rng(0), lambda: 1e3 * (next(calls) <= checks)
    )
    while search.step():
        pass
    assert next(calls) < checks + 100
    assert on_the_chain(problem, search.best.solution()) == pytest.approx(
        search.best.score, abs=1e-4
    )


def reached_pairs(machine, other, is_used):
    """The pairs of nodes that two machines reach together, along the first one's used entries."""
    pairs = [(0, 0)]
    for node, its in pairs:
        for seen in np.flatnonzero(is_used[node]):
            pair = machine[1][node, seen], other[1][its, seen]
            pairs += [pair] * (pair not in pairs)
    return pairs


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 9999), st.integers(1, 12), st.integers(1, 3), st.sampled_from([0.5, 1.0]))
def test_merging_keeps_what_is_played_and_leaves_no_two_nodes_alike(seed, nodes, inputs, share):
    rng = np.random.default_rng(seed)
    machine = rng.integers(2, size=(nodes, inputs)), rng.integers(nodes, size=(nodes, inputs))
    is_used = rng.random((nodes, inputs)) < share
    is_used[0, 0] = True
    is_used &= np.isin(np.arange(nodes), reached_pairs(machine, machine, is_used))[:, None]
    actions, next_node = smaller = merged(*machine, is_used)
    still_used = np.zeros(actions.shape, bool)
    for node, its in reached_pairs(machine, smaller, is_used):
        assert (actions[its] == machine[0][node])[is_used[node]].all()
        still_used[its] |= is_used[node]
    assert still_used.any(axis=1).all()
    # Two nodes differ if some observations, which may come at both, make them play apart.
    both = still_used[:, None] & still_used
    differ = (both & (actions[:, None] != actions)).any(axis=2)
    for _ in range(len(actions) ** 2):
        differ |= (both & differ[next_node[:, None], next_node]).any(axis=2)
    assert share < 1 or differ.sum() == len(actions) * (len(actions) - 1)
    drawn = np.where(still_used[..., None], np.stack(smaller, axis=-1), -1)
    assert len(np.unique(drawn, axis=0)) == len(actions)


def test_a_plan_that_repeats_is_folded_into_one_period():
    steps = np.arange(300)[:, None]
    actions, next_node = merged(steps % 3, (steps + 1).clip(max=299), steps < 299)
    assert (actions.ravel().tolist(), next_node.ravel().tolist()) == ([0, 1, 2], [1, 2, 0])


def cases(*all_cases, quick):
    return [
        pytest.param(*x, marks=[pytest.mark.slow] * (x[: len(quick[0])] not in quick))
        for x in all_cases
    ]


@pytest.mark.parametrize(
    ("name", "horizon", "target"),
    cases(
        *((*key, x) for key, x in LONG_HORIZONS.items()),
        quick=[("dectiger", 50), ("boxPushingUAI07", 100)],
    ),
)
def test_long_horizons_reach_their_targets_in_play(tmp_path, name, horizon, target):
    source = name if name == "dectiger" else published(name)
    result = fsc_baselines.solve(
        source, out=tmp_path, horizon=horizon, share="none", stop_at=target, cpu_seconds=AMPLE
    )
    assert target <= result.value <= result.upper_bound
    mean, error = simulate(tmp_path, source, horizon, 1.0, episodes=4000)
    assert abs(mean - result.value) < 4 * error


@pytest.mark.parametrize(
    ("name", "bound"), cases(*SARSOP.items(), quick=[("milos-aaai97",), ("hallway",)])
)
def test_one_agent_comes_within_a_percent_of_sarsop(tmp_path, name, bound):
    source = published(name)
    result = fsc_baselines.solve(source, out=tmp_path, stop_at=0.99 * bound, cpu_seconds=AMPLE)
    assert 0.99 * bound <= result.value <= result.upper_bound
    mean, error = simulate(tmp_path, source, None, fsc.read_problem(source).discount, episodes=4000)
    assert abs(mean - result.value) < 4 * error


@pytest.mark.parametrize(
    ("name", "optimum"),
    [("tiger.95", 19.37136), ("shuttle.95", 32.88972), ("paint.95", 3.2936), ("4x3.95", 1.88987)],
)
def test_small_files_reach_their_point_based_values(tmp_path, name, optimum):
    near = optimum * (1 - 1e-4)
    result = fsc_baselines.solve(published(name), out=tmp_path, stop_at=near, cpu_seconds=AMPLE)
    assert near <= result.value <= optimum * (1 + 1e-4)
