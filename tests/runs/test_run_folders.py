"""Run folders: what they hold, what is refused, and what survives."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fsc_wrappers as fsc
from fsc_baselines import evaluate, load, train
from fsc_baselines.cli import main
from fsc_baselines.runs import files
from fsc_baselines.runs.folder import FILES, RunFolder
from fsc_baselines.runs.loop import BudgetClock, Interrupted

FSC = [sys.executable, "-m", "fsc_baselines.cli"]
SHORT = {"total_timesteps": 20_000, "eval_episodes": 100}


@pytest.fixture
def run(tmp_path):
    return train("matiger", out=tmp_path / "run", **SHORT).out


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def weights(folder):
    arrays = files.read_arrays(folder / "policy.safetensors")[1]
    return {name: array.tolist() for name, array in arrays.items()}


def untimed(folder):
    return [{**row, "cpu_seconds": 0} for row in RunFolder(folder).metrics()]


def test_json_output_and_the_folder_agree(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "mabc", "--total-timesteps", "5120", "--window", "1", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    (folder,) = (tmp_path / "runs").iterdir()
    assert set(contents(folder)) == set(FILES)
    assert (printed["steps"], printed["episodes"]) == (5120, 20_000)
    assert printed["information"].startswith("window 1, observations shared")
    assert RunFolder(folder).result()["return"] == printed["return"]
    assert RunFolder(folder).record()["versions"]["numpy"] == np.__version__


def test_a_lone_agent_is_not_said_to_share(tmp_path):
    assert train("tmaze", out=tmp_path, **SHORT).information == "window 2, nothing shared"
    assert RunFolder(tmp_path).record()["information"] == "window 2, nothing shared"


def test_a_policy_and_a_game_with_one_seed_draw_apart(tmp_path):
    policy = load(train("congestion", out=tmp_path, total_timesteps=1, eval_episodes=1).out)
    policy.seed(0)
    assert policy.rng.random() != np.random.default_rng(0).random()


def test_one_seed_gives_one_result(tmp_path, run):
    again, other = (train("matiger", out=tmp_path / f"{s}", seed=s, **SHORT).out for s in (0, 1))
    assert weights(again) == weights(run) != weights(other)
    assert RunFolder(again).result()["return"] == RunFolder(run).result()["return"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tigger"], "unknown environment 'tigger'"),
        (["matiger", "--window", "-1"], "window must be at least 0"),
        (["matiger", "--horizon", "0"], "horizon must be at least 1"),
        (["matiger", "--device", "abacus"], "cannot use the device 'abacus'"),
        (["matiger", "--num-envs", "1000000000"], "copies fit"),
        (["matiger", "--batch-steps", "1000000000"], "would not fit"),
        (["matiger", "--window", "2000", "--batch-steps", "1000000"], "shorten the windows"),
        (["lbf", "--env-kwargs", '{"sise": 5}'], "'sise'"),
        (["lbf", "--env-kwargs", "[1]"], "JSON object"),
        (["nowhere:build"], "cannot load the environment"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(tmp_path, capsys, arguments, cause):
    try:
        status = main(["train", *arguments, "--out", str(tmp_path / "run"), "--json"])
    except SystemExit as stop:
        status = stop.code
    printed = capsys.readouterr()
    assert (bool(status), printed.out) == (True, "")
    assert cause in " ".join(printed.err.replace("│", " ").split())
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(run):
    before = contents(run)
    with pytest.raises(FileExistsError, match="already holds a run"):
        train("mabc", out=run, **SHORT)
    with pytest.raises(ValueError, match="holds a run with window=2, not 1"):
        train(out=run, resume=True, window=1)
    with pytest.raises(ValueError, match="source='matiger', not 'mabc'"):
        train("mabc", out=run, resume=True)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("matiger", {"delay": 2, "clock": 3}),
        ("lbf", {"separate": True, "algo": "npg"}),
        ("congestion", {"pool": "mean", "remember_rewards": True}),
    ],
)
def test_a_run_resumed_after_ctrl_c_ends_where_an_unbroken_one_does(tmp_path, env, options):
    whole = train(env, out=tmp_path / "whole", batch_steps=1700, **options, **SHORT)

    def press(row, _):
        if row["steps"] > 8000:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(Interrupted, match="--resume"):
        train(env, out=tmp_path / "cut", batch_steps=1700, on_iteration=press, **options, **SHORT)
    assert 8000 < RunFolder(tmp_path / "cut").metrics()[-1]["steps"] < whole.steps
    resumed = train(out=tmp_path / "cut", resume=True)
    assert weights(resumed.out) == weights(whole.out)
    assert untimed(resumed.out) == untimed(whole.out)
    assert resumed.mean_return == whole.mean_return


def test_a_run_killed_at_any_moment_loads_and_ends_where_an_unbroken_one_does(tmp_path):
    settings = {"total_timesteps": 1_500_000, "batch_steps": 5000, "eval_episodes": 10}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    cut = tmp_path / "cut"
    checkpoint = cut / "checkpoint.safetensors"
    for attempt, pause in enumerate([0.0, 0.013, 0.071]):
        before = checkpoint.stat().st_mtime_ns if attempt else None
        command = [*FSC, "train", "mabc", *flags, "--checkpoint-seconds=0", f"--out={cut}"]
        with subprocess.Popen(command + ["--resume"] * bool(attempt)) as process:
            while not checkpoint.exists() or checkpoint.stat().st_mtime_ns == before:
                assert process.poll() is None
                time.sleep(0.005)
            time.sleep(pause)
            process.kill()
        assert load(cut).memory.agents == ["0", "1"]
    train(out=cut, resume=True, checkpoint_seconds=10.0)
    whole = train("mabc", out=tmp_path / "whole", **settings).out
    assert (weights(cut), untimed(cut)) == (weights(whole), untimed(whole))


def test_a_write_that_runs_out_of_space_leaves_the_last_checkpoint(run):
    before = contents(run)
    room = len(before["checkpoint.safetensors"]) // 2
    failed = subprocess.run(
        [*FSC, "train", "--resume", f"--out={run}", "--total-timesteps=40000"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1
    assert "checkpoint.safetensors" in failed.stderr
    assert contents(run)["checkpoint.safetensors"] == before["checkpoint.safetensors"]
    assert set(contents(run)) <= set(FILES)
    assert train(out=run, resume=True).steps >= 40_000


@pytest.mark.parametrize("name", ["run.json", "policy.safetensors", "checkpoint.safetensors"])
@pytest.mark.parametrize("keep", [0, 0.1, 0.95])
def test_a_damaged_file_is_named(run, name, keep):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[: int(keep * len(content))])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        train(out=run, resume=True) if name.startswith("checkpoint") else evaluate(run)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(files, "FORMAT", 99)
        train("mabc", out=tmp_path, **SHORT)
    for read in (load, evaluate):
        with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
            read(tmp_path)


def test_a_policy_refuses_other_spaces_and_observations(run):
    policy = load(run)
    with pytest.raises(ValueError, match="agent '0': the policy is for observations in Tuple"):
        policy.wrap(fsc.make_game("mabc"))
    with pytest.raises(ValueError, match="the policy is for the agents"):
        evaluate(run, env="CartPole-v1")
    with pytest.raises(ValueError, match="agent '1': wrapped observation has shape"):
        policy.act({"1": np.zeros(5)})


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
def test_a_policy_scores_the_same_on_real_posggym(tmp_path, encoding):
    result = train("matiger", out=tmp_path, encoding=encoding, total_timesteps=300_000)
    policy = load(tmp_path)
    policy.seed(0)
    env = policy.wrap(fsc.make_env("posggym:MultiAgentTiger-v0", horizon=10))
    returns = np.zeros(400)
    for episode in range(len(returns)):
        observations, _ = env.reset(seed=episode)
        while env.agents:
            observations, rewards, *_ = env.step(policy.act(observations))
            returns[episode] += sum(rewards.values())
    assert returns.mean() == pytest.approx(result.mean_return, abs=4 * returns.std() / 20)
    assert returns.mean() > 5


def test_automata_are_stored_and_functions_are_asked_for(tmp_path):
    count = fsc.evidence_count([-1, -1, -1, 1, 1, 1], 2)
    train("matiger", out=tmp_path / "a", local={"0": count}, shared=count, **SHORT)
    options = load(tmp_path / "a").options
    assert options["local"]["0"].table.tolist() == options["shared"].table.tolist()
    assert options["shared"].initial_state == 2

    parity = fsc.Rule(spaces.Discrete(2), lambda state, own: (state + own.action) % 2)
    train("matiger", out=tmp_path / "f", local=parity, **SHORT)
    with pytest.raises(ValueError, match=r"pass local=\.\.\. again"):
        load(tmp_path / "f")
    assert load(tmp_path / "f", local=parity).options["local"] is parity
    assert (
        train(out=tmp_path / "f", resume=True, local=parity, total_timesteps=30_000).steps > 25_000
    )


def test_tensorboard_gets_the_metrics(tmp_path):
    train("mabc", out=tmp_path, tensorboard=True, **SHORT)
    events = EventAccumulator(str(tmp_path / "tensorboard"), {"tensors": 0}).Reload()
    steps = [event.step for event in events.Tensors("train/return")]
    assert steps == [row["steps"] for row in RunFolder(tmp_path).metrics() if "return" in row]


def test_a_budget_counts_time_spent_waiting_for_a_gpu_and_leaves_out_compiling(monkeypatch):
    now = {"process_time": 0.0, "perf_counter": 0.0}
    for name in now:
        monkeypatch.setattr(time, name, partial(now.get, name))
    clocks = [BudgetClock(device) for device in ("cpu", "cpu:0", "cuda:1", "mps")]
    now.update(process_time=1.0, perf_counter=10.0)
    with clocks[0].compiling():
        now.update(process_time=3.0)
    assert [clock.elapsed() for clock in clocks] == [1, 3, 10, 10]
    assert clocks[0].compile_seconds == 2
