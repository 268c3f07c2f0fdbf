"""Statistics, curves, episodes, controllers and the paper's report."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import fsc_wrappers as fsc
from fsc_baselines import plot, show, solve, train
from fsc_baselines.cli import main
from fsc_baselines.report.paper import standard
from fsc_baselines.report.paper.study import Study
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.statistics import interquartile_mean

SHORT = {"total_timesteps": 15_000, "eval_episodes": 10}


def test_the_interquartile_mean_ignores_outliers_and_its_interval_covers():
    assert interquartile_mean([-1e6, 0, 1, 2, 3, 4, 5, 1e9]).iqm == 2.5
    assert np.isnan(interquartile_mean([3.0]).low)
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=(20, 300)), 500)
    assert 0.9 < ((low < 0) & (high > 0)).mean() < 0.99


def test_curves_group_seeds_and_keep_other_settings_apart(tmp_path):
    for seed in range(3):
        train("mabc", out=tmp_path / f"a{seed}", seed=seed, **SHORT)
    train("mabc", out=tmp_path / "a0-again", seed=0, **SHORT)
    train("mabc", out=tmp_path / "b", target_kl=0.1, **SHORT)
    train("lbf", out=tmp_path / "c", **SHORT)
    solve("dectiger", horizon=2, plain=True, iterations=5, out=tmp_path / "d")
    curves = plot(tmp_path, tmp_path / "curves.svg")
    assert [(curve.panel.split()[0], curve.runs) for curve in curves] == [
        ("mabc", 3),
        ("mabc", 1),
        ("lbf", 1),
        ("dectiger", 1),
    ]
    assert curves[1].label.endswith("target_kl=0.1")
    firsts = [RunFolder(tmp_path / f"a{seed}").metrics()[0]["return"] for seed in range(3)]
    assert curves[0].estimate.iqm[0] == pytest.approx(np.mean(firsts))
    assert "upper bound for any memory: 9.290" in (tmp_path / "curves.svg").read_text()


def test_a_name_that_looks_like_maths_is_drawn_as_text(tmp_path):
    game = fsc.make_game("mabc").game
    game.name = r"$\broken{$"
    train(game, out=tmp_path / "run", **SHORT)
    assert plot(tmp_path, tmp_path / "curves.png")[0].panel.startswith(r"$\broken{$")


def test_a_folder_with_no_run_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="no run"):
        plot(tmp_path, tmp_path / "curves.png")


@pytest.mark.parametrize("env", ["matiger", "lbf", "CartPole-v1", "posggym:LevelBasedForaging-v3"])
def test_an_episode_is_a_strip_or_a_gif(tmp_path, env):
    train(env, out=tmp_path, horizon=3, total_timesteps=1, eval_episodes=1)
    assert np.array(Image.open(show(tmp_path, seed=1).out).convert("L")).std() > 5
    assert Image.open(show(tmp_path, tmp_path / "episode.gif", seed=1).out).n_frames == 4


def test_a_controllers_table_and_graph_tell_what_it_does(tmp_path, capsys):
    memory = fsc.last_seen(5, ignore=[2, 3, 4])
    solve("tmaze", env_kwargs={"length": 3}, local=memory, stop_at=1, out=tmp_path)
    assert main(["show", str(tmp_path), "--controller", "--json"]) == 0
    table = json.loads(capsys.readouterr().out)["table"]
    plays = {
        (row["memory"], row["observation"]): (row["action"], row["next memory"]) for row in table
    }
    assert plays["node 5 (start)", "cue-right"] == ("forward", "node 1")
    assert plays["node 1", "call"][0] == "right"
    assert plays["node 0", "call"][0] == "left"
    assert sum(row["share of steps"] for row in table) == pytest.approx(1)
    graph = show(tmp_path, tmp_path / "graph.dot", controller=True).out.read_text("utf-8")
    assert "call \N{RIGHTWARDS ARROW} left" in graph


@pytest.mark.skipif(not (shutil.which("dot") or os.environ.get("CI")), reason="needs Graphviz")
def test_graphviz_draws_names_as_text_and_without_it_the_source_is_kept(tmp_path, monkeypatch):
    game = fsc.make_game("dectiger").game
    names = ['<b>"quiet"</b>', r"\N \l &amp; \\", "] } a -> b"]
    game.action_names = [names, names]
    solve(game, horizon=3, share="none", stop_at=5.19, out=tmp_path)
    drawn = show(tmp_path, tmp_path / "graph.svg", controller=True, env=game, horizon=3).out
    texts = [x.text for x in ElementTree.parse(drawn).iterfind(".//{*}text")]
    assert {x.rpartition("\N{RIGHTWARDS ARROW} ")[2] for x in texts} >= set(names)
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="Graphviz is not installed"):
        shown = show(tmp_path, tmp_path / "graph.png", controller=True, env=game, horizon=3)
    assert shown.out == tmp_path / "graph.dot"
    assert shown.out.read_text("utf-8").startswith("digraph")
    with pytest.raises(ValueError, match="must end in"):
        show(tmp_path, tmp_path / "graph.docx", controller=True, env=game, horizon=3)


def test_a_controller_that_cannot_be_drawn_is_refused(tmp_path):
    train("matiger", out=tmp_path / "wide", total_timesteps=1, eval_episodes=1)
    with pytest.raises(ValueError, match="too many for a graph"):
        show(tmp_path / "wide", tmp_path / "graph.png", controller=True)
    train("CartPole-v1", out=tmp_path / "real", total_timesteps=1, eval_episodes=1)
    with pytest.raises(ValueError, match="real numbers"):
        show(tmp_path / "real", controller=True)


@pytest.mark.slow
def test_the_quick_report_has_every_figure_and_a_verdict_on_each_claim(tmp_path, capsys):
    assert main(["reproduce", "--quick", f"--out={tmp_path}", "--json"]) == 0
    verdicts = {x["claim"]: x["outcome"] for x in json.loads(capsys.readouterr().out)["verdicts"]}
    assert verdicts["Memory beats the reactive policy on MATiger"] == "Borne out"
    assert verdicts["The reactive policy fails to learn MABC"] == "Borne out in part"
    report = (tmp_path / "report.md").read_text()
    assert all(claim in report for claim in verdicts)
    pictures = re.findall(r"\((\w+\.png)\)", report)
    assert len(pictures) == 6
    assert all(Image.open(tmp_path / name).width > 500 for name in pictures)


def test_a_run_with_no_finished_episode_is_left_out_and_named(tmp_path, capsys):
    train("mabc", out=tmp_path / "whole", **SHORT)
    cut = {"horizon": 500, "total_timesteps": 1, "eval_episodes": 1}
    train("mabc", out=tmp_path / "short", **cut)
    assert main(["plot", str(tmp_path), f"--out={tmp_path}/curves.png", "--json"]) == 0
    printed = capsys.readouterr()
    assert len(json.loads(printed.out)["curves"]) == 1
    assert f"left out {tmp_path / 'short'}" in printed.err
    with pytest.raises(ValueError, match="no finished episode"):
        plot(tmp_path / "short", tmp_path / "curves.png")


@pytest.mark.slow
def test_the_standard_benchmarks_make_one_table(tmp_path, monkeypatch):
    for name, benchmark in standard.BENCHMARKS.items():
        monkeypatch.setitem(standard.BENCHMARKS, name, benchmark._replace(steps=10))
    section = standard.standard_benchmarks(Study(tmp_path, True, 1, lambda done: None))
    assert [row[0] for row in section.table[1:]] == list(standard.BENCHMARKS)
    assert {len(row) for row in section.table} == {7}
