"""Workers that fail, die or are left behind."""

import gc
import multiprocessing
import os
import signal
import sys

import pytest

import fsc_wrappers as fsc
from support.vectors import Drifting
from support.venvs import run

CALM, STRIKE = {"a": [0, 0, 0], "b": [0, 0, 0]}, {"a": [0, 0, 1], "b": [0, 0, 0]}


def started(**settings):
    before = set(multiprocessing.active_children())
    envs = fsc.make_vec(Drifting, 3, workers=2, **settings)
    envs.reset(seed=0)
    return envs, list(set(multiprocessing.active_children()) - before)


def test_an_error_in_a_worker_is_raised_with_its_traceback():
    envs, _ = started(fault="raise")
    with pytest.raises(ZeroDivisionError, match="planted") as caught:
        envs.step(STRIKE)
    assert "vectors.py" in caught.value.__notes__[0]
    envs.reset()
    assert envs.step(CALM)[1]["a"].tolist() == [1, 1, 1]
    envs.close()


def test_a_worker_that_dies_in_a_step_is_an_error():
    envs, processes = started(fault="die")
    with pytest.raises(
        RuntimeError, match="worker 1, which held copies 2 to 2, died with exit code 3"
    ):
        envs.step(STRIKE)
    assert not any(process.is_alive() for process in processes)
    with pytest.raises(RuntimeError, match="closed"):
        envs.reset()


def test_a_worker_killed_between_steps_is_an_error():
    envs, processes = started()
    os.kill(processes[0].pid, signal.SIGKILL)
    processes[0].join()
    with pytest.raises(RuntimeError, match="died with exit code -9"):
        envs.step(CALM)


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "dropped"])
def test_no_worker_is_left_behind(closes):
    envs, processes = started()
    assert len(processes) == 2
    if closes:
        envs.close()
        envs.close()
    del envs
    gc.collect()
    assert [process.exitcode for process in processes] == [0, 0]


def test_an_environment_that_cannot_be_built_in_a_worker():
    parent = os.getpid()
    with pytest.raises(ZeroDivisionError):
        fsc.make_vec(lambda: Drifting() if os.getpid() == parent else 1 / 0, 2, workers=2)


def test_workers_that_are_spawned_take_lambdas():
    code = """
import multiprocessing, fsc_wrappers as fsc
multiprocessing.set_start_method("spawn")
rule = fsc.Rule(fsc.last_seen(2).space, lambda state, own: own.action)
envs = fsc.make_vec(lambda: fsc.make_game("mabc"), 2, workers=1, local=rule, encoding="dict")
envs.reset()
print(envs.step({"0": [0, 1], "1": [0, 0]})[0]["0"]["local/state"])
"""
    assert run(sys.executable, "-c", code).strip() == "[0 1]"
