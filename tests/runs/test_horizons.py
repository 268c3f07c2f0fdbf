"""A horizon that was given stays with a run. A game's own stays with the game."""

import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium
import pytest
from PIL import Image

import fsc_wrappers as fsc
from fsc_baselines import evaluate, show, solve, train
from support.learner_envs import Scripted

TINY = {"algo": "tabular", "total_timesteps": 1, "eval_episodes": 1}
LONGER = {"env_kwargs": {"length": 5}}


def length(run, **changes):
    return evaluate(run, episodes=2, exact=False, **changes).length


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("given", "expected"), [(None, 6), (9, 9)])
def test_another_game_has_its_own_horizon_unless_one_was_given(
    tmp_path, to_format_1, is_old, given, expected
):
    train("tmaze", env_kwargs={"length": 3}, horizon=given, out=tmp_path, **TINY)
    if is_old:
        to_format_1(tmp_path)
    assert length(tmp_path) == (given or 4)
    assert length(tmp_path, **LONGER) == length(tmp_path, env="tmaze", **LONGER) == expected
    assert length(tmp_path, env=lambda: fsc.make_game("tmaze", length=9)) == (given or 10)
    assert length(tmp_path, env_kwargs={"length": 5, "horizon": 2}) == 2
    scored = evaluate(tmp_path, episodes=1, gap_seconds=0, **LONGER)
    assert scored.criterion.startswith(f"horizon {expected},")
    assert Image.open(show(tmp_path, tmp_path / "a.gif", **LONGER).out).n_frames == expected + 1


def test_a_given_horizon_stays_even_if_it_equals_the_games_own(tmp_path):
    train("tmaze", env_kwargs={"length": 3}, horizon=4, out=tmp_path, **TINY)
    assert length(tmp_path, **LONGER) == 4


def test_a_built_game_keeps_the_horizon_given_with_it(tmp_path):
    game = fsc.make_game("tmaze", length=3)
    train(game, horizon=7, out=tmp_path, **TINY)
    assert length(tmp_path, env=game) == 7
    assert length(tmp_path, env=fsc.make_game("tmaze", length=5)) == 6


def test_a_stored_run_follows_its_game_after_it_is_resumed(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/learned", tmp_path / "a")
    assert length(run, **LONGER) == 6
    train(out=run, resume=True, eval_episodes=1)
    assert length(run, **LONGER) == 6


def test_an_endless_environment_takes_the_runs_horizon(tmp_path):
    train("matiger", out=tmp_path, **TINY)
    assert length(tmp_path, env="posggym:MultiAgentTiger-v0") == 10


class Lasting(Scripted):
    """Is truncated at step `length`, and does not declare it."""

    def __init__(self, length=None):
        self._length = length

    def step(self, action):
        self._step += 1
        return 0, 1.0, False, self._step == self._length, {}


QUICK = {"total_timesteps": 10, "num_envs": 1, "eval_episodes": 1, "window": 0}


@pytest.mark.parametrize("env", ["mpe2.simple_v3:parallel_env", partial(Lasting, 25)])
def test_a_horizon_past_the_environments_own_limit_is_refused(tmp_path, env):
    with pytest.raises(ValueError, match="its own limit of 25 steps"):
        train(env, horizon=100, out=tmp_path / "run", **QUICK)
    run = train(env, horizon=20, out=tmp_path / "run", **QUICK)
    assert run.length == 20
    with pytest.raises(ValueError, match="its own limit of 25 steps"):
        evaluate(run.out, env=env, horizon=100)


def test_a_stored_horizon_past_that_limit_still_opens(tmp_path, to_format_1):
    train("mpe2.simple_v3:parallel_env", horizon=25, out=tmp_path, **QUICK)
    record = tmp_path / "run.json"
    record.write_text(record.read_text().replace('horizon": 25', 'horizon": 100'))
    to_format_1(tmp_path)
    assert evaluate(tmp_path, episodes=1).length == 25
    assert train(out=tmp_path, resume=True, total_timesteps=20).length == 25


def test_an_endless_environment_is_refused_before_training(tmp_path):
    with pytest.raises(ValueError, match=r"may never end: give a horizon"):
        train(Lasting, out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_a_long_declared_limit_is_played(tmp_path):
    def build():
        return gymnasium.wrappers.TimeLimit(Lasting(), 40_000)

    assert train(build, out=tmp_path, algo="tabular", **QUICK).length == 40_000


def test_a_run_that_has_no_score_can_be_finished_with_a_horizon(tmp_path):
    train(partial(Lasting, 25), out=tmp_path, **QUICK)
    with pytest.raises(ValueError, match="horizon=None, not 5"):
        train(partial(Lasting, 25), out=tmp_path, resume=True, horizon=5)
    (tmp_path / "result.json").unlink()
    assert train(partial(Lasting, 25), out=tmp_path, resume=True, horizon=5).length == 5
    assert evaluate(tmp_path, env=partial(Lasting, 25), episodes=1).length == 5


def test_a_horizon_of_none_makes_a_game_endless(tmp_path):
    endless = {"env_kwargs": {"horizon": None}, "discount": 0.9, "window": 0}
    solved = solve("dectiger", out=tmp_path, plain=True, iterations=1, **endless)
    assert solved.criterion == "no horizon, discount 0.9"
    assert evaluate(tmp_path, episodes=1, gap_seconds=0).value == pytest.approx(solved.value)


def test_a_solved_games_own_horizon_does_not_carry_over(tmp_path):
    solve("mabc", out=tmp_path, plain=True, iterations=1, window=0)
    other = fsc.make_game("mabc", horizon=3)
    assert evaluate(tmp_path, env=other, episodes=1, exact=False).length == 3
    assert json.loads((tmp_path / "run.json").read_text())["env"]["given_horizon"] is None


TIGER = """agents: 2
discount: 1
values: reward
states: left right
start: uniform
actions:
listen left right
listen left right
observations:
left right
left right
T: * : uniform
T: listen listen : identity
O: * : uniform
O: listen listen :
0.7225 0.1275 0.1275 0.0225
0.0225 0.1275 0.1275 0.7225
R: * : * : * : * : -100
R: listen listen : * : * : * : -2
"""
for door, other in (("left", "right"), ("right", "left")):
    for actions, bad, good in (
        ("{0} {0}", -50, 20),
        ("{0} listen", -101, 9),
        ("listen {0}", -101, 9),
    ):
        for tiger, reward in ((door, bad), (other, good)):
            TIGER += f"R: {actions.format(door)} : {tiger} : * : * : {reward}\n"


def test_a_problem_file_is_solved_with_nothing_shared(tmp_path):
    (path := tmp_path / "tiger.dpomdp").write_text(TIGER)
    solved = solve(path, horizon=3, cpu_seconds=2, out=tmp_path / "run")
    assert (round(solved.value, 4), "nothing shared" in solved.information) == (5.1908, True)
