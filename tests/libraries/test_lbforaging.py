"""lbforaging, whose team lives inside a Gymnasium environment."""

import gymnasium
import numpy as np
import pytest

import fsc_wrappers as fsc
from support.fronts import every_own_front
from support.naive import plain
from support.optional import optional

optional("lbforaging")
NAME = "lbforaging:Foraging-2s-8x8-2p-2f-coop-v3"


@pytest.mark.filterwarnings("ignore:.*The reward returned by")
def test_each_agent_sees_its_own_observations_alone():
    bare, env = gymnasium.make(NAME), fsc.wrap(gymnasium.make(NAME), window=1)
    last, _ = plain(bare.reset(seed=3)[0]), env.reset(seed=3)
    bare.action_space.seed(0)
    for _ in range(50):
        actions = bare.action_space.sample()
        (seen, *outcome), (wrapped, *same) = bare.step(actions), env.step(actions)
        assert same == outcome
        assert env.observation_space.contains(wrapped)
        for k, agent in enumerate("01"):
            assert plain(env.describe(agent, wrapped[k])) == {
                "observation": plain(seen[k]),
                "local": [{"observation": last[k], "action": actions[k]}],
                "shared": {},
                "agent": agent,
            }
        last = plain(seen)
    assert any(outcome[1:3])


@every_own_front
@pytest.mark.parametrize("share", ["none", "observations"])
def test_every_entry_point_gives_each_agent_a_memory(front, share):
    first, second = front(NAME, [{"0": 1, "1": 4}], window=1, share=share)
    seen = {agent: known["observation"] for agent, known in first.known.items()}
    assert len(seen["0"]) == 12
    assert seen["0"] != seen["1"]
    assert second.known["1"]["local"] == [{"observation": seen["1"], "action": 4}]
    heard = {"0": [{"observation": seen["0"]}]}
    assert second.known["1"]["shared"] == ({} if share == "none" else heard)


def test_one_central_agent_on_request():
    env = fsc.make(NAME, multi_agent=False, window=0)
    assert env.reset(seed=0)[0].shape == (24,)


def test_ppo_trains_on_it():
    venv = fsc.make_sb3(NAME, 2, reward="sum", horizon=10)
    settings = {"n_steps": 20, "batch_size": 80, "n_epochs": 1, "device": "cpu", "seed": 0}
    model = optional("stable_baselines3").PPO("MlpPolicy", venv, **settings).learn(1)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 8
    assert np.isfinite(model.policy.parameters_to_vector()).all()
