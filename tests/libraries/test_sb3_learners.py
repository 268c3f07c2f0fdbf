"""Stable-Baselines3's learners and wrappers, on images, goals, whole numbers and uneven teams."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import ClipReward, RecordEpisodeStatistics

import fsc_wrappers as fsc
from support.optional import optional
from support.scripted import ScriptedGym, ScriptedParallel, constant_script
from support.small_envs import Counter, Sacrifice

sb3 = optional("stable_baselines3")
common = sb3.common
evaluate_policy = optional("stable_baselines3.common.evaluation").evaluate_policy
BitFlippingEnv = optional("stable_baselines3.common.envs").BitFlippingEnv
SMALL = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "device": "cpu", "seed": 0}
TWO = spaces.Discrete(2)


def learns(model, steps=1):
    before = model.policy.parameters_to_vector()
    after = model.learn(steps).policy.parameters_to_vector()
    return np.isfinite(after).all() and not np.array_equal(before, after)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_row_of_an_agent_that_left_is_paid_until_its_team_ends(workers):
    venv = fsc.make_sb3(Sacrifice, reward="sum", pad_absent=True, workers=workers)
    venv.reset()
    steps = [venv.step(np.ones(2, int)) for _ in range(3)]
    assert [(x[1][0], x[2][0]) for x in steps] == [(0, False), (0, False), (10, True)]
    assert [(x["episode"]["r"], x["TimeLimit.truncated"]) for x in steps[-1][3]] == [
        (10, False)
    ] * 2
    venv.close()


def test_ppo_learns_to_leave_for_the_teams_sake():
    venv = fsc.make_sb3(Sacrifice, 8, reward="sum", pad_absent=True)
    settings = SMALL | {"n_steps": 12, "batch_size": 192, "n_epochs": 4, "learning_rate": 3e-3}
    model = sb3.PPO("MlpPolicy", venv, **settings).learn(2000)
    assert evaluate_policy(model, venv, 16) == (10, 0)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_monitor_under_a_reward_wrapper_reports_the_true_return(workers):
    def build():
        return ClipReward(common.monitor.Monitor(Counter(), info_keywords=("shown",)), -1, 1)

    venv = fsc.make_sb3(build, workers=workers)
    assert evaluate_policy(sb3.PPO("MlpPolicy", venv, **SMALL), venv, 2) == (30, 0)
    venv.reset()
    *_, (_, rewards, _, (info,)) = [venv.step(np.zeros(1, int)) for _ in range(3)]
    assert (rewards[0], info["episode"]["shown"]) == (1, 3)
    venv.close()


def test_gymnasiums_statistics_are_kept_too():
    venv = fsc.make_sb3(lambda: ClipReward(RecordEpisodeStatistics(Counter()), -1, 1))
    assert evaluate_policy(sb3.PPO("MlpPolicy", venv, **SMALL), venv, 2) == (30, 0)


@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_ppo_trains_on_a_line_of_four(encoding):
    line = {"a": ["b"], "b": ["a", "c"], "c": ["b", "d"], "d": ["c"]}
    script = constant_script("abcd", TWO, TWO, [0, 1, 0], rewards=[{"a": 1.0}] * 2)
    venv = fsc.make_sb3(ScriptedParallel, script=script, neighbours=line, encoding=encoding)
    assert learns(sb3.PPO("MlpPolicy" if encoding == "flat" else "MultiInputPolicy", venv, **SMALL))


@pytest.mark.parametrize("maker", [fsc.make, fsc.make_sb3])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_ppo_trains_on_a_box_of_whole_numbers(maker, dtype):
    space = spaces.Box(0, 3, (2,), dtype)
    inner = ScriptedGym(constant_script("a", TWO, space, [0, 1, 0], rewards=[{"a": 1.0}] * 2))
    assert learns(sb3.PPO("MlpPolicy", maker(lambda: inner), **SMALL))
    if maker is fsc.make_sb3:
        assert [space.contains(joint["a"]) for joint in inner.inner.received] == [True] * 8


def frames(shape, agents="a"):
    """Every pixel of frame t is 50 (t + 1)."""
    values = [np.full(shape, 50 * (t + 1), np.uint8) for t in range(4)]
    script = constant_script(agents, spaces.Box(0, 255, shape, np.uint8), TWO, values)
    return ScriptedGym(script) if agents == "a" else ScriptedParallel(script)


@pytest.mark.parametrize(("shape", "axis"), [((36, 36, 3), -1), ((3, 36, 36), 0), ((36, 36), 0)])
def test_the_image_encoding_stacks_frames_and_then_actions(shape, axis):
    env = fsc.wrap(frames(shape), encoding="image")
    env.reset()
    seen = env.step(1)[0]
    assert env.observation_space.contains(seen)
    levels = np.repeat([100, 0, 50], 3 if len(shape) == 3 else 1).tolist()
    assert np.moveaxis(seen, axis, -1)[5, 7].tolist() == [*levels, 0, 255]
    assert env.describe(seen)["local"][1]["action"] == 1


@pytest.mark.parametrize(
    ("maker", "shape", "agents"),
    [
        (fsc.make, (36, 36, 3), "a"),
        (fsc.make_sb3, (3, 36, 36), "a"),
        (fsc.make_sb3, (36, 36), "a"),
        (fsc.make_sb3, (36, 36, 3), "ab"),
    ],
)
def test_a_cnn_policy_trains_on_the_image_encoding(maker, shape, agents):
    env = maker(frames, shape=shape, agents=agents, encoding="image", share="both")
    assert learns(sb3.PPO("CnnPolicy", env, **SMALL))


@pytest.mark.parametrize("maker", [fsc.make, fsc.make_sb3])
@pytest.mark.parametrize("shape", [(36, 36, 3), (3, 36, 36)])
def test_a_multi_input_policy_reads_past_frames_as_scaled_images(maker, shape):
    model = sb3.PPO("MultiInputPolicy", maker(frames, shape=shape, encoding="dict"), **SMALL)
    assert learns(model)
    extractor = model.policy.features_extractor.extractors["local/observation"]
    assert isinstance(extractor, common.torch_layers.NatureCNN)
    model.env.reset()
    seen, _ = model.policy.obs_to_tensor(model.env.step(np.zeros(1, int))[0])
    past = common.preprocessing.preprocess_obs(seen, model.observation_space)["local/observation"]
    assert past[0, :, 0, 0].tolist() == pytest.approx([0] * 3 + [50 / 255] * 3)


@pytest.mark.parametrize("maker", [fsc.make, fsc.make_sb3])
@pytest.mark.parametrize("discrete", [False, True])
def test_hindsight_replay_relabels_goals(maker, discrete):
    env = maker(BitFlippingEnv, n_bits=3, discrete_obs_space=discrete, encoding="dict")
    assert "local/observation/desired_goal" not in env.observation_space.spaces
    settings = {"buffer_size": 200, "learning_starts": 20, "device": "cpu", "seed": 0}
    model = sb3.DQN("MultiInputPolicy", env, replay_buffer_class=sb3.HerReplayBuffer, **settings)
    assert learns(model, 60)
    batch = model.replay_buffer.sample(100)
    goals = [batch.next_observations[key] for key in ("achieved_goal", "desired_goal")]
    reached = (goals[0] == goals[1]).all(dim=1)
    assert reached.any()
    assert (batch.rewards[:, 0] == 0).tolist() == reached.tolist()
