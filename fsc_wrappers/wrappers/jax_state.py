"""The state of a wrapped JaxMARL or Jumanji environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from fsc_wrappers.envs.simulators.base import read_through
from fsc_wrappers.memory.joint import JointState


class MemoryState(NamedTuple):
    """A pytree. The fields of `env_state` can be read from it too."""

    env_state: Any
    memory: JointState
    alive: jax.Array  # (agents,): whose next step is recorded

    def __getattr__(self, name: str) -> Any:
        return read_through(self, name)


def trace(function: Callable[[jax.Array], Any]) -> object:
    """Call `function` on a traced number, and compute nothing."""
    return jax.eval_shape(function, 0.0)


def loss_seeds(key: jax.Array) -> jax.Array:
    """A seed for each random key, which leaves the environment its own use of that key."""
    words = jax.random.key_data(key).astype("int32")
    return words[..., 0] * 0x2545F491 + words[..., -1]
