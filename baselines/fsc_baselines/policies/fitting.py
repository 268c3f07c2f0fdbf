"""Whether a policy's memory is that of an environment, or can stand in for it."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import Any

from fsc_baselines.digests import digest
from fsc_baselines.policies.descriptions import CODE, describe_options
from fsc_wrappers import AgentMemory, JointMemory

_OWN = ("encoding", "local", "remember_rewards", "clock", "agent_id")
_HEARD = ("share", "shared", "delay", "drop", "pool", "neighbours", "max_neighbours", "teams")


def position_of(memory: JointMemory, key: Hashable) -> int | None:
    """Where the agent `key` stands; None if there is no such agent."""
    with contextlib.suppress(ValueError):
        return memory.spaces.position(key)
    return None


def has_same_agents(own: JointMemory, other: JointMemory) -> bool:
    """Whether both have the same agents in the same order."""
    return [position_of(own, agent) for agent in other.agents] == list(range(len(own.agents)))


def check_same(own: JointMemory, other: JointMemory) -> None:
    """Refuse an environment's memory, `other`, unless its information states mean the same."""
    if not has_same_agents(own, other):
        raise ValueError(
            f"the policy is for the agents {own.agents[:20]}, but the environment has "
            f"{other.agents[:20]}"
        )
    differences = [] if own.spaces.signals == other.spaces.signals else ["signals"]
    if not differences:
        for agent, name in zip(own.agents, other.agents):
            _check_spaces(own, agent, other, name)
    names = _OWN + _HEARD * (not own.channel.is_silent)
    names += ("reward", "teams") * own.options.remember_rewards
    if own.options is not other.options:
        ours, theirs = _described(own, names), _described(other, names)
        differences += [name for name in ours if ours[name] != theirs[name]]
    groups = set(zip(own.spaces.group_numbers, other.spaces.group_numbers))
    if differences or any(
        own.groups[x].layout.signature != other.groups[y].layout.signature for x, y in groups
    ):
        raise ValueError(
            f"the policy was trained with another memory ({own.information}) than the "
            f"environment has ({other.information}); they differ in "
            f"{', '.join(differences or ['what their windows keep'])}"
        )


def _check_spaces(own: JointMemory, agent: Hashable, other: JointMemory, name: Hashable) -> None:
    """Refuse an agent `name` of `other` whose spaces are not those of the policy's `agent`."""
    if own.of(agent).spaces.signature != other.of(name).spaces.signature:
        ours, theirs = own.spaces, other.spaces
        raise ValueError(
            f"agent {name!r}: the policy is for observations in {ours.observation_spaces[agent]} "
            f"and actions in {ours.bare_action_spaces[agent]}, but the environment has "
            f"{theirs.observation_spaces[name]} and {theirs.bare_action_spaces[name]}"
        )


def _described(memory: JointMemory, names: tuple[str, ...]) -> dict[str, Any]:
    described = describe_options(memory.options, {})
    described["teams"] = sorted(map(sorted, memory.topology.teams))
    return {
        name: digest(getattr(memory.options, name))
        if described[name] == CODE
        else described[name] or None
        for name in names
    }


def form_of(memory: AgentMemory) -> Hashable:
    """Equal for agents that one actor can play, whatever the bounds of their pooled sums."""
    arrays = memory.layout.arrays
    shapes = (x.high.tobytes() if x.is_discrete else len(x.high) for x in arrays)
    return memory.spaces.signature, *shapes
