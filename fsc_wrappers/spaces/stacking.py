"""Moves a simulator's torch or JAX arrays between dicts by agent and a memory's groups.

Nothing here reads a value, so it can be traced, and never waits for a device.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from fsc_wrappers.spaces.agents import ByAgent, Group, JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, map_arrays
from fsc_wrappers.spaces.namespaces import Array, namespace

Batch = tuple[int, ...]


def stack_observations(spaces: JointSpaces, by_agent: Any, batch: Batch) -> list[Arrays]:
    """For each group, arrays of shape (*batch, its agents, width)."""
    return [
        x.spaces.flatten(_stack_nests(x, by_agent, batch), (*batch, len(x.agents)))
        for x in spaces.groups
    ]


def stack_actions(spaces: JointSpaces, by_agent: Any, batch: Batch) -> list[Arrays]:
    """Likewise for actions."""
    return [
        x.spaces.action.flatten(_stack_nests(x, by_agent, batch), (*batch, len(x.agents)))
        for x in spaces.groups
    ]


def stack_scalars(spaces: JointSpaces, by_agent: Any, batch: Batch, dtype: Any) -> Array:
    """Each agent's rewards or flags, as one array of shape (*batch, agents)."""
    xp = namespace(by_agent[spaces.agents[0]])
    return xp.concat([xp.reshape(by_agent[x], (*batch, 1)) for x in spaces.agents], -1, dtype=dtype)


def unstack(spaces: JointSpaces, nests: Sequence[Any], batch: Batch) -> ByAgent:
    """Each agent's part of its group's nest, whose arrays have agents after the batch axes."""
    by_agent = dict.fromkeys(spaces.agents)
    for group, nest in zip(spaces.groups, nests):
        for row, agent in enumerate(group.agents):
            by_agent[agent] = map_arrays(itemgetter((*[slice(None)] * len(batch), row)), nest)
    return by_agent


def unstack_actions(spaces: JointSpaces, actions: Sequence[Arrays], batch: Batch) -> ByAgent:
    """Undo `stack_actions`."""
    nests = [group.spaces.action.write(arrays) for group, arrays in zip(spaces.groups, actions)]
    return unstack(spaces, nests, batch)


def _stack_nests(group: Group, by_agent: Mapping[Any, Any], batch: Batch) -> Any:
    return map_arrays(partial(_stack, len(batch)), *[by_agent[agent] for agent in group.agents])


def _stack(axis: int, *arrays: Array) -> Array:
    return namespace(arrays[0]).stack(arrays, axis)
