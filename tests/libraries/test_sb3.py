"""`make_sb3` under the real Stable-Baselines3."""

import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from sb3_contrib import TRPO, MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import fsc_wrappers as fsc
from support.drivers import ENCODINGS, Parallel
from support.naive import plain
from support.scripted import ScriptedGym, ScriptedParallel, constant_script
from support.vectors import Drifting, last_of
from support.venvs import run

FIVE = spaces.Discrete(5)
SMALL = {"n_steps": 8, "batch_size": 16, "device": "cpu", "seed": 0}
torch.set_num_threads(1)


def two_steps(agents="ab", actions=FIVE, **rest):
    return constant_script(agents, FIVE, actions, range(3), rewards=[{"a": 1.0}] * 2, **rest)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("truncates", [False, True])
def test_rows_are_the_agents_of_each_copy_in_turn(encoding, truncates):
    script = two_steps("abc", truncates=truncates)
    script.actions = [{"a": 1, "b": 2, "c": 3}] * 2
    # Two groups whose observations are alike, which the rows must interleave.
    options = {"encoding": encoding, "share": "observations", "local": {"b": fsc.last_seen(5)}}
    options["local"] |= dict.fromkeys("ac", fsc.last_seen(5, ignore=[1]))
    alone = [[plain(x[agent]) for agent in "abc"] * 2 for x in Parallel(script, **options).play()]
    venv = fsc.make_sb3(ScriptedParallel, 2, script=script, **options)
    venv.reset()
    for t in (1, 0, 1, 0):
        seen, rewards, dones, infos = venv.step(np.array([1, 2, 3] * 2))
        assert [last_of(seen, row) for row in range(6)] == alone[t]
        assert (rewards.tolist(), dones.tolist()) == ([1, 0, 0] * 2, [not t] * 6)
        if t:
            assert infos == [{}] * 6
            continue
        assert plain([x["terminal_observation"] for x in infos]) == alone[2]
        assert [x["TimeLimit.truncated"] for x in infos] == [truncates] * 6
        assert [(x["episode"]["r"], x["episode"]["l"]) for x in infos[:2]] == [(2, 2), (0, 2)]


@pytest.mark.parametrize(
    ("truncates", "horizon", "target"), [(True, None, 6), (False, None, 1), (False, 2, 1)]
)
def test_the_critic_bootstraps_at_a_time_limit_alone(truncates, horizon, target):
    venv = fsc.make_sb3(ScriptedParallel, script=two_steps(truncates=truncates), horizon=horizon)
    model = PPO("MlpPolicy", venv, n_steps=2, batch_size=4, gamma=0.5, device="cpu")
    torch.nn.init.zeros_(model.policy.value_net.weight)
    torch.nn.init.constant_(model.policy.value_net.bias, 10)
    _, callback = model._setup_learn(4)
    model.collect_rollouts(model.env, callback, model.rollout_buffer, 2)
    assert model.rollout_buffer.returns[1, 0] == target


@pytest.mark.parametrize("source", ["lbf", Drifting, "CartPole-v1"])
def test_a_seed_takes_effect_at_the_next_reset_and_copies_differ(source):
    venv = fsc.make_sb3(source, 4)
    venv.seed(1)
    first, unseeded = venv.reset(), venv.reset()
    venv.seed(1)
    assert np.array_equal(venv.reset(), first)
    assert not np.array_equal(first, unseeded)
    assert len(np.unique(first, axis=0)) == len(first)


