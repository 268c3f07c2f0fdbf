"""Errors name the agent and the part, and a refused step changes nothing."""

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.drivers import APIS, ENCODINGS, TEAM_APIS, Gym, Parallel, Vector
from support.naive import plain
from support.scripted import Script, constant_script

THREE, PAIR = spaces.Discrete(3), spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
BOX = spaces.Box(0, 1, (2,))
NEST = spaces.Dict({"x": BOX, "y": PAIR})


@pytest.mark.parametrize("api", [Parallel, Gym, Vector])
@pytest.mark.parametrize("space", [spaces.Space((2,)), spaces.Box(0, 1, (0,))])
def test_an_unsupported_space(api, space):
    script = constant_script("a", spaces.Dict({"ok": THREE, "bad": space}), THREE, [])
    with pytest.raises(TypeError, match=r"agent '(a|agent)': observation\['bad'\]"):
        api(script)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("action", [3, -1, 0.5, float("nan"), None, "1", np.array([1, 1])], ids=str)
def test_a_refused_action_leaves_everything_as_it_was(api, encoding, action):
    agents = "ab" if api in TEAM_APIS else "a"
    moves = [dict.fromkeys(agents, 1)] * 3
    script = constant_script(agents, THREE, THREE, [0, 1, 2, 0], actions=moves)
    driver = api(script, encoding=encoding, share="both")
    expected = plain(driver.play())
    driver.reset()
    driver.step(moves[0])
    with pytest.raises(ValueError, match=f"agent '({agents[-1]}|agent)': action"):
        driver.step(moves[1] | {agents[-1]: action})
    assert plain([driver.step(moves[1]), driver.step(moves[2])]) == expected[2:]


GOOD = {"x": BOX.low, "y": (0, 0)}


@pytest.mark.parametrize("api", TEAM_APIS)
@pytest.mark.parametrize(
    ("space", "good", "bad", "message"),
    [
        (THREE, 0, 3, "observation is outside Discrete"),
        (PAIR, (0, 0), (2, 0), r"observation\[0\] is outside"),
        (PAIR, (0, 0), (0, -1), r"observation\[1\] is outside"),
        (PAIR, (0, 0), (0,), "observation needs 2 parts"),
        (PAIR, (0, 0), {0: 0, 1: 0}, "observation needs 2 parts"),
        (BOX, BOX.low, np.zeros(3, np.float32), r"observation has shape \(3,\), not \(2,\)"),
        (BOX, BOX.low, np.zeros((1, 2), np.float32), "observation has shape"),
        (spaces.MultiBinary(2), [0, 1], [0, 2], "observation is outside"),
        (spaces.Box(0, 255, (1,), np.uint8), [0], [256], "observation is outside"),
        (spaces.MultiDiscrete([2, 9]), [0, 8], [8, 0], "observation is outside"),
        (NEST, GOOD, {"x": BOX.low}, "observation needs the keys"),
        (NEST, GOOD, GOOD | {"y": (0, 7)}, r"observation\['y'\]\[1\] is outside"),
    ],
)
def test_a_faulty_observation(api, space, good, bad, message):
    seen = [{"a": good, "b": good}, {"a": good, "b": bad}, {"a": good, "b": good}]
    driver = api(Script(dict.fromkeys("ab", space), dict.fromkeys("ab", THREE), seen))
    driver.reset()
    with pytest.raises(ValueError, match=f"agent 'b': {message}"):
        driver.step({"a": 0, "b": 0})


@pytest.mark.parametrize("memory", [None, fsc.last_seen(3)])
def test_a_faulty_observation_is_not_recorded(memory):
    driver = Gym(constant_script("a", THREE, THREE, [1, 9, 2, 0]), local=memory, clock=5)
    driver.reset()
    with pytest.raises(ValueError, match="outside"):
        driver.step({"a": 0})
    described = driver.describe("a", driver.step({"a": 2})["a"])
    assert described["local"] == (1 if memory else [None, {"observation": 1, "action": 2}])
    assert described["clock"] == 1


@pytest.mark.parametrize("api", [Parallel, Vector])
def test_an_unknown_agent(api):
    driver = api(constant_script("ab", THREE, THREE, [0] * 3))
    observations = driver.reset()
    for call in (
        lambda: driver.step({"a": 0, "b": 0, "z": 0}),
        lambda: driver.space("z"),
        lambda: driver.describe("z", observations["a"]),
    ):
        with pytest.raises(ValueError, match=r"unknown agent 'z'; the agents are \['a', 'b'\]"):
            call()
    with pytest.raises(ValueError, match=r"agent 'b' .*no action"):
        driver.env.step({"a": 0 if api is Parallel else [0, 0]})


@pytest.mark.parametrize("api", TEAM_APIS)
def test_an_observation_for_an_unknown_agent(api):
    script = constant_script("ab", THREE, THREE, [0] * 3)
    for seen in script.observations:
        seen["z"] = 0
    with pytest.raises(ValueError, match="unknown agent 'z'"):
        api(script).reset()


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (BOX, {"encoding": "index"}, "agent 'a': .*observation part .*infinitely many"),
        (THREE, {"encoding": "index", "window": 13}, "agent 'a': .*4,026,531,840,000,000,000,000"),
        (THREE, {"encoding": "index", "window": 9999}, r"agent 'a': .*about 10\^"),
        (spaces.Discrete(10**9), {}, "agent 'a' would have an observation of 5,000,000,008"),
        (THREE, {"delay": 0}, "delay must be at least 1"),
        (THREE, {"window": -1}, "window must be at least 0"),
        (THREE, {"window": 1.5}, "window must be a whole number"),
        (THREE, {"clock": 0}, "clock must be at least 1"),
        (THREE, {"share": "all"}, "share must be one of"),
        (THREE, {"share": max}, "needs its space"),
        (THREE, {"encoding": "one-hot"}, "encoding must be one of"),
        (THREE, {"windows": 2}, "windows"),
        (THREE, {"neighbours": {"a": ["z"]}}, "unknown agent 'z'"),
        (THREE, {"neighbours": {"a": "b"}}, "must be a list"),
        (THREE, {"neighbours": {"a": iter("b")}}, "must be a list"),
        (THREE, {"neighbours": {"a": ["a"]}}, "hear itself"),
        (THREE, {"local": {"z": fsc.last_seen(3)}}, "unknown agent 'z'"),
        (THREE, {"local": max}, "local must be a Memory"),
        (THREE, {"shared": fsc.last_seen(3), "share": "none"}, "nothing to read"),
    ],
)
def test_faulty_options(space, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Parallel(constant_script("ab", space, THREE, []), **options)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_describe_refuses_what_is_no_observation(encoding):
    driver = Parallel(constant_script("ab", THREE, THREE, [0] * 2), encoding=encoding)
    with pytest.raises(ValueError, match="agent 'a': wrapped observation"):
        driver.describe("a", np.zeros(2))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("matigre", "unknown environment 'matigre'.*matiger"),
        ("no such thing", "unknown environment"),
        ("no_such_module:make", "cannot load"),
        (3, "expected the name of an environment"),
        (dict, "expected an environment of Gymnasium, .* got dict"),
    ],
)
def test_a_faulty_source(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fsc.make(source)
