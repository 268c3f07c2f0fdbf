"""Runs every benchmark in turn, on one thread. It takes hours, and wants an idle machine.

Set FSC_PROBLEMS to a folder of the standard .dpomdp and .pomdp files for the figures that use them.
"""

import os
import subprocess
import sys
from pathlib import Path

problems = ["--problems", os.environ["FSC_PROBLEMS"]] if "FSC_PROBLEMS" in os.environ else []
scripts = {"wrappers": [], "vector": [], "simulators": [], "channel": []}
scripts |= {"training": [], "standard": [], "memories": [], "exact": problems}
scripts |= {"search": []} if problems else {}
for name, arguments in scripts.items():
    command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
    subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, check=True)