def test_one_seed_gives_the_same_weights_twice():
    def weights(seed):
        model = TRPO("MlpPolicy", fsc.make_sb3("matiger", 4), **SMALL | {"seed": seed})
        return model.learn(200).policy.parameters_to_vector().tolist()

    assert weights(0) == weights(0) != weights(1)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_normalised_training_is_scored_by_the_true_returns(encoding):
    settings = {"norm_obs_keys": ["observation"]} if encoding == "dict" else {}
    venv = VecNormalize(fsc.make_sb3(Drifting, 2, encoding=encoding), **settings)
    model = PPO("MlpPolicy" if encoding == "flat" else "MultiInputPolicy", venv, **SMALL).learn(64)
    returns, lengths = evaluate_policy(model, venv, 12, return_episode_rewards=True)
    assert returns == lengths
    assert len(returns) == 12
    assert model.ep_info_buffer


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("matiger", {"encoding": "index", "window": 1}),
        ("posggym:LevelBasedForaging-v3", {"workers": 2, "size": 5}),
        (simple_spread_v4.parallel_env, {"max_cycles": 4}),
        (simple_spread_v4.env, {"max_cycles": 4, "continuous_actions": True}),
        ("Pendulum-v1", {"remember_rewards": True}),
    ],
)
def test_ppo_runs_on_every_kind_of_source(source, settings):
    venv = fsc.make_sb3(source, 2, **settings)
    model = PPO("MlpPolicy", venv, **SMALL)
    before = model.policy.parameters_to_vector()
    after = model.learn(32).policy.parameters_to_vector()
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)
    venv.close()


def test_an_off_policy_learner_stores_the_terminal_observation():
    venv = fsc.make_sb3(ScriptedParallel, script=two_steps(truncates=True), window=0)
    buffer = DQN("MlpPolicy", venv, buffer_size=99, device="cpu").learn(8).replay_buffer
    assert buffer.next_observations[:4, 0, :5].argmax(axis=1).tolist() == [1, 2, 1, 2]
    assert buffer.timeouts[:4, 0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("space", "shown", "action", "received"),
    [
        (spaces.Discrete(3, start=-1), spaces.Discrete(3), 0, -1),
        (spaces.Tuple([FIVE, FIVE]), spaces.MultiDiscrete([5, 5]), [1, 2], [1, 2]),
        (spaces.MultiDiscrete([[2], [3]]), spaces.MultiDiscrete([2, 3]), [1, 2], [[1], [2]]),
        (spaces.MultiBinary([2, 1]), spaces.MultiBinary(2), [1.0, 0.0], [[1], [0]]),
        (spaces.Dict(x=spaces.Box(0, 1, (1,))), spaces.Box(0, 1, (1,)), [0.5], {"x": [0.5]}),
    ],
)
def test_action_spaces_that_sb3_rejects_are_translated(space, shown, action, received):
    venv = fsc.make_sb3(ScriptedParallel, script=two_steps(actions=space))
    assert venv.action_space == shown
    venv.reset()
    venv.step(np.array([action] * 2))
    assert plain(venv.get_attr("received")[0]) == [{"a": received, "b": received}]


def masked(where):
    """Only action t is allowed at step t."""
    masks = np.eye(5, dtype=np.int8)[:3]
    if where == "observation":
        space = spaces.Dict(observation=FIVE, action_mask=spaces.MultiBinary(5))
        values = [{"observation": 0, "action_mask": mask} for mask in masks]
        return ScriptedParallel(constant_script("ab", space, FIVE, values))
    if where == "info":
        infos = [{agent: {"action_mask": mask} for agent in "ab"} for mask in masks]
        return ScriptedParallel(two_steps(infos=infos))
    return ActionMasker(ScriptedGym(two_steps("a")), lambda env: masks[env.inner.t])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("where", ["observation", "info", "method"])
def test_maskable_ppo_obeys_the_mask(where, workers):
    venv = fsc.make_sb3(masked, 2, where=where, workers=workers)
    policy = "MultiInputPolicy" if where == "observation" else "MlpPolicy"
    actions = MaskablePPO(policy, venv, **SMALL).learn(1).rollout_buffer.actions
    assert actions.ravel().tolist() == [0, 1] * 4 * venv.num_envs
    venv.close()


