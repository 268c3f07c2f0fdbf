"""Saved policies on environments as users write them."""

import copy
import enum
import json
import pickle
import random
from functools import partial

import gymnasium
import numpy as np
import pytest
import safetensors
import torch
from gymnasium import spaces

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines import evaluate, load
from support.learner_envs import Scripted
from support.small_envs import Sacrifice

each_learner = pytest.mark.parametrize("algo", ["trpo", "tabular"])


@pytest.fixture
def train(tmp_path):
    return partial(fsc_baselines.train, out=tmp_path / "run", total_timesteps=300, eval_episodes=20)


class Subclass(spaces.Discrete):
    pass


class Spaced(Scripted):
    def __init__(self, space):
        super().__init__()
        self.observation_space = space
        space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), super().reset()[1]

    def step(self, action):
        return self.observation_space.sample(), *super().step(action)[1:]


def strict_json(path):
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()["fsc"], parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, dtype=np.int32) if gymnasium.__version__ >= "1.2" else Subclass(2),
        Subclass(3),
        spaces.Box(np.float32([-0.0, 0.0]), 1),
        spaces.Box(-np.inf, np.inf, (2,)),
        spaces.Box(np.float32([-np.inf, 0]), np.float32([0, np.inf])),
        spaces.MultiDiscrete(np.arange(2, 40), dtype=np.int8),
    ],
    ids=str,
)
def test_a_policy_accepts_its_own_environment_and_is_stored_as_strict_json(train, space):
    run = train(partial(Spaced, space)).out
    assert evaluate(run, env=partial(Spaced, space), episodes=2).mean_return == 2
    assert strict_json(run / "policy.safetensors")["format"] == 3


def test_a_large_automaton_is_stored_as_an_array(train):
    table = np.random.default_rng(0).integers(20_000, size=(20_000, 720))
    build = partial(Spaced, spaces.Discrete(720))
    run = train(build, local=fsc.Automaton(table), algo="tabular").out
    assert np.array_equal(load(run).options["local"].table, table)
    assert len(str(strict_json(run / "policy.safetensors"))) < 2000
    assert (run / "run.json").stat().st_size < 5000
    assert fsc_baselines.train(build, out=run, resume=True, total_timesteps=600).steps >= 600


@each_learner
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_policy_acts_as_the_policy_does(train, algo, clone):
    policy = load(train("matiger", algo=algo).out)
    observations = policy.wrap(fsc.make_game("matiger")).reset(seed=0)[0]
    policy.act(observations)
    twin = clone(policy)
    assert [twin.act(observations) for _ in range(9)] == [
        policy.act(observations) for _ in range(9)
    ]


def test_a_key_that_is_no_agent_is_passed_over(train):
    policy = load(train("mabc").out)
    observations = policy.wrap(fsc.make_game("mabc")).reset(seed=0)[0]
    assert list(policy.act({**observations, "common": 3}, infos={"common": 1})) == ["0", "1"]
    with pytest.raises(ValueError, match="unknown agent 'x'"):
        policy.act({"x": observations["0"]})


class Side(enum.Enum):
    a, b = 1, 2


class Enumerated(Sacrifice):
    def __init__(self):
        self.inner = Sacrifice()
        super().__init__()
        self.possible_agents = list(Side)

    def _named(self, result):
        self.agents = [Side[x] for x in self.inner.agents]
        return tuple({Side[agent]: x for agent, x in part.items()} for part in result)

    def reset(self, seed=None, options=None):
        return self._named(self.inner.reset())

    def step(self, actions):
        return self._named(self.inner.step({agent.name: x for agent, x in actions.items()}))


def test_agents_may_be_enums(train):
    options = {"teams": [list(Side)], "neighbours": {Side.a: [Side.b]}}
    result = train(Enumerated, **options, local={Side.b: fsc.last_seen(4)})
    policy = load(result.out)
    assert list(policy.act(policy.wrap(Enumerated()).reset()[0])) == list(Side)
    assert list(evaluate(result.out, env=Enumerated).agent_returns) == ["Side.a", "Side.b"]
    assert fsc_baselines.train(Enumerated, out=result.out, resume=True, **options).steps >= 300


