"""Environments that bend their API as far as the libraries' own tools allow, and past that."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo.test import parallel_api_test

import fsc_wrappers as fsc
from support import fronts
from support.fronts import every_front, every_own_front
from support.scripted import ScriptedGym, ScriptedParallel, constant_script
from support.small_envs import Counter, Sacrifice

TWO, ONE_REAL = spaces.Discrete(2), spaces.Box(0, 9, (1,))
BOTH = {"a": 0, "b": 0}


class WithCommon(Sacrifice):
    def reset(self, seed=None, options=None):
        seen, infos = super().reset()
        return seen | {"common": "map"}, infos | {"common": {"round": 0}}

    def step(self, actions):
        seen, rewards, *flags, infos = super().step(actions)
        return seen | {"common": "map"}, rewards, *flags, infos | {"common": {"round": self.t}}


@every_own_front
def test_a_key_that_is_no_agents_changes_nothing(front):
    ours, expected = (list(front(x, [BOTH] * 3, reward="sum")) for x in (WithCommon, Sacrifice))
    assert ours == expected


def test_a_key_that_is_no_agents_passes_through():
    env = fsc.wrap(WithCommon())
    assert env.reset()[0]["common"] == "map"
    seen, *_, infos = env.step({"a": 1, "b": 0})
    assert (seen["common"], infos["common"]) == ("map", {"round": 1})
    assert list(env.step({"b": 0})[0]) == ["b", "common"]


@pytest.mark.filterwarnings("ignore:.*was dead last turn", "ignore:Agent was given")
def test_pettingzoos_check_allows_such_a_key():
    env = fsc.wrap(WithCommon())
    parallel_api_test(env, 10)
    assert not env.agents


class CommonReward(Sacrifice):
    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, rewards | {"common": 99.0}, *rest


@pytest.mark.parametrize("front", [fronts.make, fronts.make_vec, fronts.make_batched])
def test_a_reward_that_is_no_agents_does_not_count_in_a_mean(front):
    *_, last = front(CommonReward, [{"a": 1, "b": 0}] * 3, reward="mean")
    assert last.rewards["b"] == 10


@every_front
@pytest.mark.parametrize("values", [(0.0, 1.0, 2.0), (0, [1], np.float64(2))])
def test_a_number_stands_for_a_box_of_one(front, values):
    script = constant_script("ab", ONE_REAL, TWO, values)
    *_, last = front(ScriptedParallel, [BOTH] * 2, script=script)
    assert last.known["a"]["observation"] == [2]
    assert [record["observation"] for record in last.known["a"]["local"]] == [[0], [1]]


@every_own_front
def test_a_single_agent_may_see_a_number_and_then_none(front):
    script = constant_script("a", ONE_REAL, TWO, [3.0, 4.0, None])
    *_, last = front(ScriptedGym, [{"agent": 1}] * 2, script=script)
    assert last.known["agent"]["local"] == [{"observation": [x], "action": 1} for x in (3, 4)]


@every_own_front
@pytest.mark.parametrize("space", [spaces.Discrete(9), spaces.Dict(x=spaces.Discrete(9))])
def test_the_last_observations_may_be_none(front, space):
    value = 3 if space.shape == () else {"x": 3}
    script = constant_script("ab", space, TWO, [value, None])
    _, last = front(ScriptedParallel, [BOTH], script=script, window=1)
    assert last.known["b"]["local"] == [{"observation": value, "action": 0}]


def test_none_as_the_final_observation_of_a_gymnasium_vector():
    script = constant_script("a", spaces.Discrete(9), TWO, [3, None])
    envs = fsc.wrap(SyncVectorEnv([lambda: ScriptedGym(script)], autoreset_mode="SameStep"))
    envs.reset()
    (final,) = envs.step(np.array([1]))[4]["final_obs"]
    assert envs.describe(final)["local"] == [None, {"observation": 3, "action": 1}]


@every_own_front
def test_none_in_the_middle_of_an_episode_is_refused(front):
    script = constant_script("ab", ONE_REAL, TWO, [1.0, None, 1.0])
    with pytest.raises(ValueError, match="agent 'a': observation"):
        list(front(ScriptedParallel, [BOTH], script=script))


@pytest.mark.parametrize("workers", [0, 2])
def test_the_final_observation_and_info_survive_a_reused_array(workers):
    envs = fsc.make_vec(Counter, 2, autoreset_mode="SameStep", workers=workers)
    envs.reset()
    *_, (seen, _, _, _, infos) = [envs.step(np.zeros(2, int)) for _ in range(3)]
    assert [envs.describe(x)["observation"].item() for x in infos["final_obs"]] == [3, 3]
    assert infos["final_info"]["shown"].tolist() == [[3], [3]]
    assert envs.describe(seen[0])["observation"] == 0
    envs.close()


@every_own_front
def test_a_window_survives_a_reused_array(front):
    *_, last = front(Counter, [{"agent": 0}] * 3)
    known = last.known["agent"]
    assert [x["observation"] for x in (*known["local"], known)] == [[1], [2], [3]]


@every_own_front
@pytest.mark.parametrize("value", [np.zeros((2, 2)), "prod", None, {"step": 1}])
def test_an_attribute_named_env_may_be_anything(front, value):
    def build():
        env = Counter()
        env.env = value
        return env

    _, step = front(build, [{"agent": 0}], horizon=2)
    assert step.rewards == {"agent": 10}


def old(kind, method):
    class Old(kind):
        def reset(self, seed=None, options=None):
            result = super().reset(seed=seed)
            return result[0] if method == "reset" else result

        def step(self, actions):
            seen, rewards, ended, _, infos = super().step(actions)
            return seen, rewards, ended, infos

    return Old()


@every_own_front
@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.parametrize(("kind", "actions"), [(Counter, {"agent": 0}), (Sacrifice, BOTH)])
@pytest.mark.parametrize(
    ("method", "message"), [("step", "returned four values"), ("reset", "and a dict of infos")]
)
def test_the_old_api_is_named(front, horizon, kind, actions, method, message):
    with pytest.raises(TypeError, match=message):
        list(front(lambda: old(kind, method), [actions], horizon=horizon))


@every_own_front
def test_a_real_action_for_a_box_of_whole_numbers_is_remembered_rounded(front):
    script = constant_script("a", TWO, spaces.Box(0, 5, (2,), np.int32), [0, 0])
    _, step = front(ScriptedGym, [{"agent": np.float32([1.2, 3.7])}], script=script, window=1)
    assert step.known["agent"]["local"] == [{"observation": 0, "action": [1, 4]}]
