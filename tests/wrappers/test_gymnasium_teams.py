"""Teams inside a Gymnasium environment."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import fsc_wrappers as fsc
from support.fronts import every_own_front, make, make_batched, make_vec

NINE = spaces.Discrete(9)


class Team(gymnasium.Env):
    """Agent k sees k plus the step number. `outcomes[t]` gives step t's reward and end flag."""

    def __init__(self, keys=2, declares="n_agents", outcomes=(([1, 2], False),) * 3, info=None):
        self.keys, self.outcomes, self.info = keys, outcomes, info or {}
        is_tuple = isinstance(keys, int)
        space = spaces.Tuple([NINE] * keys) if is_tuple else spaces.Dict([(x, NINE) for x in keys])
        self.observation_space = self.action_space = space
        if declares:
            setattr(self, declares, len(space))

    def _seen(self):
        seen = tuple(self.t + k for k in range(len(self.action_space)))
        return seen if isinstance(self.keys, int) else dict(zip(self.keys, seen))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self._seen(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        return self._seen(), *self.outcomes[self.t - 1], False, self.info


@every_own_front
@pytest.mark.parametrize(
    ("settings", "agents"),
    [
        ({}, "01"),
        ({"declares": "num_agents", "keys": "yx"}, "yx"),
        ({"declares": None, "multi_agent": True}, "01"),
    ],
)
def test_each_agent_has_its_own_memory(front, settings, agents):
    _, step = front(Team, [dict(zip(agents, (5, 6)))], window=1, **settings)
    assert step.rewards == dict(zip(agents, (1, 2)))
    for k, agent in enumerate(agents):
        own = [{"observation": k, "action": 5 + k}]
        assert step.known[agent] == {
            "observation": k + 1,
            "local": own,
            "shared": {},
            "agent": agent,
        }


@every_own_front
def test_a_team_that_is_not_declared_is_asked_about(front):
    with pytest.raises(ValueError, match=r"multi_agent=True .* or multi_agent=False"):
        list(front(Team, [], declares=None))


@every_own_front
def test_multi_agent_false_gives_one_agent(front):
    (first,) = front(Team, [], multi_agent=False, window=0)
    assert first.known == {"agent": {"observation": [0, 1], "local": [], "shared": {}}}


@every_own_front
def test_multi_agent_true_needs_an_entry_for_each_agent(front):
    with pytest.raises(ValueError, match="Tuples of one length"):
        list(front("CartPole-v1", [], multi_agent=True))


@pytest.mark.parametrize(
    ("keys", "given", "paid"),
    [
        (2, [1, 2], [3, 3]),
        (2, np.array([1.0, 2.0]), np.array([3.0, 3.0])),
        ("yx", {"x": 1, "y": 2}, {"x": 3, "y": 3}),
        (2, 2.0, 4.0),
    ],
)
def test_wrap_keeps_the_form_of_observations_and_rewards(keys, given, paid):
    inner = Team(keys, outcomes=[(given, False)])
    env = fsc.wrap(inner, reward="sum")
    env.reset()
    seen, reward, *_ = env.step(env.action_space.sample())
    assert type(env.observation_space) is type(inner.observation_space)
    assert env.observation_space.contains(seen)
    assert type(reward) is type(paid)
    np.testing.assert_equal(reward, paid)


@pytest.mark.parametrize("front", [make, make_vec, make_batched])
def test_an_agent_whose_own_flag_is_set_falls_silent_and_is_still_paid(front):
    outcomes = [([0, 0], [True, False]), ([0, 10], [True, True])]
    *_, last = front(Team, [{"0": 1, "1": 1}] * 2, outcomes=outcomes, reward="sum")
    assert last.known["1"]["shared"] == {"0": [{"observation": 0}, None]}
    assert last.rewards == {"0": 10, "1": 10}


@pytest.mark.parametrize("front", [make_vec, make_batched])
def test_a_team_of_one_may_give_lists(front):
    *_, last = front(Team, [{"0": 1}] * 2, keys=1, outcomes=[([1], [False])] * 2)
    assert (last.known["0"]["observation"], last.rewards) == (2, {"0": 1})


def test_each_agent_gets_its_own_mask():
    masks = np.eye(9, dtype=np.int8)[[3, 4]]
    env = fsc.make_batched(Team, info={"action_mask": tuple(masks)})
    env.reset()
    assert env.action_masks()[0].tolist() == [masks.tolist()]


def test_a_vector_of_teams():
    inner = SyncVectorEnv([lambda: Team(outcomes=[(1.0, False)])] * 3)
    envs = fsc.wrap(inner, window=1, share="actions")
    envs.reset()
    seen = envs.step((np.array([1, 2, 3]), np.array([4, 5, 6])))[0]
    assert envs.observation_space.contains(seen)
    known = envs.describe("0", seen[0][2])
    assert (known["observation"], known["shared"]) == (1, {"1": [{"action": 6}]})
