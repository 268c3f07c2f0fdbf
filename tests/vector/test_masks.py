"""Action masks in every form and place, through every entry point that reads them."""

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.naive import plain
from support.optional import optional
from support.scripted import ScriptedGym, ScriptedParallel, constant_script
from support.small_envs import Sacrifice

TWO, THREE = spaces.Discrete(2), spaces.Discrete(3)
GO_SAY = spaces.Dict(go=TWO, say=THREE)
GO, SAY = np.int8([0, 1]), np.int8([1, 0, 0])
FORMS = {  # a space, a mask that `sample` takes, and the same as flags
    "discrete": (THREE, SAY, "100"),
    "shifted": (spaces.Discrete(2, start=-4), GO, "01"),
    "multi-discrete": (spaces.MultiDiscrete([2, 3]), (GO, SAY), "01100"),
    "square": (spaces.MultiDiscrete([2, 2]), (GO, 1 - GO), "0110"),
    "grid": (spaces.MultiDiscrete([[2, 3], [3, 2]]), ((GO, SAY), (SAY, GO)), "0110010001"),
    "bits": (spaces.MultiBinary(3), np.int8([0, 1, 2]), "100111"),
    "grid of bits": (spaces.MultiBinary([2, 1]), np.int8([[2], [0]]), "1110"),
    "tuple": (spaces.Tuple([TWO, THREE]), (GO, SAY), "01100"),
    "free part": (spaces.Tuple([TWO, THREE]), (None, SAY), "11100"),
    "dict": (GO_SAY, {"go": GO, "say": SAY}, "01100"),
    "reordered": (GO_SAY, {"say": SAY, "go": GO}, "01100"),
    "nested": (spaces.Tuple([GO_SAY, TWO]), ({"say": SAY, "go": None}, GO), "1110001"),
    "with a box": (spaces.Dict(a=spaces.Box(0, 1), b=TWO), {"a": None, "b": GO}, "01"),
}
PLACES = ["info", "method", "method of an agent", "method of a single agent"]


def masked(space, mask, where, mask_space=None):
    agents = "a" if "single" in where else "ab"
    script = constant_script(agents, TWO, space, [0] * 3)
    if where == "info":
        script.infos = [{agent: {"action_mask": mask} for agent in agents}] * 3
    if where == "observation":
        seen = spaces.Dict(observation=TWO, action_mask=mask_space)
        script = constant_script(agents, seen, space, [{"observation": 0, "action_mask": mask}] * 3)
    env = (ScriptedGym if "single" in where else ScriptedParallel)(script)
    if where.startswith("method"):
        env.action_masks = {
            "method": lambda: dict.fromkeys(agents, mask),
            "method of an agent": lambda agent: mask,
            "method of a single agent": lambda: mask,
        }[where]
    return env


def flags_of(masks):
    return {"".join(str(int(x)) for x in row) for row in masks.reshape(-1, masks.shape[-1])}


def batched_flags(*arguments, workers=0):
    env = fsc.make_batched(lambda: masked(*arguments), 2, workers=workers)
    env.reset(seed=0)
    (masks,) = env.action_masks()
    env.close()
    return flags_of(masks)


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_that_sample_takes_is_read(form, where):
    space, mask, flags = FORMS[form]
    assert space.contains(space.sample(mask=mask))
    assert batched_flags(space, mask, where) == {flags}


@pytest.mark.parametrize("where", PLACES)
def test_masks_come_back_from_workers(where):
    assert batched_flags(*FORMS["reordered"][:2], where, workers=2) == {"01100"}


@pytest.mark.parametrize("mask", [[0, 1, 1, 0, 0], np.array([0, 1, 1, 0, 0], bool), [GO, SAY]])
def test_sb3_contribs_forms_are_read(mask):
    assert batched_flags(spaces.MultiDiscrete([2, 3]), mask, "method") == {"01100"}


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
def test_a_mask_in_the_observation_is_matched_by_key(encoding):
    backwards = spaces.Dict([("say", spaces.MultiBinary(3)), ("go", spaces.MultiBinary(2))])
    arguments = GO_SAY, {"say": SAY, "go": GO}, "observation", backwards
    assert batched_flags(*arguments) == {"01100"}
    env = fsc.wrap(masked(*arguments), encoding=encoding)
    assert GO_SAY.sample(mask=env.reset()[0]["b"]["action_mask"]) == {"go": 1, "say": 0}


@pytest.mark.parametrize("where", ["info", "method"])
@pytest.mark.parametrize("form", [x for x in FORMS if x not in ("free part", "nested")])
def test_make_vec_gives_masks_in_the_form_that_sample_takes(form, where):
    space, mask, _ = FORMS[form]
    batch = fsc.make_vec(lambda: masked(space, mask, where), 2).reset()[1]["action_mask"]["b"]

    def last(part):
        if isinstance(part, dict):
            return {key: last(x) for key, x in part.items()}
        return tuple(map(last, part)) if isinstance(part, tuple) else part is not None and part[-1]

    expected = mask | {"a": False} if form == "with a box" else mask
    assert plain(last(batch)) == plain(expected)


@pytest.mark.parametrize("form", [x for x in FORMS if x != "with a box"])
def test_maskable_ppo_plays_only_what_is_allowed(form):
    space, mask, flags = FORMS[form]
    learner = optional("sb3_contrib").MaskablePPO
    venv = fsc.make_sb3(lambda: masked(space, mask, "info"))
    settings = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "device": "cpu", "seed": 0}
    learner("MlpPolicy", venv, **settings).learn(1)
    assert flags_of(venv.action_masks()) == {flags}
    played = [plain(joint["b"]) for joint in venv.get_attr("received")[0]]
    space.seed(0)
    allowed = [plain(space.sample(mask=mask)) for _ in range(50)]
    assert len(played) == 8
    assert [action for action in played if action not in allowed] == []


@pytest.mark.parametrize("maker", ["make_batched", "make_sb3"])
@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize(("space", "mask"), [(TWO, GO * 0), (GO_SAY, {"go": GO, "say": SAY * 0})])
def test_a_mask_that_forbids_everything_names_the_agent(space, mask, where, maker):
    optional("stable_baselines3")
    env = getattr(fsc, maker)(lambda: masked(space, mask, where))
    env.reset()
    with pytest.raises(ValueError, match=r"agent '(a|agent)' must act, but its mask forbids every"):
        env.action_masks()


def test_an_agent_that_left_may_have_an_empty_mask():
    class Leaving(Sacrifice):
        def action_masks(self):
            return {agent: GO * (agent in self.agents) for agent in "ab"}

    env = fsc.make_batched(Leaving)
    env.reset()
    env.step([(np.ones((1, 2, 1), int),)])
    assert env.action_masks()[0].tolist() == [[[True, True], [False, True]]]


@pytest.mark.parametrize(
    ("space", "mask", "cause"),
    [(THREE, GO, "2 flags for 3 values"), (GO_SAY, {"run": GO}, r"the parts \['run'\]")],
)
def test_a_mask_that_does_not_fit(space, mask, cause):
    with pytest.raises(ValueError, match=f"agent 'a': the action mask does not fit .*{cause}"):
        batched_flags(space, mask, "info")


def test_a_single_agents_method_stays_in_reach():
    def build():
        return masked(THREE, SAY, "method of a single agent")

    assert fsc.wrap(build()).get_wrapper_attr("action_masks")().tolist() == [1, 0, 0]
    assert plain(fsc.make_vec(build, 2).call("action_masks")) == [[1, 0, 0]] * 2