@pytest.mark.parametrize("workers", [0, 2])
def test_attributes_methods_and_options_reach_each_copy_once(workers):
    venv = fsc.make_sb3(Drifting, 3, workers=workers, horizon=9)
    assert venv.env_method("count_call", by=2) == [2] * 6
    venv.set_attr("calls", 7, indices=[5])
    assert venv.get_attr("calls") == [2, 2, 2, 2, 7, 7]
    assert venv.get_attr("calls", [4, 0]) == [7, 2]
    assert venv.env_method("count_call", indices=-1) == [8]
    assert venv.has_attr("calls")
    assert not venv.has_attr("nothing")
    with pytest.raises(AttributeError):
        venv.get_attr("nothing")
    venv.set_options({"length": 1})
    venv.reset()
    _, _, dones, infos = venv.step(np.zeros(6, int))
    assert dones.all()
    assert plain([infos[0]["action_mask"], venv.reset_infos[0]["action_mask"]]) == [[0, 1], [1, 0]]
    venv.close()


def test_rendering_and_wrappers_are_seen():
    venv = fsc.make_sb3("CartPole-v1", 2, render_mode="rgb_array")
    venv.reset()
    assert venv.render().shape == (800, 600, 3)
    assert venv.env_is_wrapped(gymnasium.wrappers.TimeLimit) == [True, True]
    assert venv.env_is_wrapped(gymnasium.wrappers.Autoreset) == [False, False]
    game = fsc.make_sb3("lbf", 2, render_mode="ansi")
    game.reset()
    assert all("A" in frame for frame in game.env_method("render"))
    assert game.get_attr("horizon") == [50] * 4
    with pytest.raises(ValueError, match="share 'horizon'"):
        game.set_attr("horizon", 3, indices=0)


def test_agents_with_different_spaces_are_refused_by_name():
    with pytest.raises(ValueError, match="'speaker_0' and 'listener_0' have different"):
        fsc.make_sb3(simple_speaker_listener_v4.parallel_env)


def test_a_faulty_action_names_its_agent():
    venv = fsc.make_sb3("matiger", 2)
    venv.reset()
    with pytest.raises(ValueError, match="agent '1': action is outside"):
        venv.step(np.array([0, 0, 0, 3]))
    with pytest.raises(ValueError, match="each of 4 rows, got 2"):
        venv.step(np.array([0, 0]))


def test_an_agent_that_leaves_is_refused_by_name():
    venv = fsc.make_sb3(Drifting, leaves=True)
    venv.set_options({"length": 2})
    venv.reset()
    with pytest.raises(ValueError, match=r"agent 'b' is not playing.*pad_absent=True"):
        venv.step(np.zeros(2, int))


def test_padding_is_apart_from_every_real_episode():
    script = constant_script("ab", FIVE, FIVE, range(5), rewards=[{"a": 1.0, "b": 2.0}] * 4)
    script.truncates = True
    for t in (0, 3, 4):  # b joins at step 1, and is cut short at step 2
        del script.observations[t]["b"]
    venv = fsc.make_sb3(ScriptedParallel, script=script, pad_absent=True)
    seen, rows = venv.reset(), []
    for _ in range(5):
        is_real = seen[1].any()
        seen, rewards, dones, (_, info) = venv.step(np.zeros(2, int))
        episode = info.get("episode", {})
        cut = info.get("TimeLimit.truncated", False)
        rows.append((is_real, rewards[1], dones[1], cut, episode.get("r"), episode.get("l")))
        assert info["terminal_observation"].any() == is_real
    padding = (False, 0, True, False, None, None)
    assert rows == [padding, (True, 2, True, True, 2, 1), padding, padding, padding]
    with pytest.raises(ValueError, match="padding could look like a real observation"):
        fsc.make_sb3(Drifting, pad_absent=True, agent_id=False)


def test_a_missing_library_gives_the_command_that_installs_it():
    code = """
import sys, fsc_wrappers as fsc
sys.modules["stable_baselines3"] = sys.modules["posggym"] = None
for call in (lambda: fsc.make_sb3("matiger"), lambda: fsc.make("posggym:MultiAgentTiger-v0")):
    try:
        call()
    except ModuleNotFoundError as error:
        print(error)
"""
    first, second = run(sys.executable, "-c", code).splitlines()
    assert first.endswith('pip install ".[sb3]"')
    assert second.endswith('pip install ".[posggym]"')
