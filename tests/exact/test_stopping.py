"""However `fsc solve` ends, the best policy so far is kept and no worker is left."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fsc_baselines
from fsc_baselines.exact.workers import Worker
from fsc_baselines.runs.interrupts import stop_request

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

UNIFORM = 3.21  # the value of mabc's uniform policy
SOLVE = "solve mabc --window 1 --cpu-seconds 600 --out run --json"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def running(line, until):
    """A command in a process group of its own, once it has written the file `until`."""
    command = [sys.executable, "-m", "fsc_baselines.cli", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            while not Path(until).exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def saved_value():
    return fsc_baselines.evaluate("run", episodes=10, gap_seconds=0).value


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_to_the_group_while_workers_start_saves_the_best(name):
    with running(f"{SOLVE} --workers 2", "run/run.json") as process:
        os.killpg(process.pid, getattr(signal, name))
        printed, errors = process.communicate()
    assert process.returncode > 128
    assert "Traceback" not in errors
    assert saved_value() == pytest.approx(json.loads(printed)["value"])


def test_after_kill_9_a_policy_is_saved_and_the_workers_end():
    with running(f"{SOLVE} --workers 2", "run/metrics.csv") as process:
        process.kill()
        process.communicate(timeout=120)  # the pipes close only when the workers have ended
    assert saved_value() > UNIFORM


def test_a_lost_worker_costs_only_its_share_of_the_search():
    def kill_workers(row, spent):
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()

    others = set(multiprocessing.active_children())
    with pytest.warns(RuntimeWarning, match="1 of 2 workers ended early"):
        result = fsc_baselines.solve(
            "mabc", window=1, workers=2, cpu_seconds=0.4, out="run", on_progress=kill_workers
        )
    assert saved_value() == pytest.approx(result.value)
    assert result.value > UNIFORM


def test_what_a_lost_worker_had_sent_is_kept():
    def job(should_stop, send):
        send("first")
        send("better")
        os.kill(os.getpid(), signal.SIGKILL)

    with contextlib.closing(Worker(job)) as worker:
        while worker.is_running():
            time.sleep(0.005)
        assert worker.report() == "better"


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_same_signals_make_training_checkpoint_and_stop(name):
    rows, number = [], getattr(signal, name)

    def send(row, spent):
        rows.append(row)
        assert signal.getsignal(number) != signal.SIG_DFL  # or the signal would end the tests
        signal.raise_signal(number)
        signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt, match="resume"):
        fsc_baselines.train("mabc", algo="tabular", out="run", on_iteration=send)
    assert len(rows) == len(Path("run/metrics.csv").read_text().splitlines()) - 1 == 1
    assert signal.getsignal(number) == signal.SIG_DFL


def test_a_hang_up_stays_ignored_under_nohup():
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with stop_request() as stop:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert not stop.is_set()
