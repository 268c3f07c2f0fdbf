"""`train`: runs a learner within a budget, and keeps its run folder."""

from __future__ import annotations

import os
import pkgutil
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fsc_baselines.learners.settings import Training
from fsc_baselines.learners.task import Learner, Task
from fsc_baselines.runs import files
from fsc_baselines.runs.environment import EnvFactory, Environment, time_limit
from fsc_baselines.runs.folder import CHECKPOINT_FILE, RESULT_FILE, Row, RunFolder
from fsc_baselines.runs.interrupts import stop_request
from fsc_baselines.runs.resuming import resumed_settings
from fsc_baselines.runs.scoring import score
from fsc_wrappers import Options
from fsc_wrappers.extras import require
from fsc_wrappers.memory.checks import check_flag
from fsc_wrappers.vector.copies import Copies

# Imported on use, and before the clock starts: not every learner needs torch.
_LEARNERS = {
    "trpo": "fsc_baselines.learners.neural:NeuralLearner",
    "npg": "fsc_baselines.learners.neural:NeuralLearner",
    "tabular": "fsc_baselines.learners.tabular:TabularLearner",
}
_MEMORY_LEARNER = "fsc_baselines.learners.memory.rounds:MemoryLearner"


@dataclass(frozen=True)
class TrainResult:
    """The score of the final policy on fresh episodes, with sampled actions."""

    out: Path
    env: str
    information: str
    algo: str
    seed: int
    steps: int
    cpu_seconds: float
    episodes: int
    mean_return: float
    return_se: float | None
    length: float


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run, and its checkpoint is written."""


def train(
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    resume: bool = False,
    on_iteration: Callable[[Row, float], object] | None = None,
    **settings: Any,
) -> TrainResult:
    """Learn a controller from samples, save it, and score it on fresh episodes.

    Args:
        env: A name as `fsc_wrappers.make` takes it, a problem file, a function that builds an
            environment, or an environment, which is copied. By default matiger.
        out: The run folder. By default a new one under runs/.
        env_kwargs: The environment's own arguments.
        horizon: The length of an episode. By default the environment's own.
        resume: Go on from the checkpoint in `out`, with the run's own settings. A new budget may
            be given; any other setting that is given must agree with the run's.
        on_iteration: Called with each row of metrics and the share of the budget spent. If it
            returns True, training ends.
        **settings: The fields of `fsc_wrappers.Options` and of `Training`.

    Returns:
        The run's folder, and the score of its final policy.

    Example:
        >>> result = train("mabc", window=1, total_timesteps=10_000)
        >>> result.information
        'window 1, observations shared (delay 1, window 1)'
    """
    check_flag("resume", resume)
    memory, learning = split_settings(settings)
    if isinstance(env, Environment):  # from a sweep, which has taken its digest already
        environment, env_kwargs = env, env.kwargs
    else:
        source = "matiger" if env is None and not resume else env
        environment = Environment(source, {} if env_kwargs is None else env_kwargs, horizon)
    with ExitStack() as stack:
        folder = None
        if not resume:
            options, training = Options(**memory), Training(**learning)
            RunFolder.check_free(out)
        elif out is None:
            raise ValueError("resuming needs the run's folder as `out`")
        else:
            folder = stack.enter_context(closing(RunFolder.reopen(out)))
            environment, options, training = resumed_settings(
                folder, environment, env_kwargs, memory, learning
            )
        build = pkgutil.resolve_name(_LEARNERS[training.algo])
        if training.memory == "learned":
            build = partial(pkgutil.resolve_name(_MEMORY_LEARNER), build)
        board = (
            require("tensorboard.summary", extra="tensorboard") if training.tensorboard else None
        )

        stack.enter_context(threadpool_limits(training.threads))
        factory = EnvFactory(environment)
        # The first copy pays for the environment's imports, which are not the learner's time.
        stack.enter_context(closing(factory.copies(1, options)))
        began = time.process_time()
        copies = factory.copies(training.num_envs or _default_copies(factory), options)
        stack.enter_context(closing(copies))
        learner: Learner = build(_task(factory, copies, training, stack), training)
        if folder is None:
            folder = RunFolder.create(out, "train", environment, copies.team, asdict(training))
            stack.enter_context(closing(folder))
        else:
            folder.write_record({**folder.record(), "settings": asdict(training)})
        run = _Run(folder, learner, training, began)
        listeners = [] if on_iteration is None else [on_iteration]
        if board is not None:
            writer = stack.enter_context(closing(board.Writer(str(folder.path / "tensorboard"))))
            listeners.insert(0, lambda row, _: _log_scalars(writer, row))
        run.go(listeners)
        policy = learner.policy()
        final = score(policy, factory, training.eval_episodes, seed=training.seed)
        result = TrainResult(
            out=folder.path,
            env=environment.name,
            information=policy.team.information,
            algo=training.algo,
            seed=training.seed,
            steps=run.steps,
            cpu_seconds=run.cpu_seconds,
            **vars(final),
        )
        folder.write_result(result)
    return result


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the memory options from the training settings."""
    memory, learning = ({field.name for field in fields(kind)} for kind in (Options, Training))
    for name in settings.keys() - memory - learning:
        raise TypeError(f"unknown setting {name!r}; an environment's own go in env_kwargs")
    return (
        {name: x for name, x in settings.items() if name in memory},
        {name: x for name, x in settings.items() if name in learning},
    )


