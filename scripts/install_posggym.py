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


def unpack(path, folder):
    """Write an archive's regular files into `folder`. Links are left out."""
    folder = Path(folder).resolve()
    # By hand, since extractall has its safe filter only from Python 3.11.4.
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder):
                sys.exit(f"{path} holds {member.name!r}, which lies outside the archive's folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(archive.extractfile(member).read())


def main():
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "--quiet", "--no-deps", "--dest", scratch, f"posggym=={VERSION}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        unpack(Path(scratch, f"posggym-{VERSION}.tar.gz"), scratch)
        subprocess.run([sys.executable, "-m", "pip", "uninstall", "-qqy", "posggym"], check=True)
        target = Path(sysconfig.get_path("purelib"), "posggym")
        shutil.copytree(Path(scratch, f"posggym-{VERSION}", "posggym"), target, dirs_exist_ok=True)
    print(f"posggym {VERSION} is in {target}")


if __name__ == "__main__":
    main()
