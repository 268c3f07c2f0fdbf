"""The training loop: its budget, its clock and its checkpoints."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Learner, Task
from fsc_baselines.runs import files
from fsc_baselines.runs.folder import CHECKPOINT_FILE, RESULT_FILE, Row, RunFolder
from fsc_baselines.runs.interrupts import stop_request
from fsc_baselines.runs.migration import upgrade_checkpoint
from fsc_wrappers import BatchedEnv


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run, and its checkpoint is written."""


class BudgetClock:
    """CPU time, or the wall clock on another device, since waiting for one takes no CPU time."""

    def __init__(self, device: str) -> None:
        self._now = time.process_time if device.startswith("cpu") else time.perf_counter
        self._began = self._now()
        self._counts_workers = self._now is time.process_time
        self._envs: list[BatchedEnv] = []
        self.compile_seconds = 0.0

    def watch(self, env: BatchedEnv) -> None:
        """Count the CPU time of its workers too."""
        self._envs += [env] * self._counts_workers

    def elapsed(self) -> float:
        """The seconds since the clock was made, less those spent on compiling."""
        workers = sum(env.worker_seconds() for env in self._envs)
        return self._now() - self._began - self.compile_seconds + workers

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Count some time apart."""
        began = self._now()
        yield
        self.compile_seconds += self._now() - began


class TrainingLoop:
    """Runs a learner on from the folder's checkpoint, if it has one.

    `elapsed` gives the seconds that this call of `train` has spent.
    """

    def __init__(
        self,
        folder: RunFolder,
        task: Task,
        learner: Learner,
        training: Training,
        elapsed: Callable[[], float],
    ) -> None:
        self._folder = folder
        self._task = task
        self._learner = learner
        self._training = training
        self._elapsed = elapsed
        self._rows: list[Row] = []
        self.steps, self.cpu_seconds = 0, 0.0
        path = folder.path / CHECKPOINT_FILE
        if path.exists():
            header, arrays = files.read_arrays(path)
            try:
                self.steps, self.cpu_seconds = header["steps"], header["cpu_seconds"]
                arrays = upgrade_checkpoint(arrays, header["format"], task.env.memory, training)
                learner.restore(arrays)
                self._rows = folder.metrics()[: header["iterations"]]
            except (LookupError, ValueError) as error:
                raise files.DamagedRunError(path, repr(error)) from error

    def run(self, listeners: list[Callable[[Row, float], object]]) -> None:
        """Learn until the budget is spent, or a listener returns True."""
        training, earlier, due = self._training, self.cpu_seconds, 0.0
        with stop_request() as stop:
            while (progress := training.progress(self.steps, self.cpu_seconds)) < 1:
                if time.monotonic() >= due or stop.is_set():
                    self._save()
                    due = time.monotonic() + training.checkpoint_seconds
                if stop.is_set():
                    path = self._folder.path
                    raise Interrupted(f"stopped; to go on: fsc train --resume --out {path}")
                steps, metrics = self._learner.iterate(self.steps, progress)
                self.steps += steps
                self.cpu_seconds = earlier + self._elapsed()
                self._rows.append({"steps": self.steps, "cpu_seconds": self.cpu_seconds, **metrics})
                spent = min(1.0, training.progress(self.steps, self.cpu_seconds))
                if True in [listener(self._rows[-1], spent) for listener in listeners]:
                    break
            self._save()

    def _save(self) -> None:
        """The checkpoint comes last, so the other files are never behind it."""
        folder, policy = self._folder, self._learner.policy()
        self._record_what_is_used(policy.memory.information)
        folder.write_metrics(self._rows)
        (folder.path / RESULT_FILE).unlink(missing_ok=True)  # it scored an earlier policy
        folder.write_policy(policy)
        counts = {"iterations": len(self._rows), "steps": self.steps}
        header = {**counts, "cpu_seconds": self.cpu_seconds}
        files.write_arrays(folder.path / CHECKPOINT_FILE, header, self._learner.snapshot())

    def _record_what_is_used(self, information: str) -> None:
        record, given, task = self._folder.record(), asdict(self._training), self._task
        used = {"gamma": task.gamma, "num_envs": task.env.num_envs, **self._learner.defaults()}
        used = {name: x for name, x in used.items() if given[name] is None}
        defaulted = [name for name in record["defaulted"] if name not in given] + list(used)
        given["network"] = record["settings"]["network"]  # which may stand for a function
        changes = {"information": information, "settings": given | used, "defaulted": defaulted}
        self._folder.write_record(record | changes)
