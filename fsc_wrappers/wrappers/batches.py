"""Converts between batches by agent, as vector APIs pass them, and a memory's arrays by group."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointState
from fsc_wrappers.spaces.agents import ByAgent, JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, map_arrays


def read_observations(spaces: JointSpaces, batches: Mapping[Any, Any], copies: int) -> list[Arrays]:
    """Check and copy each agent's batch of observations."""
    return [
        _stack([group.spaces.read_batch(batches[x], copies, x) for x in group.agents])
        for group in spaces.groups
    ]


def read_actions(
    spaces: JointSpaces, batches: Mapping[Any, Any], copies: int, acts: np.ndarray | None
) -> list[Arrays]:
    """Check and copy each agent's batch of actions. Where `acts` is False they may be anything."""
    by_group = []
    for group in spaces.groups:
        read, each = group.spaces.action.read_batch, []
        for agent, position in zip(group.agents, group.positions):
            ignored = None if acts is None else ~acts[:, position]
            each.append(read(batches[agent], (copies,), agent, ignored))
        by_group.append(_stack(each))
    return by_group


def encode_batches(spaces: JointSpaces, encodings: list[Encoding], state: JointState) -> ByAgent:
    """Each agent's batch of wrapped observations."""
    batches: ByAgent = dict.fromkeys(spaces.agents)
    for group, encoding, own in zip(spaces.groups, encodings, state.groups):
        if len(group.agents) == 1:
            batches[group.agents[0]] = map_arrays(_SOLE_COLUMN, encoding.encode(own))
            continue
        # With agents first, each agent's batch is one unbroken array.
        turned = AgentState(*[tuple([x.swapaxes(0, 1) for x in part]) for part in own])
        encoded = encoding.encode(turned)
        for row, agent in enumerate(group.agents):
            batches[agent] = map_arrays(itemgetter(row), encoded)
    for group in spaces.groups:  # Gymnasium batches what has no fixed size as a tuple
        for key, agent in product(group.spaces.unsized, group.agents):
            batches[agent][key] = tuple(batches[agent][key])
    return batches


def encode_rows(
    spaces: JointSpaces, encodings: list[Encoding], state: JointState, rows: np.ndarray
) -> list[ByAgent]:
    """The wrapped observations of some copies, each by agent."""
    copies: list[ByAgent] = [dict.fromkeys(spaces.agents) for _ in rows]
    for group, encoding, own in zip(spaces.groups, encodings, state.groups):
        chosen = [tuple([x[rows].reshape(-1, x.shape[-1]) for x in part]) for part in own]
        each = iter(encoding.split(encoding.encode(AgentState(*chosen))))
        for by_agent in copies:
            by_agent.update(zip(group.agents, each))
    return copies


_SOLE_COLUMN = itemgetter((slice(None), 0))


def _stack(by_agent: list[Arrays]) -> Arrays:
    if len(by_agent) == 1:
        return tuple([x[:, None] for x in by_agent[0]])
    return tuple([np.stack(arrays, axis=1) for arrays in zip(*by_agent)])
