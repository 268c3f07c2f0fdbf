"""What the learners optimise and report, on problems whose answers are known."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.offsets import RewardOffsets
from fsc_baselines.runs.folder import RunFolder
from support.learner_envs import Scripted
from support.optional import optional
from support.small_envs import Sacrifice

each_learner = pytest.mark.parametrize("algo", ["trpo", "tabular"])


@pytest.fixture
def train(tmp_path):
    return partial(fsc_baselines.train, out=tmp_path / "run")


@each_learner
@pytest.mark.parametrize("settings", [{}, {"window": 0, "share": "none", "batch_steps": 64}])
def test_an_agent_leaves_if_its_team_then_earns_more(train, algo, settings):
    result = train(Sacrifice, reward="sum", algo=algo, total_timesteps=15_000, **settings)
    assert result.agent_returns == pytest.approx({"a": 10, "b": 10}, abs=0.3)


@each_learner
def test_with_its_own_reward_it_stays(train, algo):
    result = train(Sacrifice, algo=algo, total_timesteps=10_000)
    assert result.agent_returns == pytest.approx({"a": 1, "b": 0}, abs=0.2)


def test_a_teams_return_is_the_sum_of_all_that_its_agents_earn(train):
    optional("posggym")
    driving = {"env": "posggym:Driving-v1", "env_kwargs": {"num_agents": 4}, "window": 0}
    untrained = train(**driving, total_timesteps=1, target_kl=1e-12, eval_episodes=1, num_envs=1)
    own, team = (
        fsc_baselines.evaluate(untrained.out, episodes=16, reward=x) for x in ("individual", "sum")
    )
    assert team.mean_return == pytest.approx(sum(own.agent_returns.values()))
    assert own.mean_return < 0


class Patience(gymnasium.Env):
    """Take 1 at the first step, or 2 at the last."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self, length, terminates):
        self._length, self._terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        self._step = 0
        return 0, {}

    def step(self, action):
        self._step += 1
        if self._step == 1:
            self._waits = bool(action)
        is_last = self._step == self._length
        reward = 2.0 * is_last if self._waits else float(self._step == 1)
        return 1 + self._waits, reward, is_last and self._terminates, is_last, {}


@pytest.mark.parametrize(
    ("algo", "length", "terminates", "is_declared"),
    [
        ("trpo", 5, True, True),
        ("tabular", 5, True, True),
        ("trpo", 5, False, False),
        ("trpo", 100, True, True),
        ("trpo", 30, True, True),
        ("ppo", 30, True, True),
    ],
)
def test_the_default_discount_does_not_favour_early_rewards(
    train, algo, length, terminates, is_declared
):
    def build():
        env = Patience(length, terminates)
        return gymnasium.wrappers.TimeLimit(env, length) if is_declared else env

    settings = {"gae_lambda": 1.0, "batch_steps": 32 * length} if length > 50 else {}
    result = train(build, algo=algo, window=0, total_timesteps=1200 * length, **settings)
    assert result.mean_return > 1.9


