"""The three encodings on small, literal cases."""

from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from fsc_wrappers.spaces.arrays import OneHot
from support.drivers import APIS, TEAM_APIS, Gym, Parallel
from support.naive import plain
from support.scripted import Script, constant_script
from support.strategies import seeded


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


def test_dict_keeps_images_as_bytes_and_stacks_their_channels():
    image = spaces.Box(0, 255, (4, 5, 3), np.uint8)
    frames = [np.full(image.shape, level, np.uint8) for level in (7, 200)]
    script = constant_script("ab", image, spaces.Discrete(2), frames, actions=[{"a": 1, "b": 0}])
    seen = Parallel(script, encoding="dict").play()[1]["a"]
    assert {key: (x.shape, x.dtype.name) for key, x in seen.items()} == {
        "observation": ((4, 5, 3), "uint8"),
        "local/observation": ((4, 5, 6), "uint8"),
        "local/action": ((2,), "int64"),
        "shared/1/observation": ((4, 5, 6), "uint8"),
        "shared/1/empty": ((2,), "int64"),
        "agent": ((), "int64"),
    }
    assert seen["local/observation"][0, 0].tolist() == [0, 0, 0, 7, 7, 7]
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


@seeded(60)
@given(sizes=st.lists(st.sampled_from([1, 2, 3, 7, 40, 2000]), min_size=1, max_size=4))
def test_one_hot_flags_for_any_mix_of_sizes(sizes):
    rows = np.random.default_rng(0).integers(-1, sizes, (5, 3, len(sizes)))
    flags = [rows[..., at, None] == np.arange(size) for at, size in enumerate(sizes)]
    expected = np.concatenate(flags, axis=-1, dtype=np.float32)
    np.testing.assert_array_equal(OneHot(np.array(sizes))(rows), expected, strict=True)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("shape", "stacked", "axis"),
    [((6, 5, 3), (6, 5, 13), 2), ((3, 6, 5), (13, 6, 5), 0), ((6, 5), (7, 6, 5), 0)],
)
def test_image_stacks_frames_and_shows_the_rest_as_flat_channels(api, shape, stacked, axis):
    image = spaces.Box(0, 255, shape, np.uint8, seed=0)
    action = spaces.Dict(go=spaces.Discrete(3), turn=spaces.Box(-1, 1, (1,)))
    frames, played = [image.sample() for _ in range(2)], {"go": 1, "turn": np.float32([1])}
    script = constant_script("a", image, action, [*frames, frames[0]], actions=[{"a": played}])
    driver = api(script, encoding="image")
    seen = driver.play()[1]["a"]
    assert driver.space("a") == spaces.Box(0, 255, stacked, np.uint8)
    pictures, flat = np.split(np.moveaxis(seen, axis, 0), [-4])
    window = [frames[1], 0 * frames[0], frames[0]]
    expected = [np.moveaxis(x, axis, 0) if x.ndim == 3 else x[None] for x in window]
    np.testing.assert_array_equal(pictures, np.concatenate(expected))
    assert [np.unique(channel).tolist() for channel in flat] == [[0], [170], [128], [255]]
    assert plain(driver.describe("a", seen)["local"]) == plain(
        [None, {"observation": frames[0], "action": played}]
    )


@pytest.mark.parametrize(
    ("seen", "action", "cause"),
    [
        (spaces.Box(0, 1, (4, 4, 3)), spaces.Discrete(2), "needs images of bytes"),
        (spaces.Box(0, 255, (4, 4, 3), np.uint8), spaces.Discrete(256), "cannot show the action"),
    ],
)
def test_image_refuses_what_a_byte_cannot_hold(seen, action, cause):
    with pytest.raises(ValueError, match=cause):
        Gym(constant_script("a", seen, action, []), encoding="image")


@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("api", TEAM_APIS)
@pytest.mark.parametrize("keys", [["b"], ["c", "a"], ["d", "b"]])
def test_remember_keeps_parts_out_of_memories_and_messages(api, encoding, keys):
    box, three = spaces.Box(0, 1, (2,)), spaces.Discrete(3)
    space = spaces.Dict(a=three, b=box, c=spaces.MultiDiscrete([4, 5]), d=three, seed=0)
    values = [space.sample() for _ in range(3)]
    script = constant_script("xy", space, three, values, actions=[{"x": 0, "y": 1}])
    driver = api(script, window=1, remember=keys, encoding=encoding)
    described = plain(driver.describe("x", driver.play()[1]["x"]))
    kept = plain({key: values[0][key] for key in keys})
    assert described["observation"] == plain(values[1])
    assert described["local"] == [{"observation": kept, "action": 0}]
    assert described["shared"] == {"y": [{"observation": kept}]}
