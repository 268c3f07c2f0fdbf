"""One writer for each folder, and nothing lost to a missing checkpoint or an open spreadsheet."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from fsc_baselines import reproduce, solve, sweep, train
from fsc_baselines.runs.folder import FILES, RunFolder
from fsc_baselines.runs.locks import FolderLock

TINY = {"algo": "tabular", "total_timesteps": 400, "num_envs": 4, "eval_episodes": 2}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_that_is_being_written_refuses_other_writers(tmp_path):
    run = tmp_path / "mabc/seed-0"

    def intrude(*_):
        with pytest.raises(FileExistsError, match="is in use"):
            train(out=run, resume=True)
        with pytest.raises(FileExistsError, match="already holds a run"):
            train("mabc", out=run, **TINY)
        failures.update(sweep("mabc", seeds=1, out=tmp_path, workers=1, **TINY).failures)
        return True

    failures = {}
    train("mabc", out=run, on_iteration=intrude, **TINY)
    assert "is in use" in failures["mabc/seed-0"]
    assert set(contents(run)) == set(FILES)
    assert {path.name for path in tmp_path.iterdir()} == {"mabc", "scores.csv", "summary.csv"}


@pytest.mark.parametrize(
    "write",
    [
        lambda out: train("mabc", out=out, **TINY),
        lambda out: solve("dectiger", horizon=2, plain=True, iterations=1, out=out),
        lambda out: sweep("mabc", out=out, **TINY),
        lambda out: reproduce(out, quick=True),
    ],
)
def test_every_command_respects_the_lock(tmp_path, write):
    with closing(FolderLock(tmp_path)), pytest.raises(FileExistsError, match="is in use"):
        write(tmp_path)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("also", [[], ["result.json"], ["result.json", "metrics.csv"]])
def test_a_trained_policy_with_no_checkpoint_is_kept(tmp_path, also):
    run = train("mabc", out=tmp_path / "mabc/seed-0", **TINY).out
    for name in ["checkpoint.safetensors", *also]:
        (run / name).unlink()
    before = contents(run)
    with pytest.raises(FileNotFoundError, match="cannot be resumed"):
        train(out=run, resume=True, total_timesteps=800)
    result = sweep("mabc", seeds=1, out=tmp_path, workers=1, **TINY)
    assert (result.trained, bool(result.failures)) == (0, bool(also))
    assert contents(run) == before


def test_a_run_that_died_before_it_trained_starts_again(tmp_path):
    runs = [train("mabc", out=tmp_path / f"mabc/seed-{x}", seed=x, **TINY).out for x in (0, 1)]
    for run, written in zip(runs, (FILES[:1], FILES[:3])):
        RunFolder(run).write_metrics([])
        for name in set(FILES) - set(written):
            (run / name).unlink()
    result = sweep("mabc", seeds=2, out=tmp_path, workers=1, **TINY)
    assert (result.trained, result.failures) == (2, {})


@pytest.fixture
def open_in_spreadsheet(monkeypatch):
    """A set of names of files that cannot be replaced, as on Windows while they are open."""
    names, replace = set(), os.replace

    def refusing(source, target):
        if Path(target).name in names and Path(target).exists():
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    return names


def test_an_open_spreadsheet_costs_no_rows(tmp_path, open_in_spreadsheet):
    run, steps = tmp_path / "mabc/seed-0", []
    note = {"on_iteration": lambda row, _: steps.append(row["steps"])}
    open_in_spreadsheet |= {"metrics.csv", "summary.csv"}
    with pytest.warns(UserWarning, match=r"metrics\.new\.csv"):
        train("mabc", out=run, checkpoint_seconds=0, **note, **TINY)
    open_in_spreadsheet.add("metrics.new.csv")
    with pytest.warns(UserWarning, match="open in another program"):
        train(out=run, resume=True, total_timesteps=800, **note)
    open_in_spreadsheet -= {"metrics.csv", "metrics.new.csv"}
    train(out=run, resume=True, total_timesteps=1200, **note)
    assert [row["steps"] for row in RunFolder(run).metrics()] == steps
    assert set(contents(run)) == set(FILES)

    (tmp_path / "summary.csv").touch()
    with pytest.warns(UserWarning, match=r"summary\.new\.csv"):
        sweep("mabc", seeds=1, out=tmp_path, **TINY | {"total_timesteps": 1200})
    assert "mabc" in (tmp_path / "summary.new.csv").read_text()
