"""Cross-play, other channels, other teams, and environments with the wrong memory."""

import json

import numpy as np
import pytest

import fsc_wrappers as fsc
from fsc_baselines import cross_play, evaluate, load, plot, show, sweep, train
from fsc_baselines.cli import main

SHORT = {"env_kwargs": {"length": 1}, "total_timesteps": 100_000, "eval_episodes": 100}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """On this cue, agent 1 earns 1 if it is told the cue, and 0.5 if it guesses."""
    root = tmp_path_factory.mktemp("cue")
    memories = {
        "short": {"window": 1, "share": "observations"},
        "long": {"window": 3, "share": "both", "clock": 2},
        "silent": {"share": "none"},
        "signals": {"window": 1, "signals": 2},
    }
    return {x: train("cue", out=root / x, **SHORT, **own).out for x, own in memories.items()}


def test_each_agent_keeps_its_own_memory_and_hears_only_what_is_sent(runs, tmp_path):
    result = cross_play(list(runs.values()), tmp_path / "table.csv", episodes=4000, greedy=True)
    wanted = [  # a row for the run of the speaker, and a column for that of the listener
        [1.0, None, 0.5, None],
        [1.0, 1.0, 0.5, None],
        [None, None, 0.5, None],
        [None, None, 0.5, 1.0],
    ]
    for found, value in zip(np.ravel(result.matrix), np.ravel(wanted)):
        assert found < 0.53 if value is None else found == pytest.approx(value, abs=0.03)
    assert len(result.seatings) == len((tmp_path / "table.csv").read_text().splitlines()) - 1 == 16
    assert result.bits == pytest.approx([np.log2(5), np.log2(15), 0, 1])


def test_the_command_prints_every_seating_and_draws_a_heat_map(runs, capsys):
    assert main(["eval", str(runs["short"]), "--with", str(runs["long"]), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    own = evaluate(runs["short"], exact=False).mean_return
    assert result["seatings"][0]["return"] == result["matrix"][0][0] == own
    assert result["seatings"][1]["runs"] == {"0": str(runs["short"]), "1": str(runs["long"])}
    assert (runs["short"] / "cross-play.png").read_bytes().startswith(b"\x89PNG")


def test_a_policy_is_scored_on_another_channel(runs, capsys):
    lossy = evaluate(runs["short"], drop=0.4, greedy=True, gap_seconds=0)
    lost = evaluate(runs["short"], drop=1, greedy=True, gap_seconds=0).value
    assert lossy.value == pytest.approx(0.6 + 0.4 * lost)
    assert lossy.mean_return == pytest.approx(lossy.value, abs=4 * lossy.return_se)
    assert main(["eval", str(runs["short"]), "--delay", "2", "--greedy", "--gap-seconds", "0"]) == 0
    printed = capsys.readouterr().out
    assert "(delay 2, window 1); 2.322 bits sent in a step" in printed
    assert f"value {lost:.6f}" in printed


@pytest.mark.parametrize("options", [{"pool": "mean"}, {"pool": "sum"}, {"max_neighbours": 2}])
def test_a_policy_plays_for_a_team_of_another_size(tmp_path, options):
    settings = {"env_kwargs": {"num_agents": 3}, "total_timesteps": 1000, "eval_episodes": 1}
    train("congestion", agent_id=False, out=tmp_path, **settings, **options)
    scored = evaluate(tmp_path, env_kwargs={"num_agents": 7}, episodes=10, exact=False)
    assert len(scored.agent_returns) == 7
    policy = load(tmp_path)
    envs = [policy.wrap(fsc.make_game("congestion", num_agents=n)) for n in (7, 2, 3)]
    assert [len(policy.act(env.reset()[0])) for env in envs] == [7, 2, 3]


def test_a_team_of_another_size_is_refused_where_the_state_depends_on_it(tmp_path):
    train("congestion", pool="mean", out=tmp_path, total_timesteps=1, eval_episodes=1)
    with pytest.raises(ValueError, match="agent_id=False"):
        evaluate(tmp_path, env_kwargs={"num_agents": 7})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"share": "actions"}, "share"),
        ({"delay": 2}, "delay"),
        ({"window": 1, "shared_window": 4}, "windows"),
    ],
)
def test_another_memory_is_refused_though_the_lengths_agree(tmp_path, options, cause):
    policy = load(train("mabc", out=tmp_path, total_timesteps=1, eval_episodes=1).out)
    same, other = fsc.make("mabc"), fsc.make("mabc", **options)
    assert same.observation_space("0").shape == other.observation_space("0").shape
    assert policy.wrap(same) is same
    for meet in (policy.wrap, policy.check):
        with pytest.raises(ValueError, match=f"another memory.*{cause}"):
            meet(other)
    with pytest.raises(ValueError, match="already has a memory"):
        evaluate(tmp_path, env=lambda: fsc.make("mabc", **options))


@pytest.mark.parametrize("memory", ["window", "learned", "auto", "counts"])
def test_a_run_on_a_real_channel_is_stored_and_resumed(tmp_path, memory, capsys):
    flags = ["--neighbours", '{"radius": 2}', "--max-neighbours", "1", "--drop", "0.2"]
    flags += ["--signals", "2", "--memory", memory, "--eval-episodes", "20", "--out", str(tmp_path)]
    assert main(["train", "lbf", *flags, "--total-timesteps", "3000"]) == 0
    result = train(out=tmp_path, resume=True, total_timesteps=6000)
    assert load(tmp_path).options["neighbours"] == fsc.Radius(2)
    assert evaluate(tmp_path, episodes=20).mean_return == result.mean_return


def test_windows_by_agent_are_stored(tmp_path):
    flags = ["--total-timesteps=100", "--eval-episodes=1", f"--out={tmp_path}"]
    assert main(["train", "mabc", "--window", '{"0": 0, "1": 3}', *flags]) == 0
    assert load(tmp_path).options["window"] == {"0": 0, "1": 3}
    assert evaluate(tmp_path, episodes=10, exact=False).information.startswith("window 0 for 0")


def test_a_sweep_over_the_channel_is_tabled_plotted_and_shown(tmp_path):
    settings = {
        "total_timesteps": 400,
        "num_envs": 4,
        "eval_episodes": 2,
        "critic": "central",
        "workers": 1,
    }
    vary = {"signals": [2, 4], "neighbours": [fsc.Radius(1), fsc.Radius(2)]}
    result = sweep("lbf", seeds=1, vary=vary, drop=0.1, max_neighbours=1, out=tmp_path, **settings)
    assert sorted(row["bits"] for row in result.summary) == [1, 1, 2, 2]
    assert len(plot(tmp_path, tmp_path / "curves.png")) == 4
    run = next(tmp_path.rglob("seed-0"))
    assert show(run).out.exists()
    assert " saying " in show(run, controller=True).table[0]["action"]
