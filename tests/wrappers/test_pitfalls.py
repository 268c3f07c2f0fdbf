"""Faults that history wrappers are known for, in every API and encoding where they can arise."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import parallel_to_aec
from pettingzoo.utils.wrappers import MultiEpisodeEnv, MultiEpisodeParallelEnv

import fsc_wrappers as fsc
from support.drivers import AEC, APIS, ENCODINGS, TEAM_APIS, Gym, GymVector, Parallel, Vector
from support.naive import plain
from support.scripted import Script, ScriptedGym, ScriptedParallel, constant_script

every_api = pytest.mark.parametrize("api", APIS)
every_team_api = pytest.mark.parametrize("api", TEAM_APIS)
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)
FIVE = spaces.Discrete(5)


def team_of(api):
    return "ab" if api in TEAM_APIS else "a"


def scribble(value):
    if isinstance(value, dict):
        for part in value.values():
            scribble(part)
    elif isinstance(value, np.ndarray):
        value[...] = 77


def counting(agents, steps=4, **rest):
    actions = [dict.fromkeys(agents, 2)] * steps
    return constant_script(agents, FIVE, FIVE, range(steps + 1), actions=actions, **rest)


@every_api
@every_encoding
@pytest.mark.parametrize("in_dict", [False, True])
def test_reused_arrays_and_scribbled_outputs_change_nothing(api, encoding, in_dict):
    box = spaces.Box(0, 9, (1,), np.int64 if encoding == "index" else np.float32)
    shape = (lambda x: {"x": x}) if in_dict else (lambda x: x)
    values = [shape(np.array([x], box.dtype)) for x in (1, 2, 3, 4)]
    agents = team_of(api)
    script = constant_script(agents, spaces.Dict(x=box) if in_dict else box, box, values)
    driver = api(script, reuses=True, window=3, encoding=encoding)
    action = np.zeros(1, box.dtype)
    kept = [driver.reset()]
    copies = [copy.deepcopy(kept[0])]
    for t in (1, 2, 3):
        action[0] = 4 + t
        kept.append(driver.step(dict.fromkeys(agents, action)))
        copies.append(copy.deepcopy(kept[-1]))
        if t == 1:
            scribble(kept[1]["a"])
            copies[1]["a"] = kept[1]["a"]
    action[0] = 0
    assert plain(kept) == plain(copies)
    described = plain(driver.describe("a", kept[3]["a"]))
    assert described["local"] == [{"observation": shape([t]), "action": [4 + t]} for t in (1, 2, 3)]
    for window in described["shared"].values():
        assert window == [{"observation": shape([t])} for t in (1, 2, 3)]


@every_api
@every_encoding
@pytest.mark.parametrize("steps", [2, 4], ids=["midway", "at the end"])
def test_a_reset_leaves_a_fresh_wrapper(api, encoding, steps):
    script = counting(team_of(api))
    options = {"encoding": encoding, "delay": 3, "share": "both", "clock": 3}
    used = api(script, **options)
    used.reset()
    for actions in script.actions[:steps]:
        used.step(actions)
    assert plain(used.play()) == plain(api(script, **options).play())


@every_api
@every_encoding
@pytest.mark.parametrize("space", [FIVE, spaces.MultiBinary(1), spaces.Box(0, 1, (1,))])
def test_zeros_differ_from_an_empty_slot(api, encoding, space):
    if encoding == "index" and isinstance(space, spaces.Box):
        space = spaces.Box(0, 1, (1,), np.int64)
    agents, zero = team_of(api), np.zeros(space.shape, space.dtype)[()]
    script = constant_script(
        agents, space, space, [zero] * 3, actions=[dict.fromkeys(agents, zero)]
    )
    windows = [{"share": "none"}] + [{"window": 0, "shared_window": 1}] * (len(agents) > 1)
    for options in windows:
        first, second = api(script, encoding=encoding, **options).play()
        assert plain(first["a"]) != plain(second["a"])


def coming_and_going(lives, steps):
    observations = [
        {agent: t % 5 for agent, (first, last) in lives.items() if first <= t <= last}
        for t in range(steps + 1)
    ]
    return Script(dict.fromkeys(lives, FIVE), dict.fromkeys(lives, FIVE), observations)


def heard(driver, observations, sender):
    window = driver.describe("a", observations["a"])["shared"][sender]
    return [record and record["observation"] for record in window]


@every_team_api
@every_encoding
def test_an_agent_that_left_is_heard_out_and_then_silent(api, encoding):
    driver = api(coming_and_going({"a": (0, 5), "b": (0, 1)}, 5), delay=2, encoding=encoding)
    driver.reset()
    windows = [heard(driver, driver.step({"a": 1, "b": 3}), "b") for _ in range(4)]
    assert windows == [[None, None], [None, 0], [0, None], [None, None]]
    if api is Parallel:
        assert driver.env.unwrapped.received[1:] == [{"a": 1}] * 3


@every_team_api
@every_encoding
def test_an_agent_that_joins_has_no_past(api, encoding):
    driver = api(coming_and_going({"a": (0, 5), "c": (2, 5)}, 5), encoding=encoding)
    driver.reset()
    seen = [driver.step({"a": 1, "c": 3}) for _ in range(3)]
    assert [heard(driver, x, "c") for x in seen] == [[None, None], [None, None], [None, 2]]
    assert driver.describe("c", seen[1]["c"])["local"] == [None, None]
    assert driver.describe("c", seen[2]["c"])["local"] == [None, {"observation": 2, "action": 3}]


MASKS = [np.array(mask, np.int8) for mask in ([1, 0], [0, 1], [1, 1])]


@every_api
@every_encoding
@pytest.mark.parametrize("key", ["observation", "board"])
def test_a_mask_in_the_observation_stays_current(api, encoding, key):
    space = spaces.Dict({key: FIVE, "action_mask": spaces.Box(0, 1, (2,), np.int8)})
    agents = team_of(api)
    values = [{key: t, "action_mask": mask} for t, mask in enumerate(MASKS)]
    script = constant_script(agents, space, spaces.Discrete(2), values)
    script.actions = [dict.fromkeys(agents, u) for u in (0, 1)]
    driver = api(script, reuses=True, encoding=encoding)
    assert driver.space("a")["action_mask"] == space["action_mask"]
    for observations, mask in zip(driver.play(), MASKS, strict=True):
        np.testing.assert_array_equal(observations["a"]["action_mask"], mask, strict=True)
        assert "action_mask" not in str(driver.describe("a", observations["a"]))


@every_api
@every_encoding
def test_a_mask_in_the_info_stays_current(api, encoding):
    agents = team_of(api)
    infos = [{agent: {"action_mask": mask} for agent in agents} for mask in MASKS]
    script = constant_script(agents, FIVE, spaces.Discrete(2), range(3), infos=infos)
    driver = api(script, encoding=encoding)
    driver.reset()
    np.testing.assert_array_equal(driver.infos["a"]["action_mask"], MASKS[0], strict=True)
    driver.step(dict.fromkeys(agents, 0))
    np.testing.assert_array_equal(driver.infos["a"]["action_mask"], MASKS[1], strict=True)


@every_api
@every_encoding
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("memory", [None, fsc.last_seen(5)], ids=["window", "automaton"])
def test_a_clone_goes_on_identically_and_alone(api, encoding, clone, memory):
    script = counting(team_of(api))
    driver = api(script, encoding=encoding, delay=2, local=memory)
    unstarted = clone(driver)
    expected = plain(driver.play())
    assert plain(unstarted.play()) == expected
    driver.reset()
    driver.step(script.actions[0])
    midway = clone(driver)
    driver.step(dict.fromkeys(script.agents, 4))
    assert plain([midway.step(actions) for actions in script.actions[1:]]) == expected[2:]
    with pytest.raises(AttributeError):
        _ = midway.env.no_such_attribute


@every_api
@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_bounds_follow_the_layout_and_admit_the_padding(api, encoding):
    box = spaces.Box(np.float32([1, 100]), np.float32([2, 101]))
    script = constant_script("a", box, FIVE, [box.low, box.high, box.low], actions=[{"a": 0}] * 2)
    driver = api(script, encoding=encoding)
    space = driver.space("a")
    if encoding == "flat":
        assert space.low.tolist() == [1, 100, 0, 0, 0, 0] + [0] * 10
        assert space.high.tolist() == [2, 101] * 3 + [1] * 10
    else:
        assert space["observation"] == box
        assert space["local/observation"].low.tolist() == [[0, 0]] * 2
        assert space["local/observation"].high.tolist() == [[2, 101]] * 2
    assert all(space.contains(observations["a"]) for observations in driver.play())


@every_api
@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("remember_rewards", [False, True])
def test_an_action_past_its_bounds_is_remembered_at_the_bound(api, encoding, remember_rewards):
    agents, box = team_of(api), spaces.Box(-1, 1, (2,))
    action = np.float32([3, -0.5])
    script = constant_script(agents, FIVE, box, [0] * 3, actions=[dict.fromkeys(agents, action)])
    driver = api(script, encoding=encoding, share="both", remember_rewards=remember_rewards)
    observation = driver.play()[1]["a"]
    assert driver.space("a").contains(observation)
    assert driver.describe("a", observation)["local"][1]["action"].tolist() == [1, -0.5]
    if api in (Parallel, AEC):
        assert driver.env.unwrapped.received[0]["a"].tolist() == [3, -0.5]


@pytest.mark.parametrize("api", [Parallel, AEC])
@every_encoding
def test_both_ways_to_read_a_space_give_the_same_object(api, encoding):
    env = api(counting("ab"), encoding=encoding).env
    for agent in "ab":
        space = env.observation_space(agent)
        assert space is env.observation_spaces[agent] is env.observation_space(agent)
        assert space != FIVE
        assert env.action_space(agent) is env.action_spaces[agent]


@every_team_api
@every_encoding
def test_a_shared_slot_has_its_senders_space(api, encoding):
    box = spaces.Box(0, 9, (2,), np.int64 if encoding == "index" else np.float32)
    seen = {"a": np.array([3, 4], box.dtype), "b": 6}
    script = Script(
        {"a": box, "b": spaces.Discrete(7)},
        {"a": spaces.Discrete(3), "b": FIVE},
        [seen] * 3,
        [{"a": 2, "b": 4}],
    )
    driver = api(script, window=1, share="both", encoding=encoding)
    last = driver.play()[1]
    assert encoding == "index" or driver.space("a") != driver.space("b")
    assert {agent: plain(driver.describe(agent, last[agent])["shared"]) for agent in "ab"} == {
        "a": {"b": [{"observation": 6, "action": 4}]},
        "b": {"a": [{"observation": [3, 4], "action": 2}]},
    }


@every_encoding
def test_gymnasiums_autoreset_inside_starts_a_fresh_history(encoding):
    inner = gymnasium.wrappers.Autoreset(ScriptedGym(counting("a", steps=2)))
    env = fsc.wrap(inner, encoding=encoding)
    seen = [env.reset()[0]] + [env.step(2)[0] for _ in range(5)]
    assert plain(seen[3:]) == plain(seen[:3])


@pytest.mark.parametrize("api", [Parallel, Gym])
def test_a_step_after_the_end_is_refused(api):
    driver = api(counting("a"))
    driver.play()
    with pytest.raises((RuntimeError, gymnasium.error.ResetNeeded), match="put the memory inside"):
        driver.step({"a": 0})


def test_wrappers_that_hide_the_end_of_an_episode_are_refused():
    parallel = ScriptedParallel(counting("ab"))
    for env in (
        MultiEpisodeParallelEnv(parallel, 2),
        MultiEpisodeEnv(parallel_to_aec(parallel), 2),
    ):
        with pytest.raises(ValueError, match="history would cross episodes"):
            fsc.wrap(env)


@pytest.mark.parametrize("api", [Parallel, Gym, GymVector, Vector, AEC])
def test_a_step_before_reset_is_refused(api):
    env = api(counting("a")).env
    with pytest.raises((RuntimeError, gymnasium.error.ResetNeeded, AssertionError), match="reset"):
        env.step({Parallel: {"a": 0}, Vector: {"a": [0, 0]}, GymVector: [0, 0]}.get(api, 0))
