"""Processes that each keep one object, and call functions on it."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import traceback
import weakref
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle  # comes with Gymnasium
import numpy as np

_PATIENCE = 1.0  # seconds between checks that a silent worker is alive
_TIME_TO_CLOSE = 5.0


class Workers:
    """Shares `num_envs` copies among at most `count` processes; `build(n)` makes a share of n.

    An error in a worker is raised here. A worker that dies is an error too, and stops the rest.
    """

    def __init__(self, build: Callable[[int], Any], num_envs: int, count: int) -> None:
        parts = np.array_split(np.arange(num_envs), min(count, num_envs))
        self.shares = [range(part[0], part[-1] + 1) for part in parts]
        self._pipes: list[Connection] = []
        self._processes: list[multiprocessing.Process] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._pipes, self._processes)
        recipe = cloudpickle.dumps(build)
        try:
            for share in self.shares:
                ours, theirs = multiprocessing.Pipe()
                arguments = (theirs, ours, recipe, len(share))
                process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
                process.start()
                theirs.close()
                self._pipes.append(ours)
                self._processes.append(process)
            _results([self._receive(worker) for worker in range(len(self.shares))])
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[..., Any], arguments: Mapping[int, Any]) -> list[Any]:
        """Run `function(its object, *arguments[worker])` in some workers, all at once."""
        if not self.close.alive:
            raise RuntimeError("the worker processes have been closed")
        requests = {worker: _dumps((function, given)) for worker, given in arguments.items()}
        try:
            for worker, request in requests.items():
                try:
                    self._pipes[worker].send_bytes(request)
                except OSError:
                    self._report_death(worker)
            replies = [self._receive(worker) for worker in requests]
        except BaseException:  # replies left unread would be taken for the next call's
            self.close()
            raise
        return _results(replies)

    def _receive(self, worker: int) -> tuple[bool, Any]:
        pipe = self._pipes[worker]
        with contextlib.suppress(EOFError, OSError):
            # A child of the worker may hold the pipe open, so silence alone proves nothing.
            while not (is_ready := pipe.poll(_PATIENCE)) and self._processes[worker].is_alive():
                pass
            if is_ready:
                return pickle.loads(pipe.recv_bytes())
        self._report_death(worker)

    def _report_death(self, worker: int) -> NoReturn:
        process, share = self._processes[worker], self.shares[worker]
        process.join(_PATIENCE)
        raise RuntimeError(
            f"worker {worker}, which held copies {share[0]} to {share[-1]}, died with exit code "
            f"{process.exitcode}"
        ) from None


def _results(replies: list[tuple[bool, Any]]) -> list[Any]:
    for has_failed, result in replies:
        if has_failed:
            raise result
    return [result for _, result in replies]


def _dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError):  # a lambda, or a class made in a function
        return bytes(cloudpickle.dumps(value))


def _serve(pipe: Connection, other_end: Connection, recipe: bytes, copies: int) -> None:
    other_end.close()  # or the parent's death would go unnoticed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    np.random.seed()  # noqa: NPY002 - forks would share the stream that older environments use
    held = None
    with contextlib.suppress(EOFError, OSError):
        try:
            held = pickle.loads(recipe)(copies)
        except Exception as error:
            pipe.send_bytes(_failure(error))
            return
        pipe.send_bytes(_dumps((False, None)))
        while request := pipe.recv_bytes():
            try:
                function, arguments = pickle.loads(request)
                reply = _dumps((False, function(held, *arguments)))
            except Exception as error:
                reply = _failure(error)
            pipe.send_bytes(reply)
    if held is not None:
        held.close()


def _failure(error: Exception) -> bytes:
    note = "In a worker process:\n" + "".join(traceback.format_exception(error))
    try:
        sent = pickle.loads(_dumps(error))
    except Exception:  # not every exception survives the journey
        sent = RuntimeError(repr(error))
    sent.add_note(note)
    return _dumps((True, sent))


def _stop(owner: int, pipes: list[Connection], processes: list[multiprocessing.Process]) -> None:
    if os.getpid() != owner:  # a later fork has collected its copy of the pool
        return
    for pipe in pipes:
        with contextlib.suppress(OSError):
            pipe.send_bytes(b"")
        pipe.close()
    for process in processes:
        process.join(_TIME_TO_CLOSE)
        if process.is_alive():
            process.kill()
            process.join()
