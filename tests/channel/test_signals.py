"""A signal is one more part of the action, and of the message."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test
from stable_baselines3 import PPO

import fsc_wrappers as fsc
from fsc_baselines import evaluate, load, solve, train
from support.walkers import Walkers, WalkingTeam

BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize("api", ["parallel", "team", "team vector", "vector"])
@pytest.mark.parametrize(
    ("bare", "wrapped", "action", "played"),
    [
        (spaces.Discrete(3, start=1), spaces.MultiDiscrete([3, 4], start=[1, 0]), [2, 3], 2),
        (spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 3, 4]), [1, 2, 3], [1, 2]),
        (BOX, spaces.Tuple([BOX, spaces.Discrete(4)]), ([0.5, -1], 3), [0.5, -1]),
    ],
)
def test_the_environment_gets_the_action_and_the_others_the_signal(
    api, bare, wrapped, action, played
):
    inner = WalkingTeam(agents=2, actions=bare)
    batch = (
        tuple(np.array([x]) for x in action) if isinstance(action, tuple) else np.array([action])
    )
    if api == "parallel":
        env = fsc.wrap(inner.inner, signals=4)
        space, _, seen = env.action_space("0"), env.reset(), env.step({"0": action, "1": action})
        seen = seen[0]["0"]
    elif api == "team":
        env = fsc.wrap(inner, signals=4)
        space, _, seen = env.action_space[0], env.reset(), env.step((action, action))[0][0]
    elif api == "team vector":
        env = fsc.wrap(gymnasium.vector.SyncVectorEnv([lambda: inner]), signals=4)
        space, _, seen = env.single_action_space[0], env.reset(), env.step((batch, batch))[0][0][0]
    else:
        env = fsc.make_vec(lambda: inner.inner, 1, signals=4)
        space, _, seen = env.action_space("0"), env.reset(), env.step({"0": batch, "1": batch})
        seen = seen[0]["0"][0]
    assert space == wrapped
    assert np.array(inner.inner.received[0]["1"]).tolist() == played
    assert env.describe("0", seen)["shared"] == {"1": [None, {"signal": 3}]}


def test_signals_alone_send_nothing_else_and_bits_count_what_is_sent():
    def sent(source="dectiger", **options):
        memory = fsc.make(source, **options).memory
        return [x for x in memory.groups[0].recorder.message.fields if x != "empty"], memory.bits

    assert sent(signals=4, drop=0.1, delay=2) == (["signal"], 2)
    fields = ["observation", "action", "signal"]
    assert sent(signals=2, share="both") == (fields, pytest.approx(math.log2(3 * 3 * 2)))
    assert sent(signals=0) == sent(share="none") == ([], 0)
    assert sent(window=0)[1] == 0
    assert sent("mpe2.simple_spread_v4:parallel_env", share="observations")[1] == 18 * 32
    information = "window 2, 2 signals shared (delay 1, window 2, 30% lost)"
    assert fsc.make("cue", signals=2, drop=0.3).memory.information == information


def test_pettingzoo_accepts_the_actions_and_the_masks():
    parallel_api_test(fsc.make("matiger", signals=2, drop=0.5), num_cycles=30)
    api_test(fsc.make("pettingzoo.classic.tictactoe.tictactoe:env", signals=3), num_cycles=30)


def test_masks_allow_every_signal_in_vectors_and_in_training(tmp_path):
    venv = fsc.make_sb3("Taxi-v4", 2, signals=2)
    venv.reset()
    masks = venv.action_masks()
    assert (masks.shape, masks[:, 6:].all(), masks[:, :6].all()) == ((2, 8), True, False)
    source = "pettingzoo.classic.tictactoe.tictactoe:env"
    result = train(source, signals=2, total_timesteps=500, eval_episodes=20, out=tmp_path)
    assert result.length >= 5  # an illegal move would end a game at once
    assert sum(result.agent_returns.values()) == pytest.approx(0)


def test_stock_ppo_learns_what_to_say():
    venv = fsc.make_sb3("cue", 64, length=1, signals=2, window=1)
    model = PPO("MlpPolicy", venv, n_steps=16, batch_size=512, learning_rate=3e-3, seed=0)
    model.learn(60_000)
    first = model.predict(venv.reset(), deterministic=True)[0]
    rewards = venv.step(model.predict(venv.step(first)[0], deterministic=True)[0])[1]
    assert rewards.mean() == 1


def test_beside_a_box_sb3_gets_the_signal_as_one_more_number():
    venv = fsc.make_sb3(Walkers, 1, agents=2, actions=BOX, signals=4, window=1)
    assert venv.action_space == spaces.Box(-1, 1, (3,))
    venv.reset()
    seen = venv.step(np.float32([[0, 0, -0.9], [0.5, 1, 0.2]]))[0]
    assert venv.describe("0", seen[0])["shared"] == {"1": [{"signal": 2}]}


@pytest.mark.parametrize("algo", ["trpo", "tabular"])
def test_our_learners_learn_what_to_say(tmp_path, algo):
    settings = {"env_kwargs": {"length": 3}, "total_timesteps": 400_000, "algo": algo}
    result = train("cue", signals=2, out=tmp_path, **settings)
    assert (result.mean_return > 0.98, result.bits) == (True, 1)
    assert evaluate(tmp_path, drop=1.0, gap_seconds=0).value < 0.51


def test_the_solver_weighs_each_pattern_of_loss(tmp_path):
    """One signal carries the cue. If it is lost the listener guesses."""
    settings = {"env_kwargs": {"length": 1}, "signals": 2, "window": 1, "drop": 0.3}
    result = solve("cue", out=tmp_path, stop_at=0.85, **settings)
    assert result.value == pytest.approx(0.7 + 0.3 / 2)
    scored = evaluate(tmp_path, gap_seconds=0.1)
    assert scored.mean_return == pytest.approx(result.value, abs=4 * scored.return_se)
    assert load(tmp_path).options["drop"] == 0.3


@pytest.mark.parametrize("options", [{"delay": 2}, {"remember_rewards": True, "pool": "sum"}])
def test_exact_values_under_loss_agree_with_simulation(tmp_path, options):
    settings = {"horizon": 4, "window": 1, "drop": 0.4, "total_timesteps": 100_000}
    train("dectiger", algo="tabular", out=tmp_path, **settings, **options)
    scored = evaluate(tmp_path, gap_seconds=0, episodes=100_000)
    assert scored.mean_return == pytest.approx(scored.value, abs=4 * scored.return_se)


def test_the_solver_refuses_what_it_cannot_weigh_by_name(tmp_path):
    with pytest.raises(ValueError, match="neighbours that change"):
        solve("mabc", window=1, neighbours=lambda _: {}, out=tmp_path)
    with pytest.raises(ValueError, match="drop acts on 20 links"):
        solve("congestion", env_kwargs={"num_agents": 5}, window=1, drop=0.1, out=tmp_path)
