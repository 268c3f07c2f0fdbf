"""Rewards in every form, and team rewards where agents leave."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils.wrappers import TerminateIllegalWrapper

import fsc_wrappers as fsc
from support import fronts
from support.fronts import every_front, every_gymnasium_front, every_own_front
from support.scripted import ScriptedGym, ScriptedParallel, Turns, constant_script
from support.small_envs import Sacrifice

FIVE = spaces.Discrete(5)
FORMS = {
    "array": lambda x: np.array([x]),
    "scalar array": np.array,
    "column": lambda x: np.array([[x]], np.float32),
    "int8": np.int8,
}


def paying(**rewards):
    return constant_script(rewards, FIVE, FIVE, range(3), rewards=[rewards] * 2)


@every_front
@pytest.mark.parametrize("form", FORMS)
def test_a_reward_may_be_an_array_of_one_number(front, form):
    script = paying(a=FORMS[form](100.0), b=FORMS[form](50.0))
    options = {"reward": "sum", "remember_rewards": True}
    _, step = front(ScriptedParallel, [{"a": 0, "b": 0}], script=script, **options)
    assert step.rewards == {"a": 150, "b": 150}
    assert step.known["a"]["local"][-1]["reward"] == 150


@every_front
def test_arrays_and_numbers_mix(front):
    script = paying(a=np.array([1.0]), b=2)
    _, step = front(ScriptedParallel, [{"a": 0, "b": 0}], script=script, reward="mean")
    assert step.rewards == {"a": 1.5, "b": 1.5}


@every_gymnasium_front
def test_a_single_agent_remembers_a_reward_that_is_an_array(front):
    script = paying(a=np.array(2.0) if front is fronts.gymnasium_vector else np.array([2.0]))
    _, step = front(ScriptedGym, [{"agent": 0}], script=script, remember_rewards=True)
    assert step.known["agent"]["local"][-1]["reward"] == 2


@every_own_front
def test_a_vector_of_rewards_cannot_be_summed(front):
    script = paying(a=np.ones(2), b=np.ones(2))
    with pytest.raises(ValueError, match="agent 'a': a reward is one number"):
        list(front(ScriptedParallel, [{"a": 0, "b": 0}], script=script, reward="sum"))


@pytest.mark.parametrize("front", [fronts.make_vec, fronts.workers, fronts.make_batched])
@pytest.mark.parametrize(("leaves", "paid"), [(1, [0, 0, 10]), (0, [0, 0, 1])])
def test_a_teams_reward_reaches_an_agent_that_left(front, leaves, paid):
    _, *steps = front(Sacrifice, [{"a": leaves, "b": 0}] * 3, reward="sum")
    assert [step.rewards for step in steps] == [{"a": x, "b": x} for x in paid]


@pytest.mark.parametrize(
    ("options", "returns"),
    [({"reward": "sum"}, [10, 10]), ({}, [0, 10]), ({"reward": "sum", "teams": []}, [0, 10])],
)
def test_a_return_is_the_teams(options, returns):
    env = fsc.make_batched(Sacrifice, **options)
    env.reset(seed=0)
    *_, last = [env.step([(np.ones((1, 2, 1), int),)]) for _ in range(3)]
    assert (last.returns.tolist(), last.lengths.tolist()) == ([returns], [3])


class MaskedTurns(Turns):
    def reset(self, seed=None, options=None):
        super().reset()
        self.infos = {agent: {"action_mask": np.int8([1, 1, 0])} for agent in self.agents}


@pytest.mark.parametrize("is_outside", [True, False])
@pytest.mark.parametrize(
    ("options", "returns"),
    [
        ({"reward": "sum"}, {"a": -4, "b": -4}),
        ({"reward": "mean"}, {"a": -2, "b": -2}),
        ({"reward": "sum", "teams": []}, {"a": 1, "b": -5}),
        ({"remember_rewards": True}, {"a": 1, "b": -5}),
    ],
)
def test_the_penalty_for_an_illegal_move_is_paid(is_outside, options, returns):
    def punish(env):
        return TerminateIllegalWrapper(env, illegal_reward=-5)

    inner = MaskedTurns("abab")
    env = punish(fsc.wrap(inner, **options)) if is_outside else fsc.wrap(punish(inner), **options)
    for _ in range(2):
        env.reset()
        earned = {"a": 0, "b": 0}
        for agent in env.agent_iter():
            _, reward, terminated, truncated, _ = env.last()
            earned[agent] += reward
            env.step(None if terminated or truncated else {"a": 0, "b": 2}[agent])
        assert earned == returns
