"""Keeps worker processes from outliving the process that started them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

_POLL_SECONDS = 0.05


def exit_with_parent(parent_pid: int) -> None:
    """End this worker process, with no clean-up, as soon as its parent has ended.

    Args:
        parent_pid: `os.getpid()` of the process that started this one directly. The parent passes
            it, since it may be gone by the time that the worker runs.
    """

    def watch() -> None:
        _wait_for_exit(parent_pid)
        os._exit(1)

    threading.Thread(target=watch, name="exit-with-parent", daemon=True).start()


def _wait_for_exit(parent_pid: int) -> None:
    if sys.platform == "win32":  # there an orphan keeps its parent's id
        import _winapi

        with contextlib.suppress(OSError):  # the parent is gone already
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