class _Run:
    """The loop, its clock and its checkpoints."""

    def __init__(
        self, folder: RunFolder, learner: Learner, training: Training, began: float
    ) -> None:
        self._folder = folder
        self._learner = learner
        self._training = training
        self._rows: list[Row] = []
        self.steps, self.cpu_seconds = 0, 0.0
        path = folder.path / CHECKPOINT_FILE
        if path.exists():
            header, arrays = files.read_arrays(path)
            try:
                self.steps, self.cpu_seconds = header["steps"], header["cpu_seconds"]
                learner.restore(arrays)
                self._rows = folder.metrics()[: header["iterations"]]
            except (LookupError, ValueError) as error:
                raise files.DamagedRunError(path, repr(error)) from error
        self._began = began - self.cpu_seconds

    def go(self, listeners: list[Callable[[Row, float], object]]) -> None:
        """Learn until the budget is spent."""
        training, due = self._training, 0.0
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
                self.cpu_seconds = time.process_time() - self._began
                self._rows.append({"steps": self.steps, "cpu_seconds": self.cpu_seconds, **metrics})
                spent = min(1.0, training.progress(self.steps, self.cpu_seconds))
                if True in [listener(self._rows[-1], spent) for listener in listeners]:
                    break
            self._save()

    def _save(self) -> None:
        """The checkpoint comes last, so the other files are never behind it."""
        folder = self._folder
        folder.write_metrics(self._rows)
        (folder.path / RESULT_FILE).unlink(missing_ok=True)  # it scored an earlier policy
        folder.write_policy(self._learner.policy())
        counts = {"iterations": len(self._rows), "steps": self.steps}
        header = {**counts, "cpu_seconds": self.cpu_seconds}
        files.write_arrays(folder.path / CHECKPOINT_FILE, header, self._learner.snapshot())


def _task(factory: EnvFactory, copies: Copies, training: Training, stack: ExitStack) -> Task:
    limit = None if factory.game is not None else copies.simulator.visit(time_limit, [0])[0]
    gamma = factory.discount or 0.99
    if factory.horizon is None and limit is not None:
        # Values bootstrap past a time limit, and nothing there tells of steps far beyond it.
        gamma = min(gamma, 1 - 1 / max(limit, 2))

    def copies_with(count: int, options: Options) -> Copies:
        return stack.enter_context(closing(factory.copies(count, options)))

    gamma = gamma if training.gamma is None else training.gamma
    return Task(copies, factory.horizon, gamma, copies_with, factory.horizon or limit)


def _default_copies(factory: EnvFactory) -> int:
    if factory.game is None:
        return 32
    return max(4, 512 // max(2, len(factory.game.possible_agents)))


def _log_scalars(writer: Any, row: Row) -> None:
    for name, value in row.items():
        if not isinstance(value, str):
            writer.add_scalar(f"train/{name}", float(value), step=row["steps"])
