"""Plays a policy, and keeps the records that a memory would have read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from fsc_baselines.policies.parameter_sharing import Masks
from fsc_baselines.policies.play import play
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import BatchedMemory, JointMemory, JointState
from fsc_wrappers.spaces import Arrays, Regrouping

_EXPLORATION = 0.03  # a memory must also tell when an action that is never taken would pay


class Trace(NamedTuple):
    """One group's steps. Arrays have one row for each stream and step, streams first."""

    own: Arrays
    heard: Arrays
    seen_next: Arrays
    rewards: np.ndarray  # (streams, steps)
    starts: np.ndarray


def listening_memory(memory: JointMemory) -> JointMemory:
    """Windows of 1 hold exactly what a local and a shared memory are given at each step."""
    options = replace(memory.options, window=1, shared_window=1, local=None, shared=None)
    return JointMemory(memory.spaces.observation_spaces, memory.spaces.action_spaces, options)


def record_traces(
    env: BatchedMemory, policy: Policy, rounds: int, steps: int, rng: np.random.Generator
) -> list[Trace]:
    """Restart the copies `rounds` times, and play `steps` steps each time.

    Returns a trace for each group of `listening_memory`.
    """
    listener = listening_memory(env.memory)
    regroup = Regrouping(env.memory.spaces.partition, listener.spaces.partition)
    player = Policy(policy.memory, policy.actors, int(rng.integers(2**63)))

    def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
        each = zip(env.memory.groups, player.act_batch(state, masks), masks)
        return [
            _explore(own.spaces.action.sizes, chosen, flags, rng) for own, chosen, flags in each
        ]

    def observations(state: JointState) -> Sequence[Arrays]:
        return regroup([own.observation for own in state.groups])

    log: list[list[list[Arrays]]] = [[] for _ in listener.groups]
    for _ in range(rounds):
        env.reset(int(rng.integers(2**31)))
        state = listener.initial(observations(env.state))
        for _, times, actions, transition in islice(play(env, act), steps):
            seen, paid = observations(transition.next_state), transition.rewards
            state = listener.update(state, regroup(actions), seen, paid, transition.acted)
            for entries, group, now in zip(log, listener.spaces.groups, state.groups):
                rewards = paid[:, group.positions, None]
                scalars = (rewards, np.broadcast_to(times[:, None, None] == 0, rewards.shape))
                observed = now.observation[: len(group.spaces.observation.blank)]
                entries.append([now.local, now.shared, observed, scalars])
            if len(transition.ended):
                state = listener.restart(state, env.steps == 0, observations(env.state))

    def by_stream(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
        width = arrays[0].shape[-1]
        return np.stack(arrays).reshape(rounds, steps, -1, width).swapaxes(1, 2).reshape(-1, width)

    traces = []
    for entries in log:
        own, heard, after, rest = (tuple(map(by_stream, zip(*part))) for part in zip(*entries))
        traces.append(Trace(own, heard, after, *(x.reshape(-1, steps) for x in rest)))
    return traces


def _explore(
    sizes: np.ndarray, chosen: Arrays, masks: np.ndarray | None, rng: np.random.Generator
) -> Arrays:
    """Now and then replace a discrete action by a random one. Box actions are noisy already."""
    if not len(sizes):
        return chosen
    others = rng.integers(sizes, size=chosen[0].shape)
    swaps = rng.random(others.shape) < _EXPLORATION
    if masks is not None:
        swaps &= np.take_along_axis(masks, others + sizes.cumsum() - sizes, axis=-1)
    return (np.where(swaps, others, chosen[0]), *chosen[1:])
