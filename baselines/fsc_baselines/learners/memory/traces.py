"""Plays a policy, and keeps the records that a memory would have read."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsc_baselines.policies.policy import Policy
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import Group
from fsc_wrappers.memory.team import Team
from fsc_wrappers.vector.copies import Copies

_EXPLORATION = 0.03  # a memory must also tell when an action that is never taken would pay


class Trace(NamedTuple):
    """One group's steps. Planes have one row for each stream and step, streams first."""

    own: Planes
    heard: Planes
    seen_next: Planes
    rewards: np.ndarray  # (streams, steps)
    starts: np.ndarray


def listening_team(team: Team) -> Team:
    """Windows of 1 hold exactly what a local and a shared memory are given at each step."""
    options = replace(team.options, window=1, shared_window=1, local=None, shared=None)
    return Team(team.observation_spaces, team.action_spaces, options)


def record_traces(
    copies: Copies, policy: Policy, rounds: int, steps: int, rng: np.random.Generator
) -> list[Trace]:
    """Restart the copies `rounds` times, and play `steps` steps each time."""
    listener = listening_team(copies.team)
    player = Policy(policy.team, policy.actors, int(rng.integers(2**63)))
    log: list[list[list[Planes]]] = [[] for _ in listener.groups]
    for _ in range(rounds):
        copies.reset(int(rng.integers(2**31)))
        state = listener.initial([group.sight for group in copies.state.groups])
        for _ in range(steps):
            starts = copies.steps == 0
            actions = [
                _explore(group, chosen, copies.masks(number), rng)
                for number, (group, chosen) in enumerate(
                    zip(listener.groups, player.act_in(copies))
                )
            ]
            step = copies.step(actions)
            sights = [group.sight for group in step.reached.groups]
            state = listener.update(state, actions, sights, step.rewards, step.acted)
            for entries, group, now in zip(log, listener.groups, state.groups):
                rewards = step.rewards[:, group.columns, None]
                scalars = (rewards, np.broadcast_to(starts[:, None, None], rewards.shape))
                entries.append([now.local, now.shared, now.sight[: group.senses.seen], scalars])
            if len(step.ended):
                fresh = [tuple(x[step.ended] for x in group.sight) for group in copies.state.groups]
                state = listener.restart(state, step.ended, fresh)

    def by_stream(planes: tuple[np.ndarray, ...]) -> np.ndarray:
        width = planes[0].shape[-1]
        return np.stack(planes).reshape(rounds, steps, -1, width).swapaxes(1, 2).reshape(-1, width)

    traces = []
    for entries in log:
        own, heard, seen, rest = (tuple(map(by_stream, zip(*part))) for part in zip(*entries))
        traces.append(Trace(own, heard, seen, *(x.reshape(-1, steps) for x in rest)))
    return traces


def _explore(
    group: Group, chosen: Planes, masks: np.ndarray | None, rng: np.random.Generator
) -> Planes:
    """Now and then replace a discrete action by a random one. Box actions are noisy already."""
    sizes = group.senses.action.sizes
    if not len(sizes):
        return chosen
    symbols = chosen[0]
    others = rng.integers(sizes, size=symbols.shape)
    swaps = rng.random(symbols.shape) < _EXPLORATION
    if masks is not None:
        swaps &= np.take_along_axis(masks, others + sizes.cumsum() - sizes, axis=-1)
    return (np.where(swaps, others, symbols), *chosen[1:])
