"""Environments of their own, for versions that cannot share ours."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, **variables):
    """Run a command in the repository with one thread, and return what it printed."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def new_python(folder, *requirements):
    """A new venv that holds this project and `requirements`."""
    run(sys.executable, "-m", "venv", folder)
    python = str(Path(folder, "bin", "python"))
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements, "-e", ROOT)
    return python
