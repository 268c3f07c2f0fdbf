"""The loop that plays a policy. Training, scoring and drawing all run on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.sampling import ActionParts
from fsc_wrappers import BatchedMemory, JointState, Transition
from fsc_wrappers.spaces import Arrays

Act = Callable[[JointState, Masks], Sequence[Arrays]]  # masks and actions are by group


class Step(NamedTuple):
    """One joint step of every copy."""

    state: JointState
    times: np.ndarray  # (copies,): the steps that each episode had had
    actions: Sequence[Arrays]
    transition: Transition


def play(env: BatchedMemory, act: Act, *, restart: bool = True) -> Iterator[Step]:
    """Step `env`, which must have been reset, once for each item that is asked for."""
    while True:
        state, times = env.state, env.steps
        actions = act(state, env.action_masks())
        transition = env.step(actions, restart=restart)
        if not math.isfinite(transition.rewards.sum()):
            agent = env.memory.agents[np.isfinite(transition.rewards).all(axis=0).argmin()]
            raise ValueError(f"agent {agent!r}: the environment gave a NaN or infinite reward")
        yield Step(state, times, actions, transition)


def uniform_player(env: BatchedMemory, seed: int) -> Act:
    """Plays every allowed action with equal probability."""
    sharing, rng = ParameterSharing.of_alike(env.memory), np.random.default_rng(seed)
    parts = [ActionParts(memory) for memory in sharing.memories]

    def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
        each = zip(parts, sharing.agents, sharing.masks(masks))
        return sharing.actions([x.uniform(env.num_envs * len(own), m, rng) for x, own, m in each])

    return act
