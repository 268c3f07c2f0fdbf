"""Sweeps on local processes."""

import csv
import json
import subprocess
import sys
import time
from functools import partial

import gymnasium
import pytest
from gymnasium import spaces
from scipy import stats

from fsc_baselines import sweep, train
from fsc_baselines.cli import main
from fsc_baselines.runs.locks import FolderLock
from fsc_wrappers import Rule
from support.learner_envs import Scripted, mortal

SHORT = {"total_timesteps": 3000, "eval_episodes": 50, "workers": 1}


def test_a_sweep_matches_single_runs_and_does_none_twice(tmp_path, capsys):
    command = ["sweep", "mabc", "matiger", "--windows", "0", "1", "--shares", "none", "actions"]
    command += ["--total-timesteps=3000", "--eval-episodes=50", f"--out={tmp_path}", "--json"]
    assert main([*command, "--seeds=4"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert (first["trained"], len(first["summary"])) == (24, 8)  # window 0 is trained once

    with (tmp_path / "summary.csv").open() as file:
        row = list(csv.DictReader(file))[-1]
    assert (row["env"], row["window"], row["share"]) == ("matiger", "1", "actions")
    settings = {"window": 1, "share": "actions", "total_timesteps": 3000, "eval_episodes": 50}
    alone = [train(out=tmp_path / "x" / str(s), seed=s, **settings).mean_return for s in range(4)]
    assert float(row["return_iqm"]) == pytest.approx(stats.trim_mean(alone, 0.25))
    assert min(alone) <= float(row["low"]) < float(row["high"]) <= max(alone)

    policy = tmp_path / "mabc/share-none/window-0/seed-0/policy.safetensors"
    written = policy.stat().st_mtime_ns
    (tmp_path / "matiger/share-none/window-1/seed-2/result.json").unlink()
    assert main([*command, "--seeds=4"]) == 0
    second = json.loads(capsys.readouterr().out)
    assert (second["trained"], second["summary"]) == (1, first["summary"])
    assert policy.stat().st_mtime_ns == written

    assert main([*command, "--delay=2"]) == 1
    assert "holds a run with delay=1, not 2" in capsys.readouterr().err


def test_an_error_or_a_killed_process_loses_no_other_run(tmp_path):
    envs = {
        "fails": partial(Scripted, float("nan")),
        "dies": partial(mortal, tmp_path / "died", delay=5),
        "=1+1": partial(Scripted),
    }
    for name, env in envs.items():
        env.name = name
    result = sweep(list(envs.values()), seeds=2, out=tmp_path, **SHORT)
    assert (tmp_path / "died").exists()
    assert list(result.failures) == ["fails/seed-0", "fails/seed-1"]
    assert "NaN" in result.failures["fails/seed-0"]
    assert [(row["env"], row["runs"], row["return_iqm"]) for row in result.summary] == [
        ("dies", 2, 2.0),
        ("=1+1", 2, 2.0),
    ]
    assert (tmp_path / "summary.csv").read_text().splitlines()[2].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"vary": {"window": [1, -1]}}, "window must be at least 0"),
        ({"vary": {"window": [1, 1]}}, "one folder"),
        ({"vary": {"window": 1}}, "needs a list"),
        ({"vary": {"window": [1]}, "window": 2}, "set twice"),
        ({"envs": ["mabc", "tigger"]}, "unknown environment"),
        ({"seeds": 10**5, "vary": {"window": [0, 1]}}, "number of runs"),
    ],
)
def test_bad_settings_are_refused_before_any_run(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(out=tmp_path / "sweep", **settings)
    assert not (tmp_path / "sweep").exists()


def test_the_tables_cover_every_run_in_the_folder(tmp_path):
    sweep("mabc", seeds=2, vary={"window": [0, 1]}, algo="tabular", out=tmp_path, **SHORT)
    sweep("mabc", seeds=1, vary={"window": [2]}, algo="tabular", out=tmp_path, **SHORT)
    sweep("mabc", seeds=1, vary={"clock": [3]}, algo="tabular", out=tmp_path, **SHORT)
    with (tmp_path / "summary.csv").open() as file:
        rows = [(row["window"], row["clock"], row["runs"]) for row in csv.DictReader(file)]
    assert rows == [("2", "3", "1"), ("0", "", "2"), ("1", "", "2"), ("2", "", "1")]
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 1 + 6


def test_an_id_registered_at_run_time_reaches_the_workers(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Late-v0", lambda: Scripted(3.0))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    envs = ["Late-v0", lambda: gymnasium.make("Late-v0")]
    result = sweep(envs, seeds=1, algo="tabular", out=tmp_path, **SHORT)
    assert [row["return_iqm"] for row in result.summary] == [6, 6]


def test_workers_end_with_a_killed_sweep_and_leave_no_lock(tmp_path):
    flags = ["mabc", "--algo=tabular", "--seeds=1", "--cpu-seconds=600", f"--out={tmp_path}"]
    run = tmp_path / "mabc/seed-0"
    command = [sys.executable, "-m", "fsc_baselines.cli", "sweep", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while not (run / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # the pipe closes when the last worker has gone
    FolderLock(tmp_path).close()
    assert train(out=run, resume=True, total_timesteps=1, eval_episodes=1).steps > 0


def test_a_fault_in_a_rule_comes_back_with_its_traceback(tmp_path):
    rule = Rule(spaces.Discrete(2), lambda state, own: int("bug"))
    result = sweep("mabc", seeds=1, local=rule, algo="tabular", out=tmp_path, **SHORT)
    assert 'test_sweep.py", line' in result.failures["mabc/seed-0"]
