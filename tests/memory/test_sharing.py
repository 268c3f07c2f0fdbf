"""Pooled messages and the user's own message function."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import fsc_wrappers as fsc
from support import naive
from support.drivers import ENCODINGS, TEAM_APIS, Parallel
from support.scripted import Script, constant_script
from support.strategies import options_for, scripts, seeded

THREE, REALS = spaces.Discrete(3, start=1), spaces.Box(1, 2, (2,))


@pytest.mark.parametrize("pool", ["sum", "mean"])
@pytest.mark.parametrize("space", [THREE, REALS], ids=["counts", "reals"])
@pytest.mark.parametrize("api", TEAM_APIS)
@seeded(15)
@given(data=st.data())
def test_pooling_sums_the_messages_that_would_have_been_kept(api, space, pool, data):
    script = data.draw(scripts(st.just(space)))
    options = data.draw(options_for(script)) | {"share": "observations"}
    driver = api(
        script, pool=pool, encoding=data.draw(st.sampled_from(["flat", "dict"])), **options
    )
    for t, observations in enumerate(driver.play()):
        for agent, observation in observations.items():
            assert driver.space(agent).contains(observation)
            pooled = driver.describe(agent, observation)["shared"].get("pooled", [])
            slots = zip(*naive.information(script, agent, t, **options)["shared"].values())
            for got, slot in zip(pooled, slots, strict=True):
                sent = [record["observation"] for record in slot if record]
                if not sent:
                    assert got is None
                    continue
                rows = np.eye(3)[np.array(sent) - 1] if space is THREE else np.array(sent)
                np.testing.assert_allclose(got["observation"], getattr(rows, pool)(0), rtol=1e-6)


@pytest.mark.parametrize("api", TEAM_APIS)
def test_each_kind_of_message_is_pooled_apart(api):
    seen = {"a": 1, "b": np.float32([1, 2]), "c": 3, "d": np.float32([2, 2]), "e": 3}
    kinds = {agent: THREE if agent in "ace" else REALS for agent in seen}
    script = Script(kinds, dict.fromkeys(seen, THREE), [seen] * 3, [dict.fromkeys(seen, 1)])
    driver = api(script, pool="sum", window=1)
    pools = {
        agent: [x["observation"].tolist() for (x,) in driver.describe(agent, y)["shared"].values()]
        for agent, y in driver.play()[1].items()
    }
    assert pools == {
        "a": [[0, 0, 2], [3, 4]],
        "b": [[1, 0, 2], [2, 2]],
        "c": [[1, 0, 1], [3, 4]],
        "d": [[1, 0, 2], [1, 2]],
        "e": [[1, 0, 1], [3, 4]],
    }


def test_pooled_counts_can_be_indexed():
    script = constant_script("abcd", THREE, THREE, [2, 2], actions=[dict.fromkeys("abcd", 1)])
    driver = Parallel(script, pool="sum", window=1, encoding="index")
    (slot,) = driver.describe("a", driver.play()[1]["a"])["shared"]["pooled"]
    assert slot["observation"].tolist() == [0, 3, 0]


@pytest.mark.parametrize("own", [1e30, np.inf, np.nan])
def test_an_agents_own_value_does_not_disturb_its_pool(own):
    space = spaces.Box(-np.inf, np.inf, (1,))
    seen = {"a": np.float32([1]), "b": np.float32([own]), "c": np.float32([2])}
    each = dict.fromkeys(seen, space)
    script = Script(each, dict.fromkeys(seen, THREE), [seen] * 2, [dict.fromkeys(seen, 1)])
    observation = Parallel(script, pool="sum", window=1, encoding="dict").play()[1]["b"]
    assert observation["shared/1/observation"].tolist() == [[3.0]]


@pytest.mark.parametrize("sharing", ["pool", "ring"])
def test_observations_do_not_grow_with_the_number_of_agents(sharing):
    shapes = set()
    for count in (3, 1000):
        agents = range(count)
        ring = {agent: [(agent + 1) % count, (agent - 1) % count] for agent in agents}
        options = {"pool": "mean"} if sharing == "pool" else {"neighbours": ring}
        script = constant_script(agents, THREE, THREE, [1, 2], actions=[dict.fromkeys(agents, 1)])
        shapes |= {x.shape for x in Parallel(script, agent_id=False, **options).play()[1].values()}
    assert len(shapes) == 1


def agrees(observations, actions):
    assert ((observations >= 1) & (actions >= 1)).all(), "an empty slot reached the function"
    return (observations == actions).astype(int)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", TEAM_APIS)
@seeded(8)
@given(data=st.data())
def test_a_message_function_is_all_that_the_others_hear(api, encoding, data):
    script = data.draw(scripts(st.just(THREE)))
    options = data.draw(options_for(script, rewards=False)) | {"share": "both"}
    message = fsc.Message(agrees, spaces.Discrete(2))
    driver = api(script, **options | {"share": message, "encoding": encoding})
    for t, observations in enumerate(driver.play()):
        for agent, observation in observations.items():
            shared = naive.information(script, agent, t, **options)["shared"]
            assert driver.describe(agent, observation)["shared"] == {
                other: [x and {"message": int(x["observation"] == x["action"])} for x in records]
                for other, records in shared.items()
            }
