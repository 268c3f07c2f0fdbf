"""The core's tests on other versions of the libraries that it builds on."""

import sys
import tomllib

import pytest

from support.venvs import ROOT, new_python, run

pytestmark = pytest.mark.slow
NEEDED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")


@pytest.mark.parametrize(
    "versions", [[x.replace(">=", "==") for x in NEEDED], NEEDED], ids=["oldest", "newest"]
)
def test_the_core(versions, tmp_path):
    python = new_python(tmp_path, *versions, "pytest", "hypothesis")
    folders = "tests/memory", "tests/wrappers", "tests/vector"
    assert " passed" in run(python, *PYTEST, *folders, CI="")  # so optional libraries may be absent


def test_posggym_0_3_2(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, "posggym==0.3.2")
    path = {"PYTHONPATH": str(tmp_path)}
    assert "0.3.2" in run(
        sys.executable, "-c", "import posggym; print(posggym.__version__)", **path
    )
    assert " passed" in run(sys.executable, *PYTEST, "tests/libraries/test_posggym.py", **path)
