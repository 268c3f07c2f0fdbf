"""Defaults that follow from the spaces and from how far a run has got."""

from __future__ import annotations

from dataclasses import replace

from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Task
from fsc_wrappers import JointMemory

MAX_NUMBERS = 2**28  # in any batch
_DEFAULT_NUMBERS = 2**24  # in a default batch, unless its rollout would be too short
_SHORT_ROLLOUT = 10
_LONG_ROLLOUT = 32


def is_one_hot(memory: JointMemory) -> bool:
    """Whether every input is discrete. States then repeat, which makes large batches cheap."""
    return all(array.is_discrete for own in memory.groups for array in own.layout.arrays)


def default_hidden(memory: JointMemory) -> tuple[int, ...]:
    """One small layer does best on one-hot inputs; real-valued ones need two."""
    return (48,) if is_one_hot(memory) else (64, 64)


def rollout_length(task: Task, settings: Training, steps: int, step_numbers: int) -> int:
    """The steps of each copy in the next batch, after `steps` in all of `step_numbers` each.

    Small batches gain fastest at first, and large ones take the noise out later.
    """
    copies, size = task.env.num_envs, settings.batch_steps
    if size is None:
        # A critic of real-valued inputs is slow to learn, so returns should bootstrap less often.
        least, growth = (
            (_SHORT_ROLLOUT, 0.03) if is_one_hot(task.env.memory) else (_LONG_ROLLOUT, 0.015)
        )
        size = copies * min(least, max(task.longest or least, _SHORT_ROLLOUT))
        size = max(size, int(growth * steps))
        # Large states get shorter rollouts, and the very largest shorter still.
        size = min(size, max(_DEFAULT_NUMBERS // step_numbers, copies * _SHORT_ROLLOUT))
        size = min(size, MAX_NUMBERS // 2 // step_numbers)
    if settings.total_timesteps is not None and settings.total_timesteps - steps < 2 * size:
        size = settings.total_timesteps - steps  # leave no scrap of a batch for the last update
    return max(1, -(-size // copies))


def target_kl(settings: Training, has_gaussians: bool) -> float:
    """A Gaussian can come back from a long step. A categorical that has saturated hardly can."""
    return settings.target_kl or (0.06 if has_gaussians else 0.02)


def faded(settings: Training, progress: float, has_gaussians: bool) -> Training:
    """The settings of one update. Steps shrink at the end, so that the last is not a noisy one."""
    share = 0.1 + 0.9 * fade(progress)
    return replace(
        settings,
        target_kl=share * target_kl(settings, has_gaussians),
        learning_rate=share * settings.learning_rate,
        entropy=settings.entropy * max(1 - progress, 0) ** 2,
    )


def fade(progress: float) -> float:
    """1, and then a straight line to 0 over the last fifth of the budget."""
    return min(max(5 * (1 - progress), 0), 1)
