"""Fixtures for the tests of runs and commands."""

import json
import sys
import textwrap

import pytest

from fsc_baselines.cli import main


@pytest.fixture
def fsc_command(capsys):
    """Runs `fsc` here, and gives its status, standard output and standard error."""

    def run(*arguments):
        try:
            status = main([str(x) for x in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def paying_file(tmp_path):
    """Writes a problem that pays `reward` at every step."""

    def write(reward, folder="."):
        path = tmp_path / folder / "pay.pomdp"
        path.parent.mkdir(exist_ok=True)
        header = "discount: 0.9\nvalues: reward\nstates: 1\nactions: 2\nobservations: 1\n"
        path.write_text(f"{header}T: * identity\nO: * uniform\nR: * : * : * : * {reward}\n")
        return path

    return write


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """Writes `mine.py`, in which `Scripted` is imported, into the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(source):
        header = "from support.learner_envs import Scripted\n"
        (tmp_path / "mine.py").write_text(header + textwrap.dedent(source))

    yield write
    sys.modules.pop("mine", None)


@pytest.fixture
def to_format_1():
    """Rewrites every run.json under a folder with the keys that format 1 had."""

    def rewrite(folder):
        for path in folder.rglob("run.json"):
            record = json.loads(path.read_text())
            del record["digests"], record["env"]["digest"], record["env"]["given_horizon"]
            record["settings"] |= dict.fromkeys(record.pop("defaulted"))
            for name in ("teams", "remember", "multi_agent"):
                del record["options"][name]
            path.write_text(json.dumps(record | {"format": 1}))

    return rewrite
