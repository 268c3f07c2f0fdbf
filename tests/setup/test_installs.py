"""The wheel and a git URL, installed and used outside the checkout."""

import shutil
import subprocess
import sys
from importlib.metadata import version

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


STEPS = """
import sys, fsc_wrappers as fsc
env = fsc.make_vec(sys.argv[1], 2)
env.reset(seed=0)
print(True)
"""
RUN = "import fsc_baselines as fb; out = fb.train('mabc', total_timesteps=9999, %s).out; "
SB3 = """
import fsc_wrappers as fsc, sb3_contrib
print(sb3_contrib.TRPO("MlpPolicy", fsc.make_sb3("mabc", 2), n_steps=64).learn(9).num_timesteps > 0)
"""
# For each extra: whether it needs torch, and a program that prints True, with its argument.
EXTRAS = {
    "baselines": (True, RUN % "" + "fb.plot(out, 'a.pdf'); fb.upper_bound('mabc'); print(True)"),
    "onnx": (True, RUN % "" + "fb.load(out).controller('0').export('a.onnx'); print(True)"),
    "tensorboard": (True, RUN % "tensorboard=True" + "print(any(out.rglob('events.*')))"),
    "ray": (True, "import ray, fsc_baselines.runs.ray_jobs; print(True)"),
    "sb3": (True, SB3),
    "vmas": (True, STEPS, "vmas:navigation"),
    "posggym": (False, STEPS, "posggym:MultiAccessBroadcastChannel-v0"),
    "jaxmarl": (False, STEPS, "jaxmarl:MPE_simple_spread_v3"),
    "jumanji": (False, STEPS, "jumanji:LevelBasedForaging-v0"),
    "lbforaging": (False, STEPS, "Foraging-8x8-2p-2f-v3"),
    "rware": (False, STEPS, "rware-tiny-2ag-v2"),
    "highway-env": (False, STEPS, "highway-fast-v0"),
    "minigrid": (False, STEPS, "MiniGrid-MemoryS7-v0"),
    "magent2": (False, STEPS, "magent2.environments.battle_v4:parallel_env"),
    "mpe2": (False, STEPS, "mpe2.simple_spread_v4:parallel_env"),
    "popgym": (False, STEPS, "popgym-RepeatFirstEasy-v0"),
}


def installed(folder, *requirements):
    """A function that runs a program in `folder`, with only those requirements, in that order."""
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    for requirement in requirements:
        run(
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "-q",
            "--no-compile",
            requirement,
        )
    return lambda *line: subprocess.check_output([python, "-I", "-c", *line], cwd=folder, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_is_enough_for_its_job(tmp_path, wheel, extra):
    needs_torch, *program = EXTRAS[extra]
    first = [f"torch=={version('torch')}"] * needs_torch  # our build, and so no CUDA by accident
    assert installed(tmp_path, *first, f"{wheel}[{extra}]")(*program).split()[-1] == "True"
    shutil.rmtree(tmp_path / "venv")


def test_the_wheel_plays_one_agent_with_no_torch(tmp_path, wheel):
    out = fsc_baselines.train("matiger", total_timesteps=100_000, out=tmp_path / "run").out
    robot = fsc_baselines.load(out).controller("0")
    expected = [int(robot.step((seen, 2), {}, greedy=True)[0]) for seen in (0, 0, 0, 1)]
    assert installed(tmp_path, f"{wheel}[controller]")(ALONE, out).strip() == str(expected)


def test_a_git_url_gives_the_wrappers_alone(tmp_path):
    python = installed(tmp_path, f"git+{ROOT.as_uri()}")
    assert python(WRAPPED).strip() == "window 1, nothing shared"
