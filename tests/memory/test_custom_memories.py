"""Memories given as tables, functions and subclasses, in every wrapper."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import fsc_wrappers as fsc
from support import naive
from support.drivers import APIS, ENCODINGS, TEAM_APIS, Gym, Parallel
from support.scripted import constant_script
from support.strategies import options_for, scripts, seeded

THREE = spaces.Discrete(3, start=-1)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", APIS)
@seeded(10)
@given(data=st.data())
def test_automata_follow_their_tables(api, encoding, data):
    script = data.draw(scripts(st.just(THREE), most_agents=4 if api in TEAM_APIS else 1))
    options = data.draw(options_for(script, rewards=False)) | {"share": "observations"}
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    own, heard = rng.integers(5, size=(5, 3, 3)), rng.integers(4, size=(4, 3))
    hears_self = data.draw(st.booleans())
    memories = {
        "local": fsc.Automaton(own, initial=2),
        "shared": fsc.Automaton(heard, initial=1, hears_self=hears_self),
    }
    driver = api(script, encoding=encoding, **options, **memories)
    for t, observations in enumerate(driver.play()):
        for agent, observation in observations.items():
            senders = naive.heard_by(script.agents, agent, **options)
            local, shared = 2, 1
            for when, (seen, done) in enumerate(zip(script.observations, script.actions[:t])):
                if agent in done:
                    local = own[local, seen[agent] + 1, done[agent] + 1]
                for sender in [agent] * hears_self + senders:
                    if sender in done and when <= t - options["delay"]:
                        shared = heard[shared, seen[sender] + 1]
            described = driver.describe(agent, observation)
            assert (described["local"], described["shared"]) == (local, shared)


def add_up(state, own):
    state["total"] += own.observation[:, None]  # in place, which must harm nothing
    return {"total": state["total"], "last": own.action}


@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("api", APIS)
def test_a_rule_may_keep_any_space_and_change_its_argument(api, encoding):
    space = spaces.Dict({"total": spaces.Box(-9, 9, (2,)), "last": THREE})
    script = constant_script("a", THREE, THREE, [1, 1, 0], actions=[{"a": -1}, {"a": 1}])
    driver = api(script, local=fsc.Rule(space, add_up), encoding=encoding)
    for _ in range(2):
        assert [naive.plain(driver.describe("a", x["a"])["local"]) for x in driver.play()] == [
            {"total": [0, 0], "last": 0},
            {"total": [1, 1], "last": -1},
            {"total": [2, 2], "last": 1},
        ]


def test_each_agent_may_have_its_own_memory():
    script = constant_script("ab", THREE, THREE, [1, 0], actions=[{"a": 0, "b": 0}])
    driver = Parallel(script, window=1, local={"a": fsc.last_seen(3)})
    last = driver.play()[1]
    assert driver.describe("a", last["a"])["local"] == 2
    assert driver.describe("b", last["b"])["local"] == [{"observation": 1, "action": 0}]


def local_states(memory, values):
    script = constant_script("a", THREE, THREE, [*values, 0], actions=[{"a": 0}] * len(values))
    driver = Gym(script, local=memory)
    return [driver.describe("a", x["a"])["local"] for x in driver.play()]


def test_evidence_saturates_and_resets():
    memory = fsc.evidence_count([-1, 0, 1], limit=2, resets=[False, True, False])
    assert local_states(memory, [1, 1, 1, -1, 0, -1, -1, -1]) == [2, 3, 4, 4, 3, 2, 1, 0, 0]


def test_last_seen_skips_what_it_ignores():
    assert local_states(fsc.last_seen(3, ignore=[1]), [0, 1, 0, -1, 0]) == [3, 3, 2, 2, 0, 0]


def test_a_table_of_the_wrong_shape_is_refused_before_any_step():
    script = constant_script("ab", THREE, THREE, [0, 0])
    with pytest.raises(ValueError, match=r"agent 'a': shared memory.*\(3, 2\).*needs \(3, 3\)"):
        Parallel(script, shared=fsc.last_seen(2))


@pytest.mark.parametrize("table", [[0, 1], [[0.5]], [[2], [0]], [[-1]], np.zeros((0, 2), int)])
def test_a_faulty_table_is_refused(table):
    with pytest.raises(ValueError, match="table"):
        fsc.Automaton(table)


def test_a_rule_that_leaves_its_space_is_named():
    driver = Gym(
        constant_script("a", THREE, THREE, [0] * 3), local=fsc.Rule(THREE, lambda x, _: x + 2)
    )
    driver.reset()
    with pytest.raises(ValueError, match="agent 'agent': local state is outside Discrete"):
        driver.step({"a": 0})
