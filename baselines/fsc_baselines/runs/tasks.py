"""From an environment and a run's settings to the `Task` that a learner is given."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing

from fsc_baselines.algos.named_memories import SEARCHES, is_shared, with_named
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Task
from fsc_baselines.policies.descriptions import CODE, describe_options
from fsc_baselines.runs.factory import EnvFactory, Lengths
from fsc_baselines.runs.loop import BudgetClock
from fsc_wrappers import BatchedMemory, JointMemory, Options
from fsc_wrappers.wrappers import check_has_no_memory


def check_trainable(factory: EnvFactory, options: Options, *, is_new: bool = True) -> Lengths:
    """The lengths of an environment's episodes. A new run on one that is unfit is refused."""
    with closing(factory.copies(1, options)) as env:
        if is_new:
            env.env.visit(check_has_no_memory, [0])
        if unsized := env.memory.spaces.unsized:
            message = f"the policy does not read {', '.join(unsized)}, which has no fixed size"
            warnings.warn(message, stacklevel=3)
    lengths = factory.lengths(options)
    if lengths.longest is None and is_new:
        raise ValueError(
            f"{factory.environment.name} declares no time limit, and its episodes may never end: "
            "give a horizon"
        )
    return lengths


def with_summaries(
    factory: EnvFactory, options: Options, name: str
) -> tuple[JointMemory | None, Options]:
    """The memory as it was given, if `name` adds summaries to it, and the options to train with."""
    if name in ("window", *SEARCHES):
        return None, options
    with closing(factory.copies(1, options)) as env:
        return env.memory, with_named(env.memory.options, name, is_shared(env.memory))


def env_builder(
    factory: EnvFactory, training: Training, workers: int, clock: BudgetClock, stack: ExitStack
) -> Callable[[int, Options], BatchedMemory]:
    """A function that makes copies, which the clock watches and the stack closes."""

    def make_env(count: int, options: Options) -> BatchedMemory:
        # Tables, fitted memories and users' functions are NumPy's.
        is_neural = training.algo != "tabular" and training.memory not in ("learned", "gru")
        has_code = CODE in describe_options(options, {}).values()
        stays = is_neural and not has_code and not training.device.startswith("cpu")
        built = factory.copies(count, options, training.device if stays else None, workers)
        env = stack.enter_context(closing(built))
        clock.watch(env.env)
        if factory.is_compiled:
            with clock.compiling():
                env.env.compile()
        return env

    return make_env


def make_task(
    make_env: Callable[[int, Options], BatchedMemory],
    copies: int,
    factory: EnvFactory,
    options: Options,
    training: Training,
    lengths: Lengths,
) -> Task:
    """The copies to learn in, with the horizon and the discount of the objective."""
    env = make_env(copies, options)
    gamma = factory.discount if training.gamma is None else training.gamma
    if gamma is not None:
        return Task(env, factory.horizon, gamma, make_env, lengths.limit)
    # The score is an episode's plain sum. So a time limit is a true end, and the last reward of an
    # episode counts nearly as much as its first.
    gamma = max(0.99, 1 - 0.1 / (lengths.longest or 1))
    return Task(env, lengths.limit, gamma, make_env, lengths.limit)
