"""What the set-up scripts share. They run before anything is installed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = "torch==2.13.0"
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
_FIND_TORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"


def run(*command, **variables):
    """Run a command in the clone, with more environment variables. Exit if it fails."""
    try:
        status = subprocess.call(command, cwd=ROOT, env={**os.environ, **variables})
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status if status > 0 else 128 - status)  # a signal, as a shell reports it


def venv_python(venv, platform=sys.platform):
    """The path of a venv's interpreter."""
    return venv / ("Scripts/python.exe" if platform == "win32" else "bin/python")


def install(extras):
    """Install this clone with `extras` into $FSC_VENV or .venv, and return that venv's Python."""
    venv = ROOT / (os.environ.get("FSC_VENV") or ".venv")
    python = venv_python(venv)
    if not python.exists():
        run(os.environ.get("PYTHON") or sys.executable, "-m", "venv", venv)
    pip = (python, "-m", "pip", "install", "--quiet")
    # torch comes first, as pip would take a CUDA build on Linux. One that is in the venv is kept.
    if subprocess.call([python, "-c", _FIND_TORCH]):
        if sys.platform != "linux":
            run(*pip, TORCH)
        elif subprocess.call([*pip, f"{TORCH}+cpu"], cwd=ROOT, stderr=subprocess.DEVNULL):
            run(*pip, f"{TORCH}+cpu", "--index-url", _CPU_INDEX)  # your own index has no CPU build
    run(*pip, "--editable", f".[{extras}]")
    return python
