"""Batched simulators, and MiniGrid's text, in SB3 and in every command."""

import json
import subprocess
import sys

import numpy as np
import pytest

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.cli import main
from support.optional import optional

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize(
    ("library", "source"),
    [
        ("jaxmarl", "jaxmarl:MPE_simple_reference_v3"),
        ("jumanji", "jumanji:LevelBasedForaging-v0"),
        ("vmas", "vmas:simple_spread"),
    ],
)
def test_sb3_trains_on_them(library, source):
    optional(library)
    venv = fsc.make_sb3(source, 2, horizon=4)
    learner = optional("sb3_contrib").MaskablePPO if library == "jumanji" else None
    learner = learner or optional("stable_baselines3").PPO
    model = learner("MlpPolicy", venv, n_steps=8, batch_size=16, n_epochs=1, seed=0).learn(1)
    assert [episode["l"] for episode in model.ep_info_buffer] == [4] * 2 * venv.num_envs


def test_jaxmarl_trains_and_the_policy_earns_as_much_in_the_wrapped_environment(tmp_path):
    jax = optional("jax")
    bare = optional("jaxmarl").make("switch_riddle")
    result = fsc_baselines.train(bare, out=tmp_path, window=5, total_timesteps=150_000)
    assert result.mean_return > 0.5  # the best policy that never speaks earns 0
    assert result.compile_seconds > 0
    policy, total = fsc_baselines.load(tmp_path), 0.0
    env = policy.wrap(bare)
    policy.seed(0)
    seen, state = env.reset(jax.random.key(0))
    ends = 0
    for key in jax.random.split(jax.random.key(1), 1500):
        seen, state, rewards, dones, _ = env.step(key, state, policy.act(seen))
        total, ends = total + float(rewards["agent_0"]), ends + bool(dones["__all__"])
    assert total / ends == pytest.approx(result.mean_return, abs=0.2)


@pytest.mark.filterwarnings("ignore:the policy does not read")
@pytest.mark.parametrize(
    ("library", "source"),
    [
        ("vmas", "vmas:dropout"),
        ("jumanji", "jumanji:LevelBasedForaging-v0"),
        ("minigrid", "MiniGrid-Fetch-5x5-N2-v0"),
    ],
)
def test_train_resume_eval_and_show(library, source, tmp_path, capsys):
    optional(library)
    out, few = str(tmp_path / "run"), ["--num-envs", "4", "--eval-episodes", "8"]
    assert (
        main(["train", source, "--horizon", "5", "--total-timesteps", "40", "--out", out, *few])
        == 0
    )
    if library != "jumanji":  # which would compile again each time
        assert main(["train", "--resume", "--out", out, "--total-timesteps", "80"]) == 0
        capsys.readouterr()
        assert main(["eval", out, "--episodes", "6", "--json"]) == 0
        assert 1 <= json.loads(capsys.readouterr().out)["length"] <= 5
    assert main(["show", out, "--out", str(tmp_path / "episode.png")]) == 0
    assert (tmp_path / "episode.png").stat().st_size > 1000


def test_the_baselines_say_that_they_do_not_read_text(tmp_path):
    optional("minigrid")
    with pytest.warns(UserWarning, match="does not read mission"):
        fsc_baselines.train("MiniGrid-Empty-5x5-v0", out=tmp_path, horizon=3, total_timesteps=10)
    policy = fsc_baselines.load(tmp_path)
    env = policy.wrap(fsc.make_env("MiniGrid-Empty-5x5-v0"))
    assert policy.act(env.reset(seed=0)[0]) in range(7)


def test_vmas_repeats_for_a_seed_and_needs_a_horizon(tmp_path):
    optional("vmas")
    settings = {"horizon": 5, "total_timesteps": 80, "num_envs": 4, "eval_episodes": 4}
    returns = [
        fsc_baselines.train(
            "vmas:navigation", out=tmp_path / name, seed=seed, **settings
        ).mean_return
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    ]
    assert returns[0] == returns[1] != returns[2]
    with pytest.raises(ValueError, match="may never end: give a horizon"):
        fsc_baselines.train("vmas:balance", out=tmp_path / "d")


@pytest.mark.slow
def test_json_is_all_that_is_printed_when_a_function_imports_jaxmarl(tmp_path):
    optional("jaxmarl")
    (tmp_path / "mine.py").write_text(
        "def make():\n    import jaxmarl\n    return jaxmarl.make('switch_riddle')\n"
    )
    arguments = ["sweep", "mine:make", "--seeds", "1", "--total-timesteps", "10", "--json"]
    command = [sys.executable, "-m", "fsc_baselines.cli", *arguments, "--out", "runs"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))
    (result,) = tmp_path.glob("runs/**/result.json")
    assert np.isfinite(json.loads(result.read_text())["return"])
