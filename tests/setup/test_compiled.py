import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import fsc_baselines
from fsc_baselines.compiled import accepting_int32

PROGRAM = """
from fsc_baselines.compiled import compiled
from fsc_baselines.report.figures import figure

@compiled("i8(i8)")
def double(x):
    return 2 * x

with figure("a.png", 1, 1):
    print(double(21))
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_kernels_and_figures_work_with_or_without_a_cache(tmp_path, is_writable):
    (tmp_path / "program.py").write_text(PROGRAM)
    variables = {k: x for k, x in os.environ.items() if not k.startswith(("NUMBA", "XDG", "MPL"))}
    if not is_writable:  # a file in place of each folder stops even root
        (tmp_path / "__pycache__").touch()
        variables["HOME"] = str(tmp_path / "__pycache__")
    command = [sys.executable, "program.py"]
    assert subprocess.check_output(command, cwd=tmp_path, env=variables, text=True) == "42\n"
    assert (tmp_path / "a.png").exists()
    assert any(tmp_path.rglob("*.nbi")) == is_writable


def test_every_kernel_uses_the_one_decorator():
    sources = Path(fsc_baselines.__file__).parent.rglob("*.py")
    assert [x.name for x in sources if re.search(r"\bnjit\b", x.read_text())] == ["compiled.py"]


def test_int32_arrays_reach_a_kernel_as_int64():
    @numba.njit("void(i8[::1], i4[::1], i8, i8[::1])")
    def multiply(wide, narrow, factor, out):
        out[:] = wide * narrow * factor

    numbers, out = np.array([1, 2**30], np.int32), np.zeros(2, np.int64)
    accepting_int32(multiply)(numbers, numbers, 3, out)
    assert out.tolist() == [3, 3 * 2**60]
