"""The three encodings on small, literal cases."""

from itertools import product

import numpy as np
import pytest
from gymnasium import spaces

from support.drivers import Gym, Parallel
from support.scripted import Script, constant_script


def test_flat_vector_of_the_default_options():
    observations = [{"a": 0, "b": 1}, {"a": 1, "b": 0}]
    two = dict.fromkeys("ab", spaces.Discrete(2))
    script = Script(two, dict.fromkeys("ab", spaces.Discrete(3)), observations, [{"a": 2, "b": 0}])
    now, empty, own, unheard, heard, identity = (
        [0, 1],
        [0] * 5,
        [1, 0, 0, 0, 1],
        [0, 0],
        [0, 1],
        [1, 0],
    )
    assert (
        Parallel(script).play()[1]["a"].tolist() == now + empty + own + unheard + heard + identity
    )


def test_index_numbers_every_information_state_once():
    two, found = spaces.Discrete(2), set()
    for *seen, action in product(range(2), repeat=3):
        driver = Gym(
            constant_script("a", two, two, seen, actions=[{"a": action}]),
            window=1,
            encoding="index",
        )
        found |= {int(observations["a"]) for observations in driver.play()}
    assert driver.space("a") == spaces.Discrete(2 * (1 + 2 * 2))
    assert found == set(range(10))


def test_index_is_exact_just_below_the_int64_limit():
    big = spaces.Discrete(2**31 - 1)
    script = constant_script("a", big, spaces.Discrete(2), [2**31 - 2] * 2, actions=[{"a": 1}])
    driver = Gym(script, window=1, encoding="index")
    assert driver.play()[1]["a"] == driver.space("a").n - 1 > 2**62


def test_dict_keeps_images_as_they_are():
    image = spaces.Box(0, 255, (4, 5, 3), np.uint8)
    frames = [np.full(image.shape, level, np.uint8) for level in (7, 200)]
    script = constant_script("ab", image, spaces.Discrete(2), frames, actions=[{"a": 1, "b": 0}])
    seen = Parallel(script, encoding="dict").play()[1]["a"]
    assert {key: (x.shape, x.dtype.name) for key, x in seen.items()} == {
        "observation": ((4, 5, 3), "uint8"),
        "local/observation": ((2, 4, 5, 3), "uint8"),
        "local/action": ((2,), "int64"),
        "shared/1/observation": ((2, 4, 5, 3), "uint8"),
        "shared/1/empty": ((2,), "int64"),
        "agent": ((), "int64"),
    }
    assert seen["local/observation"][:, 0, 0, 0].tolist() == [0, 7]
    assert seen["local/action"].tolist() == [2, 1]
    assert seen["shared/1/empty"].tolist() == [1, 0]


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x.astype(np.float64), list])
def test_an_array_is_read_by_its_values_and_not_its_memory(layout):
    value = np.arange(6, dtype=np.float32).reshape(2, 3)
    for space in (spaces.Box(0, 9, (2, 3)), spaces.Box(0, 9, (2, 3), np.float64)):
        script = constant_script(
            "a", space, space, [layout(value)] * 2, actions=[{"a": layout(value)}]
        )
        assert Gym(script, window=1).play()[1]["a"].tolist() == [*range(6)] * 3 + [1]


@pytest.mark.parametrize("values", [3, 40])
def test_a_large_batch_is_encoded_like_each_of_its_rows(values):
    space = spaces.Dict(x=spaces.Box(0, 1, (2,), seed=0), y=spaces.Discrete(values, seed=0))
    seen = [space.sample() for _ in range(3)]
    script = constant_script("ab", space, spaces.Discrete(2), seen, actions=[{"a": 1, "b": 0}])
    expected = Parallel(script).play()[1]
    group = Parallel(script).env.team.groups[0]
    planes = group.decode(np.stack([expected["a"], expected["b"]]))
    batch = group.encoding.encode(tuple(np.tile(plane, (10_000, 1, 1)) for plane in planes))
    assert (batch == [expected["a"], expected["b"]]).all()
