"""Final scores against a setting, filters, labels, smoothing, and sweeps that skip repeats."""

import json

import numpy as np
import pytest
from scipy import stats

from fsc_baselines import plot, solve, sweep
from fsc_baselines.cli import main
from fsc_baselines.runs.folder import RunFolder

SHORT = {"total_timesteps": 3000, "eval_episodes": 50, "workers": 1}
SHARES = ["none", "observations", "both"]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    vary = {"window": [0, 1], "share": SHARES}
    return sweep("matiger", seeds=2, vary=vary, out=tmp_path_factory.mktemp("sweep"), **SHORT)


def mean_return(result, **settings):
    rows = [row for row in result.scores if settings.items() <= row.items()]
    return stats.trim_mean([row["return"] for row in rows], 0.25)


def test_window_0_is_trained_once_and_has_a_row_under_each_sharing(swept):
    assert swept.trained == len(swept.scores) == 2 * 4
    assert [(x["window"], x["share"]) for x in swept.summary] == [
        (w, x) for w in (0, 1) for x in SHARES
    ]
    assert {x["return_iqm"] for x in swept.summary[:3]} == {mean_return(swept, window=0)}
    again = sweep(
        "matiger", seeds=2, vary={"window": [0, 1], "share": SHARES[::-1]}, out=swept.out, **SHORT
    )
    assert (again.trained, len(again.summary)) == (0, 6)


def test_a_memory_that_reads_messages_is_no_repeat_at_window_0(tmp_path):
    result = sweep(
        "matiger",
        seeds=1,
        vary={"share": SHARES[:2]},
        window=0,
        memory="counts",
        out=tmp_path,
        **SHORT,
    )
    assert result.trained == 2


def test_each_curve_has_the_final_scores_of_its_sharing(swept, tmp_path):
    curves = plot(swept.out, tmp_path / "scores.pdf", x="window")
    assert sorted(curve.label for curve in curves) == sorted(f"share={x}" for x in SHARES)
    for curve in curves:
        own = mean_return(swept, window=1, share=curve.label.removeprefix("share="))
        assert curve.x.tolist() == [0, 1]
        assert curve.estimate.iqm == pytest.approx([mean_return(swept, window=0), own])
    assert b"/Type3" not in (tmp_path / "scores.pdf").read_bytes()


def test_the_axis_may_be_bits_or_names(swept, tmp_path):
    (curve,) = plot(swept.out, tmp_path / "a.png", x="bits", only={"window": 1})
    assert curve.x == pytest.approx(np.log2([1, 6, 18]))
    assert curve.estimate.iqm == pytest.approx(
        [mean_return(swept, window=1, share=x) for x in SHARES]
    )
    reactive, window = sorted(plot(swept.out, tmp_path / "a.png", x="share"), key=lambda x: x.label)
    assert (set(window.x), len(set(reactive.estimate.iqm))) == (set(SHARES), 1)


def test_exact_values_are_drawn_against_the_horizon_or_a_games_argument(tmp_path):
    plain = {"window": 0, "plain": True, "iterations": 1}
    values = [solve("mabc", horizon=x, out=tmp_path / f"h/{x}", **plain).value for x in (9, 10)]
    (curve,) = plot(tmp_path / "h", tmp_path / "a.png", x="horizon", only={"seed": 0})
    assert curve.estimate.iqm == pytest.approx(values)
    for length in (2, 4):
        solve("tmaze", env_kwargs={"length": length}, out=tmp_path / f"l/{length}", **plain)
    (curve,) = plot(tmp_path / "l", tmp_path / "a.png", x="length")
    assert curve.x.tolist() == [2, 4]


def test_the_command_takes_filters_labels_and_a_title(swept, tmp_path, capsys):
    flags = ["--only", '{"share": ["none", "both"], "window": 1}', "--labels", "$all$", "<none>"]
    out = tmp_path / "curves.svg"
    assert main(["plot", str(swept.out), f"--out={out}", *flags, "--title=A & B", "--json"]) == 0
    assert [x["label"] for x in json.loads(capsys.readouterr().out)["curves"]] == [
        "$all$",
        "<none>",
    ]
    assert main(["plot", str(swept.out), f"--out={tmp_path / 'a.png'}", *flags]) == 0
    assert "$all$: window 1, observations and actions shared" in capsys.readouterr().out
    assert all(x in out.read_text() for x in (">$all$ [2 runs]<", "&lt;none&gt;", ">A &amp; B<"))


def test_smoothing_is_a_centred_mean_that_keeps_the_ends(tmp_path):
    solve("mabc", plain=True, window=0, iterations=1, out=tmp_path)
    steps = np.arange(1001)
    values = steps / 100 + (-1.0) ** steps
    RunFolder(tmp_path).write_metrics(
        [{"iteration": int(x), "value": y} for x, y in zip(steps, values)]
    )
    (curve,) = plot(tmp_path, tmp_path / "a.png", smooth=0.2)
    assert curve.estimate.iqm[[0, -1]] == pytest.approx(values[[0, -1]])
    assert curve.estimate.iqm[24:-24] == pytest.approx(curve.x[24:-24] / 100, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"x": "windw"}, "no run has a setting 'windw'; they differ in window, share"),
        ({"only": {"window": 7}}, "no run is left with window=7"),
        ({"labels": ["one"]}, "labels needs 4 different names"),
        ({"smooth": 5}, "smooth must"),
        ({"smooth": 0.1, "x": "window"}, "for learning curves"),
    ],
)
def test_a_bad_request_is_refused_and_nothing_is_written(swept, tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        plot(swept.out, tmp_path / "a.png", **settings)
    assert not (tmp_path / "a.png").exists()
