"""A horizon that was given stays with a run. A game's own stays with the game."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import fsc_wrappers as fsc
from fsc_baselines import evaluate, show, train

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
