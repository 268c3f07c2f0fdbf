"""The wheel and a git URL, installed and used outside the checkout."""

import subprocess
import sys

import pytest

import fsc_baselines
from support.venvs import ROOT, run

pytestmark = pytest.mark.slow

ALONE = """
import importlib.util, sys
import fsc_baselines
assert importlib.util.find_spec("torch") is None
robot = fsc_baselines.load(sys.argv[1]).controller("0")
print([int(robot.step((seen, 2), {}, greedy=True)[0]) for seen in (0, 0, 0, 1)])
"""
WRAPPED = """
import importlib.util
import fsc_wrappers as fsc
assert importlib.util.find_spec("numba") is None
print(fsc.make("CartPole-v1", window=1).memory.information)
"""


def installed(folder, requirement):
    """A function that runs a program in `folder`, with only that requirement."""
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", requirement)
    return lambda *line: subprocess.check_output([python, "-I", "-c", *line], cwd=folder, text=True)


def test_the_wheel_plays_one_agent_with_no_torch(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    out = fsc_baselines.train("matiger", total_timesteps=100_000, out=tmp_path / "run").out
    robot = fsc_baselines.load(out).controller("0")
    expected = [int(robot.step((seen, 2), {}, greedy=True)[0]) for seen in (0, 0, 0, 1)]
    assert installed(tmp_path, f"{wheel}[controller]")(ALONE, out).strip() == str(expected)


def test_a_git_url_gives_the_wrappers_alone(tmp_path):
    python = installed(tmp_path, f"git+{ROOT.as_uri()}")
    assert python(WRAPPED).strip() == "window 1, nothing shared"
