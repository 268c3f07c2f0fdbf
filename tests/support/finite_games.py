"""Random finite games, and the published problem files where they are at hand."""

import math
from pathlib import Path

import numpy as np
import pytest

import fsc_wrappers as fsc
from fsc_wrappers.games.tables import Outcomes, Tables

PROBLEMS = Path(__file__).resolve().parents[3] / "shared" / "problems"


def published(name):
    """The path of a published problem, or a skip."""
    found = [
        path for path in PROBLEMS.glob(f"{name}.*pomdp*") if "quoted" not in path.name[len(name) :]
    ]
    if not found:
        pytest.skip("the published problem files are not here")
    return found[0]


def distributions(rng, shape, axes=1, zeros=0.3):
    """Random distributions over the last `axes` axes, with some entries 0."""
    weights = rng.random((math.prod(shape[:-axes]), math.prod(shape[-axes:]))) + 0.05
    weights *= (rng.random(weights.shape) > zeros) | (weights == weights.max(1, keepdims=True))
    return (weights / weights.sum(axis=1, keepdims=True)).reshape(shape)


def random_arrays(seed, actions=(2, 2), observations=(2, 2), states=2, common=True, blank=True):
    rng, agents = np.random.default_rng(seed), len(actions)
    first = (states,) if blank else (states, *observations)
    return {
        "transitions": distributions(rng, (states, *actions, states)),
        "observations": distributions(rng, (*actions, states, *observations), agents),
        "rewards": rng.integers(-4, 5, (states, *actions) + (agents,) * (not common)) / 2,
        "start": distributions(rng, first, len(first)),
    }


def random_game(*args, **settings):
    return fsc.FiniteGame.from_arrays(**random_arrays(*args, **settings))


def outcome_reward_game(seed, actions=(2, 2), observations=(2, 2), states=2, common=False):
    """A random game in which each outcome has a reward of its own, 0, 1 or 2."""
    arrays = random_arrays(seed, actions, observations, states, blank=False)
    kernel = dense(Tables.from_arrays(**arrays))[:-1]
    kernel = kernel.reshape(states, -1, *kernel.shape[1:])
    outcomes = Outcomes(*kernel.nonzero(), kernel[kernel > 0])
    shape = outcomes.probability.shape + (len(actions),) * (not common)
    rewards = np.random.default_rng(seed).integers(3, size=shape)
    return fsc.FiniteGame(
        Tables.from_outcomes(
            outcomes, actions, observations, rewards, arrays["start"], per_outcome=True
        )
    )


def observed_game(seed, states=3, actions=(2, 3), common=False):
    """Two agents that both see the state, from the first step on."""
    arrays = random_arrays(seed, actions, (states, states), states, common)
    sees = np.einsum("sy,sz->syz", np.eye(states), np.eye(states))
    arrays["observations"] = np.broadcast_to(sees, actions + sees.shape)
    arrays["start"] = arrays["start"][:, None, None] * sees
    return fsc.FiniteGame.from_arrays(**arrays)


def dense(tables):
    """Pr(next state, joint observation) for each row of the tables."""
    rows = np.arange(tables.start_row + 1).repeat(np.diff(tables.offsets))
    kernel = np.zeros((tables.start_row + 1, tables.states, math.prod(tables.observation_counts)))
    np.add.at(kernel, (rows, tables.next_state, tables.observation), tables.probability)
    return kernel


def dense_rewards(tables):
    """The rewards by row of the tables, next state, joint observation and agent."""
    rows, agents = tables.outcome_rows(), len(tables.action_counts)
    listed = tables.outcome_rewards
    if listed is None:
        listed = np.vstack([tables.rewards.reshape(-1, agents), np.zeros(agents)])[rows]
    rewards = np.zeros((*dense(tables).shape, agents))
    rewards[rows, tables.next_state, tables.observation] = listed
    return rewards


def assert_same_game(first, second):
    assert first.tables.action_counts == second.tables.action_counts
    assert first.tables.observation_counts == second.tables.observation_counts
    np.testing.assert_allclose(dense(first.tables), dense(second.tables), atol=1e-12)
    np.testing.assert_allclose(first.tables.rewards, second.tables.rewards, atol=1e-9)


def random_tables(chain, seed, concentration=1.0):
    """A random policy for each agent of a chain."""
    rng = np.random.default_rng(seed)
    return [rng.dirichlet([concentration] * u, states) for states, u in chain.graph.shapes]
