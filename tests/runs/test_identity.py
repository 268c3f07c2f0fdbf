"""Runs are told apart by the content of their files, games, functions and memories."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from fsc_baselines import evaluate, plot, show, sweep, train
from fsc_baselines.digests import digest
from support.learner_envs import Scripted

TINY = {"algo": "tabular", "total_timesteps": 200, "num_envs": 4, "eval_episodes": 2}
SWEEP = {**TINY, "workers": 1}


def returns(result):
    return sorted((row["return_iqm"], row["runs"]) for row in result.summary)


def paying_game(reward):
    ones = np.ones((1, 2, 1))
    return fsc.FiniteGame.from_arrays(ones, np.ones((2, 1, 1)), [[reward] * 2], [1], horizon=2)


def counter(step):
    return fsc.Rule(spaces.Discrete(3), lambda state, own: (state + step) % 3)


def test_an_edited_file_is_another_environment(tmp_path, paying_file):
    out = tmp_path / "sweep"
    sweep(paying_file(1), seeds=1, horizon=3, out=out, **SWEEP)
    result = sweep(paying_file(100), seeds=2, horizon=3, out=out, **SWEEP)
    assert returns(result) == [(3, 1), (300, 2)]
    assert len({row["env"] for row in result.summary}) == 2
    assert sorted(curve.runs for curve in plot(out, tmp_path / "curves.png")) == [1, 2]

    first = out / "pay.pomdp/seed-0"
    for use in (evaluate, show, lambda run: train(out=run, resume=True)):
        with pytest.raises(ValueError, match=r"pay\.pomdp has changed"):
            use(first)
    with pytest.raises(ValueError, match="another environment"):
        train(paying_file(100), out=first, resume=True)
    assert evaluate(first, env=paying_file(100), exact=False).mean_return == 300
    assert sweep(paying_file(1, "moved"), seeds=1, horizon=3, out=out, **SWEEP).trained == 0


def test_two_files_with_one_name_share_a_sweep(tmp_path, paying_file):
    envs, out = [paying_file(1, "a"), paying_file(100, "b")], tmp_path / "sweep"
    assert returns(sweep(envs, seeds=1, horizon=3, out=out, **SWEEP)) == [(3, 1), (300, 1)]
    assert sweep(envs[::-1], seeds=1, horizon=3, out=out, **SWEEP).trained == 0


@pytest.mark.parametrize(
    "build", [paying_game, Scripted, partial(partial, Scripted), lambda x: lambda: Scripted(x)]
)
def test_python_environments_with_one_name_are_told_apart(tmp_path, build):
    train(build(1.0), out=tmp_path / "a", **TINY)
    train(build(5.0), out=tmp_path / "b", seed=1, **TINY)
    assert [curve.runs for curve in plot(tmp_path, tmp_path / "curves.svg")] == [1, 1]
    with pytest.raises(ValueError, match="another environment"):
        train(build(5.0), out=tmp_path / "a", resume=True)
    assert train(build(1.0), out=tmp_path / "a", resume=True).mean_return == 2


def test_memories_with_one_name_are_told_apart(tmp_path):
    tables = [np.zeros((3, 5), int), np.zeros((3, 5), int)]
    tables[1][-1, -1] = 1
    memories = [counter(1), counter(2), *map(fsc.Automaton, tables)]
    result = sweep("tmaze", seeds=1, vary={"local": memories}, out=tmp_path, **SWEEP)
    assert len({row["local"] for row in result.summary}) == 4
    assert len(plot(tmp_path, tmp_path / "curves.svg")) == 4
    assert sweep("tmaze", seeds=1, vary={"local": memories[1:]}, out=tmp_path, **SWEEP).trained == 0

    run = train("tmaze", local=memories[0], out=tmp_path / "alone", **TINY).out
    with pytest.raises(ValueError, match="another local"):
        train(out=run, resume=True, local=counter(2))
    with pytest.warns(UserWarning, match="local differs"):
        evaluate(run, local=counter(2), episodes=1, exact=False)


MESSAGES = """
from gymnasium.spaces import Discrete
from fsc_baselines import sweep
from fsc_wrappers import Message

shares = [Message(lambda seen, act: act, Discrete(2)), Message(lambda seen, act: 1 - act, Discrete(2))]
settings = {"algo": "tabular", "total_timesteps": 200, "num_envs": 4, "eval_episodes": 2}
print(sweep("mabc", seeds=1, vary={"share": shares}, out="sweep", workers=1, **settings).trained)
"""  # noqa: E501


def test_a_sweep_over_messages_resumes_in_a_new_process(tmp_path):
    command = [sys.executable, "-c", MESSAGES]
    assert [int(subprocess.check_output(command, cwd=tmp_path)) for _ in range(2)] == [2, 0]
    assert not list(tmp_path.rglob("*0x*"))
    assert len(plot(tmp_path, tmp_path / "curves.svg")) == 2


def test_playing_an_environment_leaves_its_digest():
    env, game = gymnasium.make("CartPole-v1"), paying_game(1.0)
    before = digest([env, game])
    env.reset(seed=0)
    env.step(env.action_space.sample())
    fsc.make_vec(game, 2).reset(seed=0)
    assert digest([env, game]) == before
    env.unwrapped.gravity = 1.6
    assert digest([env, game]) != before


def test_a_sweep_of_format_1_is_extended(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/format-1/tabular"
    shutil.copytree(stored, tmp_path / "mabc/window-1/seed-0")
    settings = {"algo": "tabular", "share": "both", "clock": 2, "num_envs": 16, "workers": 1}
    settings |= {"total_timesteps": 100_000, "eval_episodes": 2000}
    result = sweep("mabc", seeds=2, vary={"window": [1]}, out=tmp_path, **settings)
    assert (result.trained, [row["runs"] for row in result.summary]) == (1, [2])
    assert sweep("mabc", seeds=2, vary={"window": [1]}, out=tmp_path, **settings).trained == 0


def test_runs_with_and_without_digests_make_one_curve(tmp_path, paying_file, to_format_1):
    out = tmp_path / "sweep"
    sweep(paying_file(1), seeds=1, horizon=3, out=out, **SWEEP)
    to_format_1(out)
    assert returns(sweep(paying_file(1), seeds=2, horizon=3, out=out, **SWEEP)) == [(3, 2)]
    assert [curve.runs for curve in plot(out, tmp_path / "curves.svg")] == [2]
