"""`wrap`: picks the wrapper class for an environment."""

from __future__ import annotations

from typing import Any

import gymnasium
from pettingzoo import AECEnv

from fsc_wrappers.wrappers.adapters import as_parallel
from fsc_wrappers.wrappers.aec import AECMemory
from fsc_wrappers.wrappers.gymnasium_env import GymMemory
from fsc_wrappers.wrappers.gymnasium_vector import GymVectorMemory
from fsc_wrappers.wrappers.parallel import ParallelMemory


def wrap(env: Any, **options: Any) -> Any:
    """Give the agents of `env` a finite memory. `options` are the fields of `Options`.

    The same API comes out as went in, except that a posggym environment becomes a `ParallelEnv`.
    """
    if isinstance(env, gymnasium.vector.VectorEnv):
        return GymVectorMemory(env, **options)
    if isinstance(env, gymnasium.Env):
        return GymMemory(env, **options)
    if isinstance(env, AECEnv):
        return AECMemory(env, **options)
    return ParallelMemory(as_parallel(env), **options)
