from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.tabular.learner import TabularLearner
from fsc_baselines.algos.tabular.samplers import EnvSampler, GraphSampler
from fsc_baselines.algos.task import Task
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_baselines.policies.parameter_sharing import ParameterSharing
from fsc_baselines.policies.table import table_keys
from fsc_baselines.runs.folder import RunFolder
from support.finite_games import observed_game, random_game

train = partial(fsc_baselines.train, algo="tabular")


def learner_for(problem, options, gae_lambda, sampler, length):
    copies = fsc.make_batched(problem.game, 2000, horizon=length, **vars(options))
    settings = Training(algo="tabular", gae_lambda=gae_lambda, separate=True)
    task = Task(copies, problem.horizon, problem.discount, None)
    learner = TabularLearner(task, settings)
    assert isinstance(learner.sampler, GraphSampler)
    if sampler is EnvSampler:
        learner.sampler = EnvSampler(
            task, learner.table, ParameterSharing.of_alike(copies.memory, True)
        )
    return learner


def errors(learner, chain, sizes):
    """After each batch, the estimate's mean error by visits, over the advantages' mean size."""
    learner.collect(2000)
    learner.table.update(1.0, 0.0)  # away from the uniform policy, where it then stays
    exact = chain.evaluate(tabulate(learner.policy(), chain))
    for size in sizes:
        learner.collect(size)
        learner.table.update(0.0, 0.0)
        error = scale = 0.0
        for agent, views in enumerate(chain.graph.views):
            states = table_keys(chain.graph.memory.information_states(agent, views))
            rows = learner.table.keys.find(np.insert(states, 0, agent, axis=1))
            wanted, visits = exact.advantages[agent], exact.visits[agent]
            assert (visits[rows >= 0] > 0).all()
            error += visits @ abs(learner.table.advantages[rows, : wanted.shape[1]] - wanted).sum(1)
            scale += visits @ abs(wanted).sum(axis=1)
        yield error / scale


@pytest.mark.parametrize("sampler", [GraphSampler, EnvSampler])
def test_the_monte_carlo_estimate_converges_to_the_exact_advantage(sampler):
    problem = Problem(random_game(4, (2, 3), (2, 2), common=False), 4, 0.7)
    options = fsc.Options(window=0, shared_window=1)
    learner = learner_for(problem, options, 1.0, sampler, length=4)
    rough, fine = errors(learner, problem.chain(options), [20_000, 2_000_000])
    assert fine < min(0.025, rough / 5)


@pytest.mark.parametrize("sampler", [GraphSampler, EnvSampler])
def test_under_full_observation_so_does_the_td_estimate_across_time_limits(sampler):
    problem, options = Problem(observed_game(1), None, 0.6), fsc.Options(window=0)
    learner = learner_for(problem, options, 0.0, sampler, length=2)
    *_, fine = errors(learner, problem.chain(options), [20_000] * 25 + [1_000_000])
    assert fine < 0.025


def test_it_reaches_20_on_matiger(tmp_path):
    result = train("matiger", total_timesteps=80_000_000, out=tmp_path, eval_episodes=100)
    chain = Problem.of(fsc.make_game("matiger").game).chain(fsc.Options())
    assert 20 < chain.values(tabulate(fsc_baselines.load(tmp_path), chain))[0] < 28.778
    assert result.steps == 80_000_000


def test_only_visited_states_are_stored(tmp_path):
    train("matiger", total_timesteps=100, out=tmp_path, eval_episodes=10)
    assert 20 < len(fsc_baselines.load(tmp_path).actors["0"].states) <= 200


@pytest.mark.parametrize(("agent_id", "low", "high"), [(True, 9.0, 9.3), (False, 3.0, 3.6)])
def test_alike_agents_share_a_table_and_need_an_identity(tmp_path, agent_id, low, high):
    settings = {"window": 0, "agent_id": agent_id, "total_timesteps": 1_000_000}
    assert low < train("mabc", out=tmp_path, **settings).mean_return < high


def test_it_learns_in_a_gymnasium_environment_with_episodes_that_end(tmp_path):
    lake = {"env_kwargs": {"is_slippery": False}, "window": 0}
    assert train("FrozenLake-v1", total_timesteps=40_000, out=tmp_path, **lake).mean_return > 0.9


def test_it_learns_in_a_game_that_has_no_tables(tmp_path):
    result = train("lbf", window=0, total_timesteps=600_000, out=tmp_path, eval_episodes=2000)
    assert result.mean_return > 0.95  # a random policy gets 0.59


class Picky(gymnasium.Env):
    """Pays for repeating the observation as the first part of the action, and forbids one value."""

    observation_space = gymnasium.spaces.Discrete(2, start=5)
    action_space = gymnasium.spaces.MultiDiscrete([2, 3])
    info = {"action_mask": np.array([1, 1, 1, 0, 1], np.int8)}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return 5 + self.shown, self.info

    def step(self, action):
        assert action[1] != 1
        return 5, float(action[0] == self.shown), True, False, self.info


def test_masks_and_actions_of_several_parts(tmp_path):
    assert train(Picky, window=0, total_timesteps=5000, out=tmp_path).mean_return > 0.95


@pytest.mark.parametrize("game", ["mabc", "lbf", "dectiger"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, game):
    settings = {"window": 1, "total_timesteps": 60_000, "eval_episodes": 50}
    whole = train(game, out=tmp_path / "whole", **settings)
    train(game, out=tmp_path / "broken", on_iteration=lambda row, spent: spent > 0.4, **settings)
    resumed = fsc_baselines.train(out=tmp_path / "broken", resume=True)
    assert replace(resumed, out=whole.out, cpu_seconds=whole.cpu_seconds) == whole
    first, second = (fsc_baselines.load(run.out).actors["0"] for run in (whole, resumed))
    np.testing.assert_array_equal(first.table, second.table)
    assert len(RunFolder(whole.out).metrics()) == len(RunFolder(resumed.out).metrics())


@pytest.mark.parametrize(
    ("env", "cause"), [("CartPole-v1", "discrete observations"), ("Pendulum-v1", "discrete")]
)
def test_continuous_spaces_are_refused(tmp_path, env, cause):
    with pytest.raises(ValueError, match=f"tabular NPG needs {cause}"):
        train(env, out=tmp_path)


def test_too_many_copies_are_refused_before_they_are_made(tmp_path):
    with pytest.raises(ValueError, match=r"num_envs .*131,?072"):
        train("matiger", num_envs=10_000_000, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
