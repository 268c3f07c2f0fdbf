"""The set-up scripts, run on a venv whose Python only records its arguments."""

import io
import json
import os
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RECORDER = """\
#!{python}
import json, os, sys
if sys.argv[1] == "-c":
    sys.exit(not {has_torch})
print(json.dumps([os.getcwd(), os.environ.get("OMP_NUM_THREADS"), " ".join(sys.argv[1:])]))
sys.exit(7 if "{failing}" in sys.argv else 0)
"""
PIP = "-m pip install --quiet"
needs_shebangs = pytest.mark.skipif(sys.platform == "win32", reason="the recorder is a script")


def run_script(folder, name, *arguments, has_torch=True, failing="nothing"):
    python = folder / "venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(RECORDER.format(python=sys.executable, has_torch=has_torch, failing=failing))
    python.chmod(0o755)
    variables = {**os.environ, "FSC_VENV": str(folder / "venv"), "OMP_NUM_THREADS": "4"}
    command = [ROOT / "scripts" / name, *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    folders, threads, calls = zip(*map(json.loads, done.stdout.splitlines()))
    assert (set(folders), done.stderr) == ({str(ROOT.resolve())}, "")
    return done.returncode, list(calls), threads[-1]


@needs_shebangs
def test_quickstart_installs_torch_first_and_passes_its_arguments_on(tmp_path):
    status, calls, _ = run_script(tmp_path, "quickstart", "--fast", has_torch=False)
    installs = [
        f"{PIP} torch==2.13.0" + "+cpu" * (sys.platform == "linux"),
        f"{PIP} --editable .[baselines]",
    ]
    assert (status, calls) == (0, [*installs, "examples/quickstart.py --fast"])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the default torch needs no CUDA")
def test_a_cpu_build_of_torch_is_sought_at_its_makers_and_no_other_is_taken(tmp_path):
    status, calls, _ = run_script(tmp_path, "install", has_torch=False, failing="torch==2.13.0+cpu")
    assert (status, len(calls)) == (7, 2)
    assert calls[1].startswith(f"{PIP} torch==2.13.0+cpu --index-url")


@needs_shebangs
def test_install_keeps_a_torch_that_is_there(tmp_path):
    assert run_script(tmp_path, "install", "sb3")[:2] == (0, [f"{PIP} --editable .[sb3]"])


@needs_shebangs
def test_the_tests_run_on_one_thread_and_give_their_status(tmp_path):
    calls = [f"{PIP} --editable .[dev]", "scripts/install_posggym.py"]
    calls += [f"{PIP} --no-deps pogema", "-m pytest --numprocesses auto --dist worksteal -m slow"]
    assert run_script(tmp_path, "test", "-m", "slow", failing="pytest") == (7, calls, "1")


@needs_shebangs
def test_a_failed_install_stops_the_script(tmp_path):
    status, calls, _ = run_script(tmp_path, "quickstart", failing="pip")
    assert (status, len(calls)) == (7, 1)


def test_on_windows_the_interpreter_is_in_scripts():
    venv_python = runpy.run_path(str(ROOT / "scripts/common.py"))["venv_python"]
    assert venv_python(Path("venv"), "win32") == Path("venv/Scripts/python.exe")


def unpack(folder, *names):
    """Unpack into `folder/out` an archive of those files and a link to `folder`."""
    with tarfile.open(folder / "a.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(folder)
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 2
            archive.addfile(member, io.BytesIO(b"ok"))
    script = runpy.run_path(str(ROOT / "scripts/install_posggym.py"))
    script["unpack"](folder / "a.tar.gz", folder / "out")


def test_an_archive_is_unpacked_without_its_links(tmp_path):
    unpack(tmp_path, "posggym/a.py", "link/b.py")
    assert (tmp_path / "out/posggym/a.py").read_text() == "ok"
    assert not (tmp_path / "b.py").exists()


@pytest.mark.parametrize("name", ["../stray", "{}/stray"])
def test_a_path_outside_the_folder_is_refused(tmp_path, name):
    with pytest.raises(SystemExit, match="outside"):
        unpack(tmp_path, name.format(tmp_path))
    assert not (tmp_path / "stray").exists()
