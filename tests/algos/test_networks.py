"""The network that a space gets, and one of the user's own."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.cli import main
from fsc_baselines.networks.design import Design
from fsc_baselines.networks.distribution import draw_on_device
from fsc_baselines.networks.images import ImageForm
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.sampling import draw
from support.learner_envs import Repeat

BYTES = partial(spaces.Box, 0, 255, dtype=np.uint8)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (BYTES((457, 120, 3)), ("pixels", (70, 18), 3)),  # Pistonball
        (BYTES((4, 84, 84)), ("pixels", (36, 36), 4)),
        (BYTES((84, 84)), ("pixels", (36, 36), 1)),
        (BYTES((7, 7, 3)), ("categories", (7, 7), 3)),  # MiniGrid
        (spaces.Box(-1, 31, (10, 10), np.int32), ("categories", (10, 10), 1)),
        (BYTES((5, 5, 26)), ("planes", (5, 5), 26)),  # Overcooked
        (spaces.Box(0, 2, (13, 13, 5)), ("planes", (13, 13), 5)),  # MAgent2
        (spaces.Box(0, 1, (6, 7, 2), np.int8), ("planes", (6, 7), 2)),  # Connect Four
        (spaces.Box(0, 1, (3, 3, 2), np.int8), None),  # tic-tac-toe
        (spaces.Box(-1, 1, (15, 7)), None),  # highway-env's table of vehicles
        (BYTES((128,)), None),
    ],
)
def test_the_space_decides(space, expected):
    form = ImageForm.of(space.shape, space.low, space.high)
    assert (form and (form.kind, form.size, form.channels)) == expected


@pytest.mark.parametrize("shape", [(6, 7, 2), (2, 6, 6)])
def test_frames_keep_their_cells_and_stand_side_by_side_as_channels(shape):
    frames = np.random.default_rng(0).random((3, 2, *shape), np.float32)
    form = ImageForm.of(shape, np.zeros(1, "f"), np.ones(1, "f"))
    last = frames if shape[2] == 2 else np.moveaxis(frames, 2, -1)
    expected = np.concatenate([last[:, 0], last[:, 1]], axis=-1)
    np.testing.assert_array_equal(form.frames(frames.reshape(3, -1), 3), expected)


class Spot(gymnasium.Env):
    """A mark of one of two values appears anywhere and then goes. Naming it a step later pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, values, size):
        self.observation_space, self._values, self._size = space, values, size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        picture, size = self._blank(), self._size
        self._kind, self._step = int(self.np_random.integers(2)), 0
        y, x = self.np_random.integers(np.array(picture.shape[:2]) - size + 1)
        picture[y : y + size, x : x + size] = self._values[self._kind]
        return picture, {}

    def _blank(self):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype)

    def step(self, action):
        self._step += 1
        return (
            self._blank(),
            float(self._step == 2 and action == self._kind),
            self._step == 2,
            False,
            {},
        )


@pytest.mark.parametrize(
    ("algo", "space", "values", "size"),
    [
        ("trpo", BYTES((48, 64, 3)), [(255, 0, 0), (0, 0, 255)], 12),
        ("ppo", BYTES((7, 7, 3)), [(5, 1, 0), (6, 1, 0)], 1),
        ("trpo", BYTES((30, 30, 1)), [0, 255], 30),  # all black, or all white
        ("npg", spaces.Box(-3, 3, (9, 9, 2)), [(3, 0), (0, -3)], 2),
    ],
)
def test_a_remembered_picture_is_learned_and_saved(tmp_path, algo, space, values, size):
    build = partial(Spot, space, values, size)
    result = fsc_baselines.train(build, algo=algo, window=1, total_timesteps=8000, out=tmp_path)
    assert result.mean_return > 0.9
    policy = fsc_baselines.load(tmp_path)
    assert any(isinstance(x, nn.Conv2d) for x in policy.distinct_actors[0].network.modules())
    env, rewards = policy.wrap(build()), []
    policy.seed(0)
    for seed in range(10):
        seen = env.step(policy.act(env.reset(seed=seed)[0]))[0]
        rewards.append(env.step(policy.act(seen, greedy=True))[1])
    assert sum(rewards) >= 9


def test_large_observations_get_fewer_copies_and_shorter_rollouts(tmp_path):
    build = partial(Spot, BYTES((1500, 1500, 3)), [0, 255], 1)
    fsc_baselines.train(build, window=3, total_timesteps=4, eval_episodes=1, out=tmp_path)
    assert RunFolder(tmp_path).record()["settings"]["num_envs"] == 2


