"""`make_vec` over a single-agent source is a Gymnasium `VectorEnv`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics

import fsc_wrappers as fsc
from support.naive import plain

SYNC = {"vectorization_mode": "sync"}


def play(envs, mode):
    results = [envs.reset(seed=5)]
    for t in range(40):
        results.append(envs.step((np.arange(3) + t // 9) % 2))
        ended = results[-1][2] | results[-1][3]
        if mode is AutoresetMode.DISABLED and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    envs.close()
    for *_, infos in results:
        infos["final_obs"] = list(infos.get("final_obs", ()))
    return plain(results)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
def test_it_equals_gymnasiums_own_vector_of_wrapped_environments(name, mode, workers):
    options = {"window": 3, "horizon": 11}
    ours = fsc.make_vec(name, 3, workers=workers, autoreset_mode=mode, **SYNC, **options)
    theirs = SyncVectorEnv([lambda: fsc.make(name, **options)] * 3, autoreset_mode=mode)
    assert isinstance(ours, gymnasium.vector.VectorEnv)
    assert ours.observation_space == theirs.observation_space
    assert ours.metadata["autoreset_mode"] is mode
    assert play(ours, mode) == play(theirs, mode)


@pytest.mark.parametrize("workers", [0, 2])
def test_gymnasiums_vector_wrappers_and_attributes_work(workers):
    inner = fsc.make_vec("CartPole-v1", 3, workers=workers, horizon=4, **SYNC)
    envs = RecordEpisodeStatistics(NormalizeObservation(inner))
    envs.reset(seed=0)
    for _ in range(4):
        infos = envs.step(envs.action_space.sample())[4]
    assert infos["episode"]["l"].tolist() == [4, 4, 4]
    envs.unwrapped.set_attr("gravity", [1.0, 2.0, 3.0])
    assert envs.unwrapped.get_attr("gravity") == (1.0, 2.0, 3.0)
    envs.close()
