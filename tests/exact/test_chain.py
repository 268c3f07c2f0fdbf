import itertools

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import fsc_wrappers as fsc
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import Solution, tabulate
from fsc_baselines.exact.npg import iterate, softmax
from fsc_baselines.numbering import Numbering
from fsc_wrappers.games.catalog import load_game
from fsc_wrappers.games.congestion import Congestion
from support.finite_games import (
    dense,
    dense_rewards,
    outcome_reward_game,
    random_game,
    random_tables,
)
from support.scipy_chain import ScipyChain

# From an independent dense implementation.
REFERENCE = [
    ("matiger", 0, "none", 1, 0.1, [-606.666666667, -34.334563416, -21.662939482, -20.631736954]),
    ("matiger", 1, "observations", 1, 0.1,
     [-606.666666667, -36.454680936, -8.976338066, -1.869396010, 1.472281906]),
    ("matiger", 1, "none", 0.9, 0.05,
     [-395.135079673, -89.956284301, -22.521752662, -13.012471712]),
    ("matiger", 2, "observations", 1, 0.1,
     [-606.666666667, -29.076852335, -0.639015190, 9.390620500, 15.101963867]),
    ("mabc", 2, "observations", 1, 1,
     [3.208591115, 3.958499630, 4.849800291, 5.793535525, 6.675964723]),
]  # fmt: skip


def first_values(chain, step_size, count):
    return [e.values for _, e in itertools.islice(iterate(chain, step_size), count)]


def playable(problem, chain, tables):
    memory, views = chain.graph.memory, chain.graph.views
    return Solution.of(memory, views, tables, chain.values(tables)).policy(problem.game)


