"""Sweeps on local processes."""

import csv
import json
from functools import partial

import pytest
from scipy import stats

from fsc_baselines import sweep, train
from fsc_baselines.cli import main
from support.learner_envs import Scripted, mortal

SHORT = {"total_timesteps": 3000, "eval_episodes": 50, "workers": 1}


def test_a_sweep_matches_single_runs_and_does_none_twice(tmp_path, capsys):
    command = ["sweep", "mabc", "matiger", "--windows", "0", "1", "--shares", "none", "actions"]
    command += ["--total-timesteps=3000", "--eval-episodes=50", f"--out={tmp_path}", "--json"]
    assert main([*command, "--seeds=4"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert (first["trained"], len(first["summary"])) == (32, 8)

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
