"""A learner over one memory, among several that a run tries."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Learner, Task
from fsc_baselines.policies.descriptions import CODE, build_options, describe_options
from fsc_baselines.snapshots import Snapshot, pack_json, under, unpack_json, within
from fsc_wrappers import BatchedMemory, Options

Build = Callable[[Task, Training], Learner]

_LAST_SHORT = 3  # of `Estimators`' candidates; the rest have the objective's discount
_BOLD = 6  # times the entropy bonus


@dataclass
class Record:
    """How an attempt has done. `episodes` and `total_return` cover the part that is scored."""

    number: int = 0
    began: float = 0.0  # the share of the budget that was spent as its turn began
    done: float = 0.0  # the share of its turn that is over
    steps: int = 0
    episodes: float = 0.0
    total_return: float = 0.0
    length: float = 0.0
    batches: int = 0  # that are scored
    squares: float = 0.0  # the sum over them of episodes times the squared return
    estimators: list[int] = field(default_factory=list)  # those that it is held to, if any
    earlier: float | None = None  # its score in the first heat of a race
    rise: float = 0.0  # of its score from that heat to the second
    is_bold: bool = False  # it explores far more, and together with its teammates

    @property
    def is_short(self) -> bool:
        """Whether it is held to discounts below the objective's."""
        return bool(self.estimators) and max(self.estimators) <= _LAST_SHORT

    @property
    def score(self) -> float:
        return self.total_return / self.episodes if self.episodes else -math.inf

    @property
    def error(self) -> float:
        """The standard error of `score`, from its spread over the batches."""
        if self.batches < 2:
            return math.inf
        return (max(self.squares / self.episodes - self.score**2, 0) / (self.batches - 1)) ** 0.5

    def begin_turn(self, progress: float) -> None:
        """Forget the score."""
        self.began, self.batches = progress, 0
        self.episodes = self.total_return = self.squares = 0.0


class Attempt:
    """Its own copies of the run's environment, with the memory of `options`, and a learner."""

    def __init__(
        self, build: Build, task: Task, settings: Training, options: Options, record: Record
    ) -> None:
        self.record = record
        self.env: BatchedMemory = task.make_env(task.env.num_envs, options)
        seed = int(np.random.default_rng([settings.seed, 4, record.number]).integers(2**31))
        # The budget is the run's, so the learner is told only how far it has got.
        settings = replace(settings, seed=seed, total_timesteps=None)
        own = replace(task, env=self.env, estimators=tuple(record.estimators))
        if record.is_bold:
            own = replace(own, couples=True)
            settings = replace(settings, entropy=_BOLD * settings.entropy, gamma=task.gamma)
        self.learner = build(own, settings)

    def iterate(self, progress: float, is_scored: bool) -> Iteration:
        """Learn from one batch, whose episodes count towards the score if it `is_scored`."""
        record = self.record
        steps, metrics = self.learner.iterate(record.steps, progress)
        record.steps += steps
        record.length = float(metrics.get("length", record.length))
        if is_scored and "return" in metrics:
            episodes, mean = float(metrics["episodes"]), float(metrics["return"])
            record.batches += 1
            record.episodes += episodes
            record.total_return += episodes * mean
            record.squares += episodes * mean**2
        return Iteration(steps, metrics)


def save_attempts(attempts: list[Attempt]) -> Snapshot:
    """All that `load_attempts` needs."""
    arrays: Snapshot = {}
    listed = []
    for number, attempt in enumerate(attempts):
        arrays |= under(str(number), attempt.learner.snapshot())
        listed.append(
            [asdict(attempt.record), describe_options(attempt.env.memory.options, arrays)]
        )
    return {"attempts": pack_json(listed), **arrays}


def load_attempts(
    arrays: Snapshot, given: Options, begin: Callable[[Options, Record], Attempt]
) -> list[Attempt]:
    """Undo `save_attempts`. Functions, which are not stored, are taken from `given`."""
    code = {
        name: getattr(given, name) for name, x in describe_options(given, {}).items() if x == CODE
    }
    attempts = []
    for number, (record, options) in enumerate(unpack_json(arrays["attempts"])):
        attempts.append(begin(build_options(options, arrays, code), Record(**record)))
        attempts[-1].learner.restore(within(str(number), arrays))
    return attempts