@pytest.mark.parametrize(("name", "window", "share", "discount", "step", "values"), REFERENCE)
def test_algorithm_1_gives_the_reference_values(name, window, share, discount, step, values):
    problem = Problem.of(load_game(name), discount=discount)
    found = first_values(problem.chain(fsc.Options(window=window, share=share)), step, len(values))
    np.testing.assert_allclose(np.array(found)[:, 0], values, rtol=0, atol=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from(
        [((3,), (2,), 2), ((2, 3), (2, 1), 2), ((2, 2), (2, 2), 1), ((2, 2, 2), (2, 1, 2), 1)]
    ),
    share=st.sampled_from(["none", "observations", "actions", "both"]),
    criterion=st.sampled_from([(1, 1.0), (2, 1.0), (5, 1.0), (4, 0.7), (None, 0.8), (None, 0.0)]),
    clock=st.integers(1, 3),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_both_layouts_agree_with_plain_sparse_matrices(seed, shape, share, criterion, clock, flags):
    actions, observations, window = shape
    common, blank, deferred, is_shorter = flags
    game = random_game(seed, actions, observations, common=common, blank=blank)
    options = fsc.Options(window=window - is_shorter, share=share, clock=clock)
    chain = Problem(game, *criterion).chain(options, deferred=deferred)
    second = ScipyChain(game, options.window, share, *criterion, clock)
    expected = list(itertools.islice(second.iterate(0.7), 3))
    np.testing.assert_allclose(first_values(chain, 0.7, 3), expected, atol=1e-8)


def value_over_every_trajectory(game, policy, horizon):
    """Runs the wrappers' memory down the whole tree of actions and outcomes."""
    tables, kernel = game.tables, dense(game.tables)
    by_outcome = dense_rewards(tables)
    team = fsc.JointMemory(game.observation_spaces, game.action_spaces, policy.memory.options)

    def arrays(joint, counts):
        each = np.stack(np.unravel_index(joint, counts), axis=1)
        return [(each[:, group.positions, None],) for group in team.spaces.groups]

    def take(nest, rows):
        if isinstance(nest, np.ndarray | None):
            return nest if nest is None else nest[rows]
        return getattr(nest, "_make", tuple)([take(part, rows) for part in nest])

    state, seen = np.nonzero(kernel[-1])
    chance, total = kernel[-1][state, seen], 0
    known = team.initial(arrays(seen, tables.observation_counts))
    for _ in range(horizon):
        joint = chance[:, None]
        for agent, number in zip(team.agents, team.spaces.group_numbers):
            row = team.spaces.groups[number].agents.index(agent)
            states = [x[:, row] for x in team.information_states(known)[number]]
            odds = policy.actors[agent].probabilities(states)
            joint = (joint[:, :, None] * odds[:, None]).reshape(len(joint), -1)
        kernel_by_state = kernel[:-1].reshape(tables.states, -1, *kernel.shape[1:])
        odds = joint[..., None, None] * kernel_by_state[state]
        path, action, next_state, seen = np.nonzero(odds)
        chance = odds[path, action, next_state, seen]
        rewards = team.pay(
            by_outcome[state[path] * tables.joint_actions + action, next_state, seen]
        )
        total += chance @ rewards
        observations = arrays(seen, tables.observation_counts)
        actions = arrays(action, tables.action_counts)
        known, state = team.update(take(known, path), actions, observations, rewards), next_state
    return total


PARITY = fsc.Automaton([[[0, 1], [1, 0]], [[1, 1], [0, 1]]])
HEARD = fsc.Automaton([[0, 1], [2, 0], [1, 2]], hears_self=True)
AVERAGE = fsc.Rule(
    spaces.Box(0, 1, ()), lambda state, own: (state + own.observation) / 2, initial=np.float32(0)
)
MEMORIES = [
    {"window": 2, "delay": 2},
    {"window": 0, "shared_window": 2, "share": "both"},
    {"window": 1, "delay": 3, "share": "actions", "clock": 2},
    {"window": 1, "pool": "sum", "agent_id": False},
    {"window": 2, "pool": "mean", "share": "actions"},
    {"window": 1, "neighbours": {"0": ["1"]}, "reward": "sum"},
    {"window": 1, "remember_rewards": True, "share": "none"},
    {"window": 5, "share": fsc.Message(lambda y, u: (y + u) % 2, spaces.Discrete(2))},
    {"local": PARITY, "shared": HEARD},
    {"local": {"1": PARITY}, "window": 1, "delay": 2},
    {"local": AVERAGE, "share": "none"},
]


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("memory", MEMORIES, ids=lambda memory: "-".join(memory))
def test_every_memory_agrees_with_the_tree_of_trajectories(memory, deferred):
    for agents, horizon in ((2, 4), (3, 2)):
        game = random_game(agents, (2,) * agents, (2,) * agents, common=False, blank=False)
        problem = Problem.of(game, horizon=horizon)
        chain = problem.chain(fsc.Options(**memory), deferred=deferred)
        tables = random_tables(chain, 0, 0.3)
        policy = playable(problem, chain, tables)
        expected = value_over_every_trajectory(game, policy, horizon)
        np.testing.assert_allclose(chain.values(tables), expected, atol=1e-10)
        for table, again in zip(tables, tabulate(policy, chain)):
            np.testing.assert_array_equal(table, again)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize(
    "memory", [{"window": 1}, {"window": 2, "share": "none"}, {"window": 1, "reward": "mean"}]
)
def test_remembered_rewards_of_outcomes_agree_with_the_tree_of_trajectories(memory, deferred):
    problem = Problem.of(outcome_reward_game(1, observations=(2, 1)), horizon=4)
    chain = problem.chain(fsc.Options(remember_rewards=True, **memory), deferred=deferred)
    tables = random_tables(chain, 0, 0.3)
    expected = value_over_every_trajectory(problem.game, playable(problem, chain, tables), 4)
    np.testing.assert_allclose(chain.values(tables), expected, atol=1e-10)


@pytest.mark.parametrize("agents", [1, 2, 3])
def test_exact_values_agree_with_play_through_the_wrapper(agents):
    game = random_game(5, (2,) * agents, (2,) * agents, states=3, common=False)
    problem = Problem.of(game, horizon=4, discount=0.8)
    chain = problem.chain(fsc.Options(window=1, share="both"))
    tables, _ = next(itertools.islice(iterate(chain, 3.0), 2, None))
    policy, env = playable(problem, chain, tables), fsc.make_game(game, horizon=4)
    policy.seed(0)
    env, returns = policy.wrap(env), np.zeros((800, agents))
    for episode, total in enumerate(returns):
        observations, _ = env.reset(seed=episode)
        for step in range(4):
            observations, rewards, *_ = env.step(policy.act(observations))
            total += 0.8**step * np.array(list(rewards.values()))
    error = returns.std(axis=0) / np.sqrt(len(returns))
    assert (abs(returns.mean(axis=0) - chain.values(tables)) < 4 * error).all()
    assert (abs(returns.mean(axis=0) - chain.values(chain.uniform())) > 4 * error).any()


@pytest.mark.parametrize("criterion", [(3, 1.0), (None, 0.6)])
def test_the_update_is_the_pseudo_inverse_fisher_matrix_times_the_gradient(criterion):
    game = random_game(3, (2, 3), (2, 2), common=False)
    chain = Problem(game, *criterion).chain(fsc.Options(window=0, shared_window=1))
    logits = [np.log(table) for table in random_tables(chain, 1, 5.0)]
    policy = [softmax(table) for table in logits]
    evaluation = chain.evaluate(policy)
    for agent, table in enumerate(logits):
        nudges = 1e-5 * np.eye(table.size).reshape(-1, *table.shape)

        def value(own, agent=agent):
            return chain.values([*policy[:agent], softmax(own), *policy[agent + 1 :]])[agent]

        gradient = [(value(table + nudge) - value(table - nudge)) / 2e-5 for nudge in nudges]
        fisher = np.zeros((table.size, table.size))
        for (state, action), chance in np.ndenumerate(policy[agent]):
            score = np.zeros(table.shape)
            score[state] = np.eye(table.shape[1])[action] - policy[agent][state]
            fisher += evaluation.visits[agent][state] * chance * np.outer(score, score)
        natural = (np.linalg.pinv(fisher, rcond=1e-10) @ gradient).reshape(table.shape)
        # A softmax ignores what is added to a whole row, and the pseudo-inverse adds nothing.
        advantages = evaluation.advantages[agent]
        centred = advantages - advantages.mean(axis=1, keepdims=True)
        np.testing.assert_allclose(natural, centred, atol=1e-5)
        assert not advantages[evaluation.visits[agent] == 0].any()


def test_listening_twice_in_dectiger_has_its_known_value():
    # Nodes: ignore the sound; keep it; the first sound was left; it was right.
    memory = fsc.Automaton([[1, 1, 1], [2, 3, 0], [0, 0, 0], [0, 0, 0]])
    chain = Problem.of(load_game("dectiger")).chain(fsc.Options(local=memory, share="none"))
    actions = np.array([[0, 0, 0], [0, 0, 0], [2, 0, 0], [0, 1, 0]])
    tables = [np.eye(3)[actions[views[:, 0]].ravel()] for views in chain.graph.views]
    assert chain.values(tables) == pytest.approx(13.448553967, abs=1e-9)


@pytest.mark.parametrize(
    ("share", "holds"), [("none", True), ("observations", True), ("actions", False)]
)
@pytest.mark.parametrize("horizon", [None, 4])
def test_the_potential_of_congestion_tracks_each_agents_gain(share, holds, horizon):
    game = Congestion(num_agents=3).tabulate()
    chain = Problem(game, horizon, 0.9).chain(fsc.Options(window=1, share=share))
    for agent in range(3):
        before = random_tables(chain, agent, 0.3)
        after = [*before[:agent], random_tables(chain, 9, 0.3)[agent], *before[agent + 1 :]]
        gain = chain.values(after)[agent] - chain.values(before)[agent]
        rise = chain.total(after, game.tables.potential) - chain.total(
            before, game.tables.potential
        )
        assert (abs(gain - rise) < 1e-9) == holds


def test_too_large_a_memory_is_refused_with_what_would_fit():
    with pytest.raises(ValueError, match=r"window 9.* at least [\d,]+ .*would fit: window 2,"):
        Problem.of(load_game("matiger")).chain(fsc.Options(window=9))


def test_a_memory_that_never_repeats_is_refused_in_an_endless_game():
    counter = fsc.Rule(spaces.Discrete(10**5), lambda state, own: state + 1)
    problem = Problem(random_game(0, (2,), (1,)), None, 0.9)
    with pytest.raises(ValueError, match="steps before its memory stops reaching new states"):
        problem.chain(fsc.Options(local=counter))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(width=st.integers(0, 3), sizes=st.lists(st.integers(0, 700), max_size=4))
def test_numbering_is_a_dict_of_rows(width, sizes):
    rng, numbering, known = np.random.default_rng(0), Numbering(width), {}
    for size in sizes:
        rows = rng.integers(-6, 6, (size, width)) << 40
        assert numbering.find(rows).tolist() == [known.get(tuple(row), -1) for row in rows]
        assert numbering.add(rows).tolist() == [
            known.setdefault(tuple(x), len(known)) for x in rows
        ]
    assert list(map(tuple, numbering.rows)) == list(known)