def joined_actor(sizes):
    memory = fsc.JointMemory(
        {"a": spaces.Discrete(2)}, {"a": spaces.MultiDiscrete(sizes)}, fsc.Options(window=0)
    )
    return NeuralActor(memory.of("a"), Design((4,)))


def test_a_small_multidiscrete_is_one_categorical_that_obeys_each_parts_mask():
    assert [len(joined_actor(x).parts.slices) for x in ([8, 8], [20, 20])] == [1, 2]
    masks = np.tile(np.array([1, 0, 1, 0, 1, 1, 0], bool), (500, 1))
    (actions,) = joined_actor([3, 4]).act(
        (np.zeros((500, 1), int),), masks, np.random.default_rng(0)
    )
    assert set(map(tuple, actions.tolist())) == {(0, 1), (0, 2), (2, 1), (2, 2)}


def test_its_parts_can_be_tied_together(tmp_path):
    """Only equal parts pay, and the bonus keeps two such pairs. Independent parts would get 0.5."""
    build = partial(Repeat, spaces.MultiDiscrete([2, 2]), lambda cue, u: float(u[0] == u[1]))
    settings = {"window": 0, "entropy": 0.5, "total_timesteps": 100_000}
    fsc_baselines.train(build, out=tmp_path, on_iteration=lambda _, x: x > 0.08, **settings)
    (found,) = fsc_baselines.load(tmp_path).distinct_actors[0].probabilities((np.float32([[10]]),))
    assert found == pytest.approx([0.5, 0, 0, 0.5], abs=0.2)
    assert found[0] + found[3] > 0.9


def test_draws_on_a_device_are_those_of_the_cpu():
    weights = np.random.default_rng(0).random((2000, 5), np.float32) * [0, 1, 0, 1, 0]
    on_device = draw_on_device(torch.tensor(weights.T), np.random.default_rng(1))
    np.testing.assert_array_equal(on_device, draw(weights, np.random.default_rng(1)))


def tanh_network(space):
    return nn.Sequential(nn.Linear(space.shape[0], 16), nn.Dropout(0.5), nn.Tanh())


class ByKey(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.table = nn.Embedding(space["observation"].n, 8)
        self.unused = nn.Linear(2, 2)

    def forward(self, observations):
        return self.table(observations["observation"]) + observations["agent"][:, None]


@pytest.mark.parametrize(
    "settings",
    [
        {"network": tanh_network},
        {"network": tanh_network, "algo": "ppo", "critic": "central"},
        {"network": ByKey, "encoding": "dict"},
    ],
)
def test_a_users_network_learns_and_is_saved_as_arrays(tmp_path, settings):
    result = fsc_baselines.train("mabc", total_timesteps=60_000, out=tmp_path, **settings)
    network = settings["network"]
    assert result.mean_return > 8.8
    again = fsc_baselines.evaluate(tmp_path, network=network, exact=True, gap_seconds=0)
    assert again.value == pytest.approx(result.mean_return, abs=0.1)
    for call in (fsc_baselines.load, lambda x: fsc_baselines.train(out=x, resume=True)):
        with pytest.raises(ValueError, match=r"pass network=\.\.\. again"):
            call(tmp_path)
    resume = partial(fsc_baselines.train, out=tmp_path, resume=True, total_timesteps=65_000)
    with pytest.raises(ValueError, match="another network"):
        resume(network=lambda space: nn.Identity())
    assert resume(network=network).mean_return > 8.8


def test_a_network_by_name_works_in_every_command(tmp_path, monkeypatch):
    (tmp_path / "my_networks.py").write_text(
        "import torch\nsmall = lambda x: torch.nn.Identity()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    out = str(tmp_path / "run")
    flags = ["--network", "my_networks:small", "--total-timesteps", "3000"]
    assert main(["train", "mabc", *flags, "--out", out]) == 0
    assert main(["train", "--resume", "--out", out, "--total-timesteps", "6000"]) == 0
    assert main(["eval", out, "--no-exact"]) == 0
    with pytest.raises(ValueError, match="pass network"):  # loading alone imports nothing
        fsc_baselines.load(out)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": nn.Linear(2, 2)}, "must build a new module"),
        ({"network": lambda space: 3}, "must return a torch.nn.Module, got int"),
        ({"network": lambda space: nn.Flatten(0)}, r"shape \(batch, features\)"),
        ({"network": tanh_network, "hidden": (4,)}, "does not go with network"),
        ({"critic": "central", "algo": "tabular"}, "are for trpo, npg and ppo"),
        ({"algo": "ppo", "step_size": 0.1}, "by learning_rate"),
    ],
)
def test_what_is_refused(tmp_path, settings, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fsc_baselines.train("mabc", out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