class Guarded(gymnasium.Env):
    """Allows one value of each part of the action, and gives the mask in the form `where`."""

    action_space = spaces.Dict(go=spaces.Discrete(3), say=spaces.Discrete(3))

    def __init__(self, where):
        self._where, self.observation_space = where, spaces.Discrete(1)
        if where == "observation":
            masks = spaces.Dict([(x, spaces.MultiBinary(3)) for x in ("say", "go")])
            self.observation_space = spaces.Dict(observation=spaces.Discrete(1), action_mask=masks)
        if where == "method":
            type(self).action_masks = lambda env: np.concatenate([env.mask["go"], env.mask["say"]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = {x: np.eye(3, dtype=np.int8)[self.np_random.integers(3)] for x in ("say", "go")}
        if self._where == "nothing allowed":
            self.mask["go"][:] = 0
        if self._where == "observation":
            return {"observation": 0, "action_mask": self.mask}, {}
        return 0, {} if self._where == "method" else {"action_mask": self.mask}

    def step(self, action):
        assert all(self.mask[name][value] for name, value in action.items())
        observation, info = self.reset()
        return observation, 1.0, True, False, info


@each_learner
@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_a_mask_is_obeyed_wherever_it_is(train, algo, where):
    build = partial(type("Own", (Guarded,), {}), where)
    policy = load(train(build, algo=algo).out)
    env = policy.wrap(build())
    for seed in range(10):
        observation, info = env.reset(seed=seed)
        masks = env.unwrapped.action_masks() if where == "method" else None
        assert env.step(policy.act(observation, infos=info, masks=masks))[1] == 1


@each_learner
def test_a_mask_that_forbids_everything_names_the_agent(train, algo):
    with pytest.raises(ValueError, match=r"agent 'agent'.*forbids every action"):
        train(partial(Guarded, "nothing allowed"), algo=algo)


class Unseeded(Scripted):
    def __init__(self):
        super().__init__()
        self._bonus = np.random.rand()  # noqa: NPY002

    def step(self, action):
        observation, _, *rest = super().step(action)
        noise = np.random.rand() + random.random() + float(torch.rand(()))  # noqa: NPY002
        return observation, self._bonus + action * noise, *rest


def test_one_seed_gives_one_result_though_the_environment_draws_from_global_streams(tmp_path):
    before = random.getstate(), torch.get_rng_state().tolist()
    first, second, other = (
        fsc_baselines.train(Unseeded, seed=seed, total_timesteps=1000, out=tmp_path / str(number))
        for number, seed in enumerate((0, 0, 1))
    )
    assert first.mean_return == second.mean_return != other.mean_return
    assert evaluate(first.out, env=Unseeded) == evaluate(first.out, env=Unseeded)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before


def test_a_table_played_past_its_horizon_reports_its_unknown_states(tmp_path, fsc_command):
    fsc_baselines.solve("dectiger", horizon=2, window=3, stop_at=-4, out=tmp_path)
    assert evaluate(tmp_path, episodes=100, exact=False).unknown_share == 0
    assert evaluate(tmp_path, episodes=100, exact=False, horizon=4).unknown_share == 0.5
    assert "50% of the actions were random" in fsc_command("eval", tmp_path, "--horizon", 4)[1]


def test_each_agents_return_is_printed_where_they_differ(tmp_path, fsc_command):
    flags = ("--total-timesteps", 300, "--teams", '[["a"], ["b"]]', "--out", tmp_path)
    printed = fsc_command("train", "support.small_envs:Sacrifice", *flags)[1]
    assert all(words in printed for words in ("teams a | b", "agent a: ", "agent b: "))


def test_a_pettingzoo_function_is_shown_with_its_scene(train):
    from fsc_baselines.report.episodes import play_episode
    from fsc_baselines.report.figures import figure
    from fsc_baselines.runs.evaluation import open_run

    run = train("mpe2.simple_v3:parallel_env", horizon=2, num_envs=2, total_timesteps=4).out
    policy, factory, _ = open_run(run, None, None, None, None, {})
    first, *_ = play_episode(policy, factory, seed=0, greedy=False)
    with figure(None, 2, 2) as drawing:
        first.paint(axes := drawing.add_subplot())
        assert axes.images[0].get_array().std() > 0