class Lottery(gymnasium.Env):
    """Actions do nothing. A tenth of the episodes pay 1 and last 2 steps; the rest last 50."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._wins = self.np_random.random() < 0.1
        self._left = 2 if self._wins else 50
        return 0, {}

    def step(self, action):
        self._left -= 1
        return 0, float(self._wins and not self._left), not self._left, False, {}


@each_learner
def test_a_curve_does_not_count_short_episodes_too_often(train, algo):
    result = train(Lottery, algo=algo, window=0, num_envs=200, total_timesteps=60_000)
    rows = [row for row in RunFolder(result.out).metrics() if "return" in row]
    assert len(rows) >= 5
    assert [row["return"] for row in rows] == pytest.approx([0.1] * len(rows), abs=0.07)


class Duel(ParallelEnv):
    """One step, in which the first player wins by playing 1."""

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["first", "second"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        won, self.agents = float(actions["first"]), []
        seen, over, cut = (dict.fromkeys(actions, x) for x in (0, True, False))
        return seen, {"first": won, "second": -won}, over, cut, {}


def test_a_zero_sum_game_reports_each_agents_return(tmp_path):
    swept = fsc_baselines.sweep(Duel, seeds=1, total_timesteps=5000, out=tmp_path, workers=1)
    (run,) = tmp_path.glob("*/seed-0")
    expected = pytest.approx([1, -1], abs=0.05)
    assert list(RunFolder(run).result()["agent_returns"].values()) == expected
    assert list(fsc_baselines.evaluate(run, env=Duel).agent_returns.values()) == expected
    assert [RunFolder(run).metrics()[-1][f"return/{x}"] for x in ("first", "second")] == expected
    assert [swept.summary[0][f"return_iqm/{x}"] for x in ("first", "second")] == expected


class Faint(gymnasium.Env):
    """Shows a bit on top of `level`, and pays 1 more, times `unit`, for the one shown `lag` ago."""

    action_space = spaces.Discrete(2)

    def __init__(self, level=0.0, dtype=np.float32, base=0.0, unit=1.0, lag=0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), dtype)
        self._level, self._base, self._unit, self._lag = level, base, unit, lag

    def _show(self):
        self._bits.append(int(self.np_random.integers(2)))
        return np.array([self._level + self._bits[-1]], self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._bits = []
        return self._show(), {}

    def step(self, action):
        is_right = action == self._bits[max(len(self._bits) - 1 - self._lag, 0)]
        return self._show(), self._base + self._unit * is_right, len(self._bits) == 5, False, {}


@pytest.mark.parametrize(
    "scale",
    [
        {"level": 1e5},
        {"level": -1e5, "lag": 1},
        {"level": 1e10, "dtype": np.float64},
        {"base": 1e8},
        {"base": -1e12},
        {"unit": 1e20},
        {"unit": 1e-20},
    ],
    ids=str,
)
def test_learning_does_not_depend_on_scales(train, scale):
    build, base, unit = partial(Faint, **scale), scale.get("base", 0), scale.get("unit", 1)
    result = train(build, window=1, total_timesteps=20_000)
    assert (result.mean_return - 4 * base) / unit > 3.8
    policy = fsc_baselines.load(result.out)
    env = policy.wrap(build())
    for seed in range(6):
        assert env.step(policy.act(env.reset(seed=seed)[0], greedy=True))[1] == base + unit


def test_a_table_learns_from_rewards_on_a_large_base(train):
    build = partial(Faint, dtype=np.int64, base=1e8)
    result = train(build, algo="tabular", window=0, total_timesteps=20_000)
    assert result.mean_return - 4e8 > 3.8


def test_no_offset_is_taken_once_episodes_differ_in_length():
    offsets, rewards = RewardOffsets(1), np.full((2, 1, 1), 1e8)
    assert not offsets.subtract(rewards, np.array([[0], [1], [0]]), True).any()
    assert (offsets.subtract(rewards, np.array([[0], [1], [2]]), True) == 1e8).all()
    assert (offsets.subtract(rewards, np.array([[0], [1], [0]]), True) == 1e8).all()


def test_a_run_records_the_values_that_it_used(train, tmp_path):
    train("mabc", total_timesteps=3000)
    used = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert [used[x] for x in ("gamma", "target_kl", "hidden")] == [0.99, 0.02, [48]]
    assert used["gae_lambda"] == pytest.approx(
        RunFolder(tmp_path / "run").metrics()[-1]["gae_lambda"]
    )
    again = partial(fsc_baselines.train, out=tmp_path / "run", resume=True)
    assert again(gamma=0.99, hidden=(48,), total_timesteps=6000).steps >= 6000
    with pytest.raises(ValueError, match=r"gamma=0\.99, not 0\.9"):
        again(gamma=0.9)


def test_an_environment_that_has_a_memory_gets_no_second(train):
    for env in (fsc.make("mabc", window=1), lambda: fsc.wrap(Scripted(), window=1)):
        with pytest.raises(ValueError, match=r"already has a memory \(window 1"):
            train(env, total_timesteps=1)


def test_alike_agents_share_a_network_whatever_order_their_senders_come_in(train):
    tag = {"env": "mpe2.simple_tag_v4:parallel_env", "share": "observations", "num_envs": 1}
    result = train(**tag, total_timesteps=10, eval_episodes=1)
    assert fsc_baselines.load(result.out).sharing.agents == [[0, 1, 2], [3]]


def test_lbforaging_trains_with_each_agent_on_its_own_observation(train):
    optional("lbforaging")
    name = "lbforaging:Foraging-2s-8x8-2p-2f-coop-v3"
    policy = fsc_baselines.load(train(name, total_timesteps=600, num_envs=4, eval_episodes=4).out)
    assert policy.memory.information == "window 2, nothing shared"
    env, bare = policy.wrap(fsc.make_env(name)), fsc.make_env(name)
    observations, own = env.reset(seed=0)[0], bare.reset(seed=0)[0]
    for _ in range(3):
        actions = policy.act(observations)
        observations, own = env.step(actions)[0], bare.step(actions)[0]
    for agent, observation, expected in zip(policy.memory.agents, observations, own):
        parts = env.describe(agent, observation)
        assert (parts["observation"].tolist(), parts["shared"]) == (expected.tolist(), {})
