"""`train`: runs a learner within a budget, and keeps its run folder."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from threadpoolctl import threadpool_limits

from fsc_baselines.algos.named_memories import SEARCHES
from fsc_baselines.algos.settings import Training, TrainingKeywords
from fsc_baselines.algos.task import Learner
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.factory import EnvFactory
from fsc_baselines.runs.folder import Row, RunFolder
from fsc_baselines.runs.loop import BudgetClock, TrainingLoop
from fsc_baselines.runs.resuming import resumed_settings
from fsc_baselines.runs.scoring import Score, score
from fsc_baselines.runs.seeding import global_seed
from fsc_baselines.runs.tasks import check_trainable, env_builder, make_task, with_summaries
from fsc_wrappers import Options
from fsc_wrappers.checks import check_count, check_flag
from fsc_wrappers.extras import require
from fsc_wrappers.memory import OptionKeywords
from fsc_wrappers.signatures import takes_fields

# Imported on use, and before the clock starts: not every learner needs torch.
_LEARNERS = {
    "trpo": "fsc_baselines.algos.neural:NeuralLearner",
    "npg": "fsc_baselines.algos.neural:NeuralLearner",
    "ppo": "fsc_baselines.algos.neural:NeuralLearner",
    "tabular": "fsc_baselines.algos.tabular.learner:TabularLearner",
}
_MEMORY_LEARNERS = {
    "learned": "fsc_baselines.algos.learned_memory.rounds:MemoryLearner",
    "gru": "fsc_baselines.algos.learned_memory.rounds:MemoryLearner",
    "auto": "fsc_baselines.algos.auto_memory:AutoLearner",
}
_MOST_TABULAR_COPIES = 2**17  # a rollout holds 10 steps of each


class TrainKeywords(OptionKeywords, TrainingKeywords, total=False):
    """The fields of `Options` and of `Training`."""


@dataclass(frozen=True, kw_only=True)
class TrainResult(Score):
    """The score of the final policy on fresh episodes, with sampled actions."""

    out: Path
    env: str
    information: str
    algo: str
    seed: int
    steps: int
    cpu_seconds: float
    compile_seconds: float  # of a JAX simulator, which `cpu_seconds` leaves out
    # What memory="auto" tried, its choice first: the `keywords` for `fsc.wrap`, and the `return`
    # and `steps` at the last comparison.
    memories: list[dict[str, Any]]


@takes_fields(Options, Training)
def train(
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    resume: bool = False,
    workers: int = 0,
    on_iteration: Callable[[Row, float], object] | None = None,
    **settings: Unpack[TrainKeywords],
) -> TrainResult:
    """Learn a controller from samples, save it, and score it on fresh episodes.

    Args:
        env: A name as `fsc_wrappers.make` takes it, a problem file, a function that builds an
            environment, or an environment, which is copied. By default matiger.
        out: The run folder. By default a new one under runs/.
        env_kwargs: The environment's own arguments.
        horizon: The length of an episode. By default the environment's own.
        resume: Go on from the checkpoint in `out`, with the run's own settings. A new budget may
            be given, and so may a horizon if the run has neither one nor a score. Any other
            setting that is given must agree with the run's.
        workers: Processes to share the copies of a slow environment among. Their CPU time counts
            towards the budget.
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
    check_count("workers", workers, least=0)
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
        if training.algo != "tabular":
            pkgutil.resolve_name("fsc_baselines.tensors:check_device")(training.device)
        if training.memory in SEARCHES:
            build = partial(pkgutil.resolve_name(_MEMORY_LEARNERS[training.memory]), build)
        board = (
            require("tensorboard.summary", extra="tensorboard") if training.tensorboard else None
        )

        stack.enter_context(threadpool_limits(training.threads))
        stack.enter_context(global_seed(training.seed))
        factory = EnvFactory(environment)
        if resume:
            factory = factory.within_own_limit(options)
        # The first copies pay for the environment's imports, which are not the learner's time.
        lengths = check_trainable(factory, options, is_new=not resume)
        given, options = with_summaries(factory, options, training.memory)
        copies = training.num_envs or factory.default_copies(options)
        if training.algo == "tabular":
            check_count("num_envs", copies, least=1, most=_MOST_TABULAR_COPIES)
        clock = BudgetClock(training.device)
        make_env = env_builder(factory, training, workers, clock, stack)
        task = make_task(make_env, copies, factory, options, training, lengths)
        learner: Learner = build(task, training)
        if folder is None:
            folder = RunFolder.create(
                out, "train", environment, given or task.env.memory, asdict(training)
            )
            stack.enter_context(closing(folder))
        elif (stored := folder.record())["env"]["horizon"] is None and environment.horizon:
            horizons = dict.fromkeys(("horizon", "given_horizon"), environment.horizon)
            folder.write_record({**stored, "env": stored["env"] | horizons})
        loop = TrainingLoop(folder, task, learner, training, clock.elapsed)
        listeners = [] if on_iteration is None else [on_iteration]
        if board is not None:
            writer = stack.enter_context(closing(board.Writer(str(folder.path / "tensorboard"))))
            listeners.insert(0, lambda row, _: _log_scalars(writer, row))
        loop.run(listeners)
        policy = learner.policy()
        final = score(
            policy,
            factory,
            training.eval_episodes,
            seed=training.seed,
            copies=copies,
            workers=workers,
        )
        result = TrainResult(
            out=folder.path,
            env=environment.name,
            information=policy.memory.information,
            algo=training.algo,
            seed=training.seed,
            steps=loop.steps,
            cpu_seconds=loop.cpu_seconds,
            compile_seconds=clock.compile_seconds,
            memories=getattr(learner, "ranking", list)(),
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


def _log_scalars(writer: Any, row: Row) -> None:
    for name, value in row.items():
        if not isinstance(value, str):
            writer.add_scalar(f"train/{name}", float(value), step=row["steps"])
