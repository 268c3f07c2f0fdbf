"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop at a safe point."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has all four
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class StopRequest(threading.Event):
    """An event that a signal sets. `signal_number` is that of the first one, or 0."""

    signal_number = 0


@contextmanager
def stop_request() -> Iterator[StopRequest]:
    """Catch the signals that ask a process to end. Ctrl-C after any of them interrupts as usual."""
    request = StopRequest()
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def handle(number: int, _: object) -> None:
        for descriptor in terminals:
            if not os.isatty(descriptor):  # it hung up, and printing would fail before the save
                with open(os.devnull, "wb") as sink:  # noqa: PTH123
                    os.dup2(sink.fileno(), descriptor)
        if not request.signal_number:
            request.signal_number = number
            request.set()
        elif number == signal.SIGINT:  # shells and schedulers often send the others twice
            raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                # The others may be ignored, as under nohup, or be handled by the calling program.
                if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        yield request
