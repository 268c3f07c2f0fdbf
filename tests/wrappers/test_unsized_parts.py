"""Text and other parts with no fixed size stay current, beside the information state."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import fsc_wrappers as fsc
from support.drivers import AEC, ENCODINGS, Gym, Parallel
from support.optional import optional
from support.scripted import ScriptedGym, ScriptedParallel, constant_script

THREE = spaces.Discrete(3)
GRAPH = spaces.Graph(spaces.Box(0, 1, (1,)), None)
UNSIZED = {
    "text": (spaces.Text(5), ["go", "stop", "wait"]),
    "sequence": (spaces.Sequence(THREE), [(1, 2), (0, 1), ()]),
    "graph": (GRAPH, [spaces.GraphInstance(np.ones((n, 1), "f"), None, None) for n in (1, 2, 3)]),
}


def script_with(kind, agents="a"):
    space, values = UNSIZED[kind]
    seen = [{"x": t, "note": value} for t, value in enumerate(values)]
    moves = [dict.fromkeys(agents, 1)] * 2
    return constant_script(agents, spaces.Dict(x=THREE, note=space), THREE, seen, actions=moves)


@pytest.mark.parametrize("kind", UNSIZED)
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("api", [Parallel, AEC, Gym])
def test_it_stays_current_and_reaches_no_memory(api, encoding, kind):
    agents = "a" if api is Gym else "ab"
    driver = api(script_with(kind, agents), encoding=encoding, window=1)
    for t, observations in enumerate(driver.play()):
        seen = observations["a"]
        assert driver.space("a").contains(seen)
        assert repr(seen["note"]) == repr(UNSIZED[kind][1][t])
        parts = driver.describe("a", seen)
        assert parts["observation"] == {"x": t}
        assert parts["local"] == [{"observation": {"x": t - 1}, "action": 1} if t else None]
    assert parts["shared"] == ({} if api is Gym else {"b": [{"observation": {"x": 1}}]})


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["text", "sequence"])
def test_copies_give_a_tuple_of_them_across_restarts(kind, workers):
    first, second, last = UNSIZED[kind][1]
    settings = {"workers": workers, "script": script_with(kind)}
    envs = fsc.make_vec(ScriptedGym, 2, autoreset_mode=AutoresetMode.SAME_STEP, **settings)
    assert envs.reset(seed=0)[0]["note"] == (first, first)
    assert envs.step(np.ones(2, int))[0]["note"] == (second, second)
    assert envs.reset(options={"reset_mask": np.array([True, False])})[0]["note"] == (first, second)
    seen, *_, infos = envs.step(np.ones(2, int))
    assert (seen["note"], infos["final_obs"][1]["note"]) == ((second, first), last)
    assert envs.observation_space.contains(seen)
    envs.close()

    envs = fsc.make_vec(ScriptedParallel, 2, workers=workers, script=script_with(kind, "ab"))
    envs.reset(seed=0)
    for _ in range(2):
        seen, *_, infos = envs.step(dict.fromkeys("ab", np.ones(2, int)))
    assert (seen["b"]["note"], infos["final_obs"]["b"]["note"]) == ((first, first), (last, last))
    envs.close()


def test_nested_parts_and_a_mask():
    inner = spaces.Tuple([spaces.Text(3), THREE])
    space = spaces.Dict(observation=inner, action_mask=spaces.MultiBinary(3))
    seen = [{"observation": (x, 2), "action_mask": np.int8([1, 0, 1])} for x in ("a", "bc")]
    env = fsc.wrap(ScriptedGym(constant_script("a", space, THREE, seen)), window=0)
    observation = env.reset()[0]
    assert {key: np.asarray(x).tolist() for key, x in observation.items()} == {
        "observation": [0, 0, 1],
        "action_mask": [1, 0, 1],
        "observation/0": "a",
    }


def test_sb3_gets_the_rest_and_is_told():
    optional("stable_baselines3")
    with pytest.warns(UserWarning, match="note is left out"):
        venv = fsc.make_sb3(ScriptedGym, 2, script=script_with("text"), window=0)
    assert venv.reset().tolist() == [[1, 0, 0]] * 2


@pytest.mark.parametrize(
    ("space", "options", "cause"),
    [
        (spaces.Text(3), {}, "unsupported space Text"),
        (spaces.Dict(note=spaces.Text(3)), {}, r"observation\['note'\] has the unsupported"),
        (spaces.Dict(x=THREE, observation=spaces.Text(3)), {}, "needs another key"),
        (spaces.Dict(x=THREE, note=spaces.Text(3)), {"remember": ["note"]}, "never remembered"),
    ],
)
def test_what_is_refused(space, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fsc.wrap(ScriptedGym(constant_script("a", space, THREE, [])), **options)
