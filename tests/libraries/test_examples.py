"""Each example, run as a user would run it. The best reactive policy on MATiger gets -20."""

import sys

import pytest

from support.venvs import new_python, run


def results(example, *arguments, python=sys.executable, **variables):
    printed = run(python, f"examples/{example}.py", *arguments, **variables)
    print(printed)
    lines = (line.rpartition(": ") for line in printed.splitlines())
    return {name: float(x) for name, _, x in lines if x.lstrip("-").replace(".", "").isdigit()}


def test_custom_memories():
    found = results("custom_memories")
    assert found.pop("never opening") == -20
    assert len(found) == 2
    assert min(found.values()) > -12


def test_agents_in_separate_processes_play_the_wrapped_policys_episodes():
    assert "the same as with policy.wrap" in run(sys.executable, "examples/separate_processes.py")


def test_ppo_needs_the_memory_on_popgym():
    found = results("popgym_ppo")
    assert found["window 0"] < -0.4
    assert found["window 3"] > 0.9


@pytest.mark.parametrize(
    "command",
    [
        "sb3_trpo matiger",
        pytest.param("sb3_trpo", marks=pytest.mark.slow),
        pytest.param("supersuit_trpo", marks=pytest.mark.slow),
    ],
)
def test_stock_trpo_needs_the_memory_on_matiger(command):
    found = results(*command.split())
    assert -23 < found["window 0"] < -19.5
    assert 18 <= found["window 2"] < 29.5  # no policy expects more than 28.8


@pytest.mark.slow
@pytest.mark.parametrize("example", ["tianshou_trpo", "torchrl_ppo"])
def test_other_libraries_beat_every_reactive_policy(example):
    assert results(example)["window 2"] > -15


@pytest.mark.slow
def test_rllib_beats_every_reactive_policy(tmp_path):
    import torch

    same_torch = f"torch=={torch.__version__.partition('+')[0]}"
    python = new_python(tmp_path, same_torch, "ray[rllib]")
    assert results("rllib_ppo", python=python)["window 2"] > -15


@pytest.mark.slow
def test_compiled_ippo_needs_the_memory_on_the_switch_riddle():
    found = results("jaxmarl_ippo", XLA_FLAGS="")  # with the optimiser that conftest turns off
    assert found["window 5"] > found["window 0"] + 0.2
