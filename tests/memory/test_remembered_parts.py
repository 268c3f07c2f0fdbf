"""`remember`: which keys of a Dict observation enter memories and messages."""

import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.fronts import every_front
from support.scripted import ScriptedParallel, constant_script

NINE = spaces.Discrete(9)
PARTS = spaces.Dict(card=NINE, place=NINE, speed=spaces.Box(0, 9, (1,)))
SEEN = [{"card": t, "place": t + 3, "speed": [t + 6.0]} for t in range(2)]


def game(space=PARTS, seen=SEEN):
    return ScriptedParallel(constant_script("ab", space, NINE, seen))


@every_front
@pytest.mark.parametrize("keys", [["place"], ["speed"], ["speed", "card"]])
def test_only_the_named_keys_are_kept_and_sent(front, keys):
    _, step = front(game, [{"a": 1, "b": 2}], remember=keys, share="observations", window=1)
    kept = {key: SEEN[0][key] for key in keys}
    assert step.known["a"] == {
        "observation": SEEN[1],
        "local": [{"observation": kept, "action": 1}],
        "shared": {"b": [{"observation": kept}]},
        "agent": "a",
    }


@pytest.mark.parametrize(("space", "keys"), [(PARTS, ["cart"]), (PARTS, []), (NINE, ["card"])])
def test_keys_that_the_observation_lacks(space, keys):
    with pytest.raises(ValueError, match="agent 'a': remember needs some keys of a Dict"):
        fsc.wrap(game(space), remember=keys)


@pytest.mark.parametrize(("remember", "is_kept"), [(None, False), ("all", True)])
def test_a_desired_goal_is_remembered_only_on_request(remember, is_kept):
    goals = spaces.Dict(observation=NINE, achieved_goal=NINE, desired_goal=NINE)
    keys = fsc.wrap(game(goals), encoding="dict", remember=remember).observation_space("a").keys()
    assert {"achieved_goal", "desired_goal", "local/observation/achieved_goal"} <= set(keys)
    assert ("local/observation/desired_goal" in keys) == is_kept
