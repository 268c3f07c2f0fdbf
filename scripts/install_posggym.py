"""Put posggym 0.6.0 into the running Python environment.

That release has no wheel, and its build downloads pretrained agents that nothing here needs. It
also asks for pygame, which collides with pygame-ce. So this copies the package out of its source
archive and installs nothing else.
"""

import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

VERSION = "0.6.0"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "--quiet", "--no-deps", "--dest", scratch, f"posggym=={VERSION}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with tarfile.open(Path(scratch, f"posggym-{VERSION}.tar.gz")) as archive:
            archive.extractall(scratch, filter="data")
        subprocess.run([sys.executable, "-m", "pip", "uninstall", "-qqy", "posggym"], check=True)
        target = Path(sysconfig.get_path("purelib"), "posggym")
        shutil.copytree(Path(scratch, f"posggym-{VERSION}", "posggym"), target, dirs_exist_ok=True)
    print(f"posggym {VERSION} is in {target}")


if __name__ == "__main__":
    main()
