"""The neural learners on problems whose best behaviour is known."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.advantages import advantages
from fsc_baselines.algos.neural import NeuralLearner
from fsc_baselines.algos.task import Task
from fsc_baselines.runs.folder import RunFolder
from support.learner_envs import Masked, Relay, Repeat, Scripted


@pytest.fixture
def train(tmp_path):
    return partial(fsc_baselines.train, out=tmp_path / "run")


def batch_of(source, steps, horizon=None, copies=1):
    task = Task(fsc.make_batched(source, copies), horizon, 0.5, None)
    learner = NeuralLearner(task, fsc_baselines.Training())
    rollout, (batch,), _ = learner.collect(steps)
    return learner, rollout, batch


@pytest.mark.parametrize(
    ("terminated", "truncated", "horizon", "target"),
    [(False, True, None, 6), (True, False, None, 1), (True, True, None, 1), (False, True, 2, 1)],
)
def test_only_a_time_limit_bootstraps(terminated, truncated, horizon, target):
    _, rollout, _ = batch_of(partial(Scripted, 1.0, terminated, truncated), 4, horizon)
    values = np.full((4, 1, 1), 10.0)
    errors = advantages(rollout, values, values, 0.5, 1.0)
    assert (values + errors).ravel().tolist() == [1 + target / 2, target] * 2


def test_a_time_limit_bootstraps_from_the_final_state_and_not_the_next_episodes():
    *_, batch = batch_of(Scripted, 4, copies=3)
    (((discrete, _), states),) = batch.visited
    observations = discrete[states[batch.next_visits[..., 0]], 0]
    assert observations.tolist() == [[1] * 3, [2] * 3] * 2


def test_standardising_follows_the_filled_slots_and_leaves_the_policy_as_it_was():
    learner, _, batch = batch_of("CartPole-v1", 40, copies=4)
    learner.iterate(0, 0.0)
    (own,) = learner.actor_critics
    (((discrete, seen), _),), (standardiser,) = batch.visited, own.standardisers
    encoder, is_filled = own.actor.encoder, own.actor.encoder.is_filled(discrete)

    def logits():
        return own.actor.network(encoder(discrete, seen)).detach().numpy()

    before, standardiser.moments[1:] = logits(), 0
    standardiser.moments[0] = 1e-9  # as good as forgotten
    standardiser.update(discrete, values := (3 * seen + 1) * is_filled)
    filled = np.ma.array(values, mask=~is_filled)
    assert before.std() > 0.01
    assert not is_filled.all()
    assert encoder.mean == pytest.approx(filled.mean(axis=0).data, rel=1e-4)
    assert encoder.scale == pytest.approx(filled.std(axis=0).data, rel=1e-4)
    assert logits() == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("algo", ["trpo", "npg", pytest.param("ppo", marks=pytest.mark.slow)])
def test_memory_beats_the_reactive_policy_on_matiger(tmp_path, algo):
    reactive, window = (
        fsc_baselines.train(
            "matiger", algo=algo, window=n, total_timesteps=700_000, out=tmp_path / str(n)
        )
        for n in (0, 2)
    )
    assert reactive.mean_return == pytest.approx(-20, abs=1)
    assert 18 < window.mean_return < 28.778


def test_mabc_needs_the_agent_id(tmp_path):
    named, nameless = (
        fsc_baselines.train("mabc", agent_id=x, total_timesteps=100_000, out=tmp_path / str(x))
        for x in (True, False)
    )
    assert 9.0 < named.mean_return < 9.32
    assert nameless.mean_return < 8


@pytest.mark.parametrize(
    ("space", "pay"),
    [
        (spaces.Discrete(3, start=-1), lambda cue, u: float(u == -cue)),
        (spaces.MultiDiscrete([2, 3]), lambda cue, u: float(u.tolist() == [cue, 2])),
        (spaces.MultiBinary(2), lambda cue, u: float(u.tolist() == [cue, 1 - cue])),
        (spaces.Box(100, 200, (1,)), lambda cue, u: 1 - abs(u[0] - 120 - 50 * cue) / 50),
        (spaces.Box(0, 4, (1,), np.int64), lambda cue, u: float(u[0] == 1 + 2 * cue)),
        (
            spaces.Dict(go=spaces.Discrete(2), far=spaces.Box(-np.inf, np.inf, (1,))),
            lambda cue, u: (u["go"] == cue) - abs(u["far"][0] - 2) / 2,
        ),
    ],
)
@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_every_kind_of_action_is_learned_from_a_badly_scaled_cue(train, space, pay, algo):
    build = partial(Repeat, space, pay, observation_scale=1e4)
    result = train(build, algo=algo, window=0, total_timesteps=20_000, batch_steps=512)
    assert result.mean_return > 0.9
    policy = fsc_baselines.load(result.out)
    env = policy.wrap(build())
    for seed in range(4):  # the scaling came back with the weights
        assert env.step(policy.act(env.reset(seed=seed)[0], greedy=True))[1] > 0.85


@pytest.mark.parametrize("in_info", [False, True])
def test_masks_are_obeyed_while_learning_and_after(train, in_info):
    result = train(Masked(in_info), total_timesteps=10_000)
    assert result.mean_return == pytest.approx(5, abs=0.25)
    policy = fsc_baselines.load(result.out)
    env = policy.wrap(Masked(in_info))
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        assert env.step(policy.act(observation, infos=info, greedy=True))[1] >= 1


@pytest.mark.parametrize(
    "settings",
    [{"share": "none"}, {"share": "none", "agent_id": False, "separate": True}, {"share": "both"}],
)
def test_agents_that_differ_leave_and_join_all_learn(train, settings):
    assert train(Relay, total_timesteps=20_000, **settings).mean_return > 0.97 * 8 / 3


def test_a_nan_reward_is_an_error_that_names_it(train):
    with pytest.raises(ValueError, match=r"agent 'agent'.*NaN.*reward"):
        train(partial(Scripted, float("nan")), total_timesteps=100)


def test_a_nan_observation_is_an_error_that_names_it(train):
    env = Repeat(spaces.Discrete(2), lambda *_: 0.0)
    env._scale = float("nan")
    with pytest.raises(ValueError, match=r"NaN.*observation"):
        train(env, total_timesteps=100)


def test_no_reward_at_all_skips_every_update_and_says_so(train):
    result = train(
        partial(Scripted, 0.0), total_timesteps=3, num_envs=1, batch_steps=1, entropy=0.0
    )
    reasons = [row["skipped"] for row in RunFolder(result.out).metrics()]
    assert reasons == ["the gradient is zero"] * 3


def test_a_crowd_learns_to_avoid_the_blocked_road(tmp_path):
    first, last = (
        fsc_baselines.train(
            "congestion",
            env_kwargs={"num_agents": 20},
            pool="mean",
            total_timesteps=steps,
            out=tmp_path / str(steps),
        )
        for steps in (1, 20_000)
    )
    assert last.mean_return > first.mean_return + 5 * first.return_se
