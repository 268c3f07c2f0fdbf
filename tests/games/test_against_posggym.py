"""The batched games beside the real posggym 0.6.0 simulator."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import stats

import fsc_wrappers as fsc
from fsc_wrappers.envs.posggym_adapter import load_posggym
from fsc_wrappers.games.lbf import GONE, LBF

posggym = load_posggym()
SMALL_LBF = {"num_agents": 2, "size": 4, "max_food": 1, "sight": 1}
LBF_SETTINGS = [
    SMALL_LBF,
    {**SMALL_LBF, "force_coop": True},
    {"num_agents": 4, "size": 6, "max_food": 4, "sight": 2},
    {"num_agents": 5, "size": 3, "max_food": 2, "sight": 1},
]


def model_of(env_id, **settings):
    model = posggym.make(env_id, **settings).model
    model.seed(0)
    return model


def assert_same_distribution(ours, theirs):
    ours, theirs = Counter(ours), Counter(theirs)
    table = np.array([[ours[key], theirs[key]] for key in ours | theirs])
    common = table.sum(axis=1) >= 10
    table = np.vstack([table[common], table[~common].sum(axis=0)])
    assert stats.chi2_contingency(table[table.any(axis=1)]).pvalue > 1e-5


def rows(*arrays):
    return map(tuple, np.column_stack([x.reshape(len(x), -1) for x in arrays]).tolist())


@pytest.mark.parametrize(
    ("name", "env_id", "settings"),
    [
        ("matiger", "MultiAgentTiger-v0", {}),
        ("mabc", "MultiAccessBroadcastChannel-v0", {}),
        ("lbf", "LevelBasedForaging-v3", SMALL_LBF),
    ],
)
def test_agents_and_spaces_are_posggyms(name, env_id, settings):
    ours, theirs = fsc.make_game(name), posggym.make(env_id, **settings)
    assert ours.possible_agents == list(theirs.possible_agents)
    assert ours.observation_spaces == theirs.observation_spaces
    assert ours.action_spaces == theirs.action_spaces


@pytest.mark.parametrize(
    ("name", "env_id", "actions", "team_reward"),
    [("matiger", "MultiAgentTiger-v0", 3, sum), ("mabc", "MultiAccessBroadcastChannel-v0", 2, max)],
)
def test_every_two_step_plan_has_posggyms_distribution(name, env_id, actions, team_reward):
    """A probe after the plan pays a reward that reveals the hidden state that the plan left."""
    game, model = fsc.make_game(name).game, model_of(env_id)
    rng, copies = np.random.default_rng(0), 2000
    joints = list(product(range(actions), repeat=2))
    for plan in product([(actions - 1,) * 2, (0, 0)], joints, [(0, actions - 1), (actions - 1, 0)]):
        state, first = game.start(copies, rng)
        seen = []
        for joint in plan:
            state, observations, rewards, ended = game.step(state, np.tile(joint, (copies, 1)), rng)
            assert not ended.any()
            assert (rewards[:, 0] == rewards[:, 1]).all()
            seen += [observations, rewards[:, 0]]
        theirs = []
        for _ in range(copies):
            hidden = model.sample_initial_state()
            start = np.ravel([*model.sample_initial_obs(hidden).values()])
            steps = []
            for joint in plan:
                steps.append(model.step(hidden, dict(zip("01", joint))))
                hidden = steps[-1].state
            paid = [team_reward(step.rewards.values()) for step in steps[1:]]
            theirs.append((*np.ravel([*steps[1].observations.values()]).tolist(), *paid))
        assert (first.reshape(copies, -1) == start).all()
        assert_same_distribution(rows(seen[2], seen[3], seen[5]), theirs)


def as_array(state, game):
    things = [(game.place(*thing.coord), thing.level) for thing in (*state.players, *state.food)]
    things += [(GONE, 0)] * (game.foods - len(state.food))
    return np.array([*things, (0, max(state.food_spawned, 1))]).T


@pytest.mark.parametrize("settings", LBF_SETTINGS)
def test_every_lbf_transition_is_posggyms(settings):
    game, model = LBF(**settings), model_of("LevelBasedForaging-v3", **settings)
    rng, copies = np.random.default_rng(0), 100
    theirs = [model.sample_initial_state() for _ in range(copies)]
    ours = np.stack([as_array(state, game) for state in theirs])
    earned = 0.0
    for _ in range(30):
        actions = rng.choice(6, (copies, game.agents), p=[0.05, 0.15, 0.15, 0.15, 0.15, 0.35])
        ours, observations, rewards, ended = game.step(ours, actions, rng)
        for row, joint in enumerate(actions.tolist()):
            step = model.step(theirs[row], dict(zip(game.possible_agents, joint)))
            theirs[row] = step.state
            assert observations[row].tolist() == [*map(list, step.observations.values())]
            assert rewards[row] == pytest.approx(sum(step.rewards.values()))
            assert ended[row] == step.all_done
        earned += rewards.sum()
    assert earned > 0


@pytest.mark.parametrize("settings", LBF_SETTINGS[:3])
def test_lbf_starts_have_posggyms_distribution(settings):
    game, model = LBF(**settings), model_of("LevelBasedForaging-v3", **settings)
    ours, first = game.start(8000, np.random.default_rng(0))
    states = [model.sample_initial_state() for _ in range(8000)]
    theirs = np.stack([as_array(state, game) for state in states])
    n = game.agents
    for part in (np.s_[:, 0, [0, n - 1]], np.s_[:, 0, [n - 1, n]], np.s_[:, 0, [n, -2]]):
        assert_same_distribution(rows(ours[part]), rows(theirs[part]))
    assert_same_distribution(rows(ours[:, 1, [0, n, -1]]), rows(theirs[:, 1, [0, n, -1]]))
    their_first = [model.sample_initial_obs(state)["1"][:9] for state in states]
    assert_same_distribution(rows(first[:, 1, :9]), their_first)
