"""`--memory` with the names of summaries, and `auto`."""

import json
import os
import signal
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from fsc_baselines import Training, evaluate, load, show, train
from fsc_baselines.cli import main
from fsc_baselines.runs.loop import Interrupted
from fsc_wrappers.games.tables import Tables


class Doors(gymnasium.Env):
    """Pays 1 for each of 40 doors that is opened for the first time, in 20 steps."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(40)

    def reset(self, *, seed=None, options=None):
        self._opened, self._step = set(), 0
        return 0, {}

    def step(self, action):
        is_new, self._step = action not in self._opened, self._step + 1
        self._opened.add(action)
        return 0, float(is_new), self._step == 20, False, {}


def test_what_is_learned_of_one_action_holds_for_the_others(tmp_path):
    result = train(Doors, memory="outcomes", window=0, total_timesteps=15_000, out=tmp_path)
    assert result.mean_return > 19  # random play gets 40 (1 - (39/40)^20) = 15.9
    assert load(tmp_path).options["local"] == fsc.Outcomes()
    assert evaluate(tmp_path, env=Doors).mean_return == result.mean_return


def test_names_join_and_read_messages_where_they_can(tmp_path):
    settings = {"memory": "first+outcomes", "env_kwargs": {"length": 6}, "out": tmp_path}
    result = train("cue", total_timesteps=200_000, eval_episodes=500, **settings)
    assert result.mean_return > 0.9
    options = load(tmp_path).options
    assert options["local"] == [fsc.Window(2), fsc.First(), fsc.Outcomes()]
    assert options["shared"] == [fsc.Window(2), fsc.First()]
    resumed = train(out=tmp_path, resume=True, total_timesteps=201_000)
    assert (resumed.information, resumed.mean_return > 0.9) == (result.information, True)


def test_with_no_windows_they_still_read_messages_and_are_shown(tmp_path):
    train("mabc", memory="counts+strided", window=0, horizon=3, total_timesteps=1, out=tmp_path)
    first = show(tmp_path, controller=True).table[0]["memory"]
    assert first.startswith("counts (0,0); _ _ _ _; from 1: counts (0,0); from 1: _ _ _ _; phase 0")


def test_auto_finds_a_memory_that_reaches_the_cue_and_its_words_build_it(tmp_path, capsys):
    flags = ["--memory=auto", "--total-timesteps=3000000", "--eval-episodes=500", "--json"]
    assert main(["train", "tmaze", '--env-kwargs={"length": 20}', f"--out={tmp_path}", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["return"] > 0.9
    chosen, *others = (x["keywords"] for x in result["memories"])
    assert "window=2" in others
    assert len({chosen, *others}) == len(others) + 1 >= 9
    env, policy = eval(f"fsc.make('tmaze', length=20, {chosen})"), load(tmp_path)
    assert env.memory.of("0").layout.signature == policy.memory.of("0").layout.signature
    assert all(eval(f"fsc.make('tmaze', {words})") for words in others)


def interrupt_at(share):
    def press(_, spent):
        if spent > share:
            os.kill(os.getpid(), signal.SIGINT)

    return press


@pytest.mark.parametrize("algo", ["trpo", "tabular"])
def test_a_resumed_race_ends_where_an_unbroken_one_does(tmp_path, algo):
    run = partial(train, "mabc", algo=algo, memory="auto", total_timesteps=150_000, num_envs=64)
    whole = run(out=tmp_path / "whole")
    with pytest.raises(Interrupted):
        run(out=tmp_path / "cut", on_iteration=interrupt_at(0.3))
    resumed = train(out=tmp_path / "cut", resume=True)
    assert (resumed.mean_return, resumed.memories) == (whole.mean_return, whole.memories)
    assert np.isfinite(whole.memories[0]["return"])


def climbing_game():
    """Claus and Boutilier's (1998). Independent learners end at 5 or 7, and the optimum is 11."""
    pays = np.array([[[11.0, -30, 0], [-30, 7, 6], [0, 0, 5]]])
    sure = np.ones((1, 3, 3, 1))
    tables = Tables.from_arrays(sure, sure[..., None, None], pays, np.ones((1, 1, 1)))
    return fsc.FiniteGame(tables, horizon=2)


def test_a_team_that_stalls_finds_the_plan_that_needs_both_and_resumes_on_the_way(tmp_path):
    run = partial(train, climbing_game(), total_timesteps=600_000, num_envs=128, eval_episodes=100)
    assert run(total_timesteps=100_000, out=tmp_path / "plain").mean_return < 2 * 7.1
    whole = run(memory="auto", out=tmp_path / "whole")
    assert whole.mean_return > 2 * 10.5
    with pytest.raises(Interrupted):
        run(memory="auto", out=tmp_path / "cut", on_iteration=interrupt_at(0.8))
    assert train(climbing_game(), out=tmp_path / "cut", resume=True).memories == whole.memories


def test_what_does_not_go_together_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"memory must be window, .* got 'first\+auto'"):
        Training(memory="first+auto")
    with pytest.raises(ValueError, match="real numbers"):
        Training(memory="gru", algo="tabular")
    for name in ("auto", "counts", "gru"):
        with pytest.raises(ValueError, match="replaces local and shared"):
            train("mabc", memory=name, local=fsc.First(), out=tmp_path)
