"""Worker processes that report as they go, so that losing one loses only its current run.

This file imports little, so that a worker watches its parent before the slow imports begin.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle

from fsc_baselines.processes import exit_with_parent

# Called in the worker with `should_stop()` and `send(report)`.
Job = Callable[[Callable[[], bool], Callable[[Any], None]], None]

_CONTEXT = multiprocessing.get_context("spawn")


class Worker:
    """A process that runs `job`. Both ways, cloudpickle is used: a memory may hold a lambda."""

    def __init__(self, job: Job) -> None:
        self._stop = _CONTEXT.RawValue("b", 0)  # no lock, which a killed worker could leave held
        self._report: bytes | None = None
        packed, (own_end, its_end) = cloudpickle.dumps(job), _CONTEXT.Pipe()
        arguments = (os.getpid(), its_end, self._stop)
        self._process = _CONTEXT.Process(target=_work, args=arguments, daemon=True)
        with its_end, _ctrl_c_blocked():
            self._process.start()
        self._receiver = threading.Thread(target=self._talk, args=(own_end, packed), daemon=True)
        self._receiver.start()

    def _talk(self, connection: Any, job: bytes) -> None:
        with connection, contextlib.suppress(EOFError, OSError):  # the worker has ended
            connection.send_bytes(job)
            while True:
                self._report = connection.recv_bytes()

    def report(self) -> Any:
        """The last thing that the job sent, or None."""
        return None if self._report is None else cloudpickle.loads(self._report)

    def is_running(self) -> bool:
        """Whether more reports may come."""
        return self._receiver.is_alive()

    def stop(self) -> None:
        """Ask the job to finish. One that has sent nothing yet is not waited for."""
        self._stop.value = 1
        if self._report is None:
            self._process.kill()

    def close(self) -> None:
        """End the process now."""
        self._process.kill()
        self._process.join()


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A process started inside inherits the block, so Ctrl-C cannot break into its imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # now, since starting it lifts the block
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _work(parent_pid: int, connection: Any, stop: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as `stop`
    exit_with_parent(parent_pid)
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has ended
        job: Job = cloudpickle.loads(connection.recv_bytes())
        job(lambda: bool(stop.value), lambda x: connection.send_bytes(cloudpickle.dumps(x)))
