"""PPO's update against its definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fsc_baselines
from fsc_baselines import Training
from fsc_baselines.algos.adam import Adam
from fsc_baselines.algos.ppo import clipped_step
from fsc_baselines.algos.trpo import Samples, States
from fsc_baselines.networks.design import Design
from fsc_baselines.policies.neural import NeuralActor
from fsc_wrappers import make


def one_state(advantages):
    """The two actions of MABC, played in turn in one state, with an advantage for each."""
    actor = NeuralActor(
        make("mabc", window=0).memory.of("0"), Design((4,)), rng=np.random.default_rng(0)
    )
    count = len(advantages)
    inputs = actor.encoder(*actor.encoder.join([np.zeros((count, 1), int)] * 2))
    states = States(inputs, None, torch.full((count,), 1 / count))
    choices = torch.arange(count)[:, None] % 2
    return actor, Samples(
        states, choices, torch.zeros((count, 0)), torch.tensor(advantages) / count
    )


def step(actor, batch, **settings):
    optimiser = Adam(actor.network, (0.0, 0.99))
    settings, rng = Training(algo="ppo", **settings), np.random.default_rng(0)
    return clipped_step(actor.network, actor.parts, batch, optimiser, 0.0, settings, rng)


@pytest.mark.parametrize("clip", [0.1, 0.3])
def test_many_epochs_stop_where_the_ratio_is_clipped(clip):
    actor, batch = one_state([1.0, -1.0])
    update = step(actor, batch, epochs=400, learning_rate=0.001, clip_range=clip, target_kl=1.0)
    probability = float(actor.network(batch.states.inputs).detach().softmax(1)[0, 0])
    assert probability == pytest.approx(0.5 * (1 + clip), abs=0.003)
    assert update.kl == pytest.approx(-np.log(4 * probability * (1 - probability)) / 2, rel=1e-3)


def test_it_stops_early_past_the_kl_limit():
    actor, batch = one_state([1.0, -1.0])
    update = step(actor, batch, epochs=400, learning_rate=0.001, clip_range=0.9, target_kl=0.01)
    assert update.kl == pytest.approx(0.015, rel=0.1)


def test_one_step_is_that_of_torchs_adam_on_the_surrogate():
    (actor, batch), (twin, _) = one_state([1.0, -3.0, 2.0]), one_state([0.0])
    step(actor, batch, epochs=1, learning_rate=0.01)
    logs = twin.network(batch.states.inputs).log_softmax(1).gather(1, batch.choices)[:, 0]
    (-(logs - logs.detach()).exp() @ batch.advantages).backward()
    torch.optim.Adam(twin.network.parameters(), 0.01, (0.0, 0.99)).step()
    torch.testing.assert_close(actor.network.state_dict(), twin.network.state_dict())


@pytest.mark.parametrize(("gain", "reason"), [(0.0, "zero"), (float("nan"), "not finite")])
def test_a_skipped_update_keeps_the_weights_and_says_why(gain, reason):
    actor, batch = one_state([gain, gain])
    before = actor.snapshot()
    assert reason in step(actor, batch).skipped
    np.testing.assert_equal(actor.snapshot(), before)


@pytest.mark.parametrize("settings", [{"algo": "ppo"}, {"critic": "central"}])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, settings):
    settings = {"total_timesteps": 40_000, "eval_episodes": 50, **settings}
    whole = fsc_baselines.train("lbf", out=tmp_path / "whole", **settings)
    fsc_baselines.train("lbf", out=tmp_path / "cut", on_iteration=lambda _, x: x > 0.4, **settings)
    resumed = fsc_baselines.train(out=tmp_path / "cut", resume=True)
    assert replace(resumed, out=whole.out, cpu_seconds=whole.cpu_seconds) == whole
    first, second = (fsc_baselines.load(x.out).actors["0"].snapshot() for x in (whole, resumed))
    np.testing.assert_equal(first, second)
