"""Runs saved by earlier releases must open, whole. The fixtures are never regenerated."""

import shutil
from pathlib import Path

import pytest

from fsc_baselines import evaluate, plot, train
from fsc_baselines.runs.folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
# What each policy was worth when it was saved: exactly, or over 20,000 episodes.
VALUES = {"tabular": 9.197620353, "exact": 13.448553967, "learned": 0.797125709}
NEURAL_RETURN = -12.61


@pytest.mark.parametrize("kind", VALUES)
def test_a_stored_policy_keeps_its_exact_value(kind):
    assert evaluate(FIXTURES / kind, episodes=1, gap_seconds=0).value == pytest.approx(VALUES[kind])


def test_a_stored_network_keeps_its_return():
    score = evaluate(FIXTURES / "neural", episodes=20_000, exact=False)
    assert score.mean_return == pytest.approx(NEURAL_RETURN, abs=0.6)


@pytest.mark.parametrize("kind", ["neural", "tabular", "learned"])
def test_a_stored_run_resumes_from_its_checkpoint(tmp_path, kind):
    stored = RunFolder(FIXTURES / kind)
    run = shutil.copytree(stored.path, tmp_path / kind)
    result = train(out=run, resume=True, total_timesteps=stored.result()["steps"] + 1000)
    assert RunFolder(run).metrics()[: len(stored.metrics())] == stored.metrics()
    assert result.steps > stored.result()["steps"]
    assert result.mean_return == pytest.approx(stored.result()["return"], rel=0.15)


def test_stored_metrics_plot(tmp_path):
    assert len(plot(FIXTURES, tmp_path / "curves.png")) == 4
