"""`make_vec` and `make_sb3`: many copies of `make(source)`, behind the API that fits."""

from __future__ import annotations

from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from fsc_wrappers.extras import require
from fsc_wrappers.games.catalog import is_game
from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.options import Options
from fsc_wrappers.sources import make_env, split_settings
from fsc_wrappers.vector.copies import make_copies
from fsc_wrappers.vector.gymnasium_workers import WorkerVectorEnv
from fsc_wrappers.vector.parallel_vector import ParallelVectorMemory
from fsc_wrappers.vector.simulator import build_copies, starting_with
from fsc_wrappers.wrappers.adapters import as_parallel
from fsc_wrappers.wrappers.gymnasium_vector import GymVectorMemory


def make_vec(
    source: Any,
    num_envs: int = 1,
    *,
    workers: int = 0,
    autoreset_mode: AutoresetMode | str | None = None,
    **settings: Any,
) -> Any:
    """`num_envs` copies of `make(source, **settings)`, here or on `workers` processes.

    A Gymnasium source gives a Gymnasium `VectorEnv`, by default in next-step mode. Any other gives
    a `ParallelVectorMemory`, whose copies restart within the same step.

    >>> make_vec("matiger", num_envs=1024, window=2).reset(seed=0)[0]["0"].shape
    (1024, 33)
    >>> make_vec("CartPole-v1", num_envs=3, window=2).reset(seed=0)[0].shape
    (3, 16)
    """
    check_count("num_envs", num_envs, least=1)
    check_count("workers", workers, least=0)
    options, rest = split_settings(settings)
    Options(**options)  # refuse a bad option before building anything
    mode = None if autoreset_mode is None else AutoresetMode(autoreset_mode)
    if not is_game(source):
        source, settings = partial(make_env, source, **rest), options
        first = source()
        if workers:
            as_parallel(first).close()
        else:
            source = starting_with(first, source)
        if isinstance(first, gymnasium.Env):
            inner = _vectorise(source, num_envs, workers, mode or AutoresetMode.NEXT_STEP)
            return GymVectorMemory(inner, **options)
    if mode not in (None, AutoresetMode.SAME_STEP):
        raise ValueError(f"copies of a game of agents restart in the same step, not in {mode}")
    return ParallelVectorMemory(make_copies(source, num_envs, workers=workers, **settings))


def _vectorise(build: Any, num_envs: int, workers: int, mode: AutoresetMode) -> SyncVectorEnv:
    if workers:
        return WorkerVectorEnv(build, num_envs, workers, mode)
    envs = build_copies(build, num_envs)
    builders = [partial(envs.__getitem__, row) for row in range(num_envs)]
    return SyncVectorEnv(builders, copy=False, autoreset_mode=mode)  # the memory makes the copy


def make_sb3(
    source: Any, num_envs: int = 1, *, workers: int = 0, pad_absent: bool = False, **settings: Any
) -> Any:
    """A Stable-Baselines3 `VecEnv` over `num_envs` copies, with a row for each agent of each.

    An agent that leaves early or joins late is refused, unless `pad_absent` fills its row.
    """
    require("stable_baselines3", extra="sb3")
    from fsc_wrappers.vector.sb3 import SB3Memory

    copies = make_copies(source, num_envs, workers=workers, **settings)
    try:
        return SB3Memory(copies, pad_absent=pad_absent)
    except BaseException:
        copies.close()
        raise
