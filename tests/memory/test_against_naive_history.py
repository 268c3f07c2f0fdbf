"""Random spaces, options and lifetimes, beside a history kept in plain lists."""

import copy

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from support import naive
from support.drivers import APIS, ENCODINGS, TEAM_APIS
from support.naive import plain
from support.strategies import ANY, FINITE, SIMPLE, nested, options_for, scripts, seeded


def draw_case(data, api, encoding):
    kinds = data.draw(st.sampled_from([SIMPLE, ANY]))
    if encoding == "index":
        kinds = nested(FINITE)
    script = data.draw(scripts(kinds, most_agents=4 if api in TEAM_APIS else 1))
    options = data.draw(options_for(script, rewards=encoding != "index"))
    try:
        return script, options, api(script, encoding=encoding, **options)
    except ValueError as error:
        assume("past the int64 limit" not in str(error))
        raise


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", APIS)
@seeded(60)
@given(data=st.data())
def test_observations_hold_exactly_the_naive_history(api, encoding, data):
    script, options, driver = draw_case(data, api, encoding)
    for _ in range(2):  # the second episode must not remember the first
        for t, observations in enumerate(driver.play()):
            assert observations.keys() == script.observations[t].keys()
            for agent, observation in observations.items():
                assert driver.space(agent).contains(observation)
                expected = naive.information(script, agent, t, **options)
                described = driver.describe(agent, observation)
                assert plain(described) == plain(expected)
                assert list(described["shared"]) == list(expected["shared"])
                if encoding == "flat":
                    vector = naive.flat_vector(script, agent, t, **options)
                    np.testing.assert_array_equal(observation, vector, strict=True)


def may_know(script, options, agent, t, field, who, when):
    """Whether `agent` at step t is allowed to know `who`'s `field` of step `when`."""
    acted = when < len(script.actions) and who in script.actions[when]
    if who == agent:
        is_current = field == "observation" and when == t
        return is_current or (acted and t - options["window"] <= when < t)
    length = options["window"] if options["shared_window"] is None else options["shared_window"]
    return (
        acted
        and field in naive.SENT.get(options["share"], [])
        and who in naive.heard_by(script.agents, agent, **options)
        and t - options["delay"] - length < when <= t - options["delay"]
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", TEAM_APIS)
@seeded(50)
@given(data=st.data())
def test_one_change_shows_exactly_where_it_may_be_known(api, encoding, data):
    script, options, driver = draw_case(data, api, encoding)
    changed = copy.deepcopy(script)
    field = data.draw(st.sampled_from(["observation", "action"]))
    values = getattr(changed, f"{field}s")
    when = data.draw(st.integers(0, len(values) - 1))
    who = data.draw(st.sampled_from(list(values[when])))
    others = (getattr(changed, f"{field}_spaces")[who].sample() for _ in range(20))
    other = next((x for x in others if plain(x) != plain(values[when][who])), None)
    assume(other is not None)
    values[when][who] = other
    plays = zip(driver.play(), api(changed, encoding=encoding, **options).play())
    for t, (before, after) in enumerate(plays):
        for agent in before:
            differs = plain(before[agent]) != plain(after[agent])
            assert differs == may_know(script, options, agent, t, field, who, when)


@pytest.mark.parametrize("api", TEAM_APIS)
@seeded(30)
@given(data=st.data())
def test_rewards_follow_the_reward_option(api, data):
    script, options, driver = draw_case(data, api, "flat")
    driver.reset()
    for t, actions in enumerate(script.actions):
        for agent in driver.step(actions):
            expected = naive.paid(script, t, agent, options["reward"], options.get("teams"))
            assert driver.rewards[agent] == pytest.approx(expected)
