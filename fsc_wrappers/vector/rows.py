"""A team as rows that one policy plays: row = copy x agents + agent."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.nests import map_arrays
from fsc_wrappers.memory.senses import MASK
from fsc_wrappers.memory.team import Team, TeamState


class Rows:
    """Converts between a team's planes and batches with one leading axis, in plain spaces."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._first = first = team.groups[0]
        for group in team.groups[1:]:
            pairs = {
                "observation": (first.space, group.space),
                "action": (first.senses.action.space, group.senses.action.space),
            }
            for part, (ours, theirs) in pairs.items():
                if ours != theirs:
                    raise ValueError(
                        f"one policy plays every row, but agents {first.agents[0]!r} and "
                        f"{group.agents[0]!r} have different {part} spaces: {ours} and {theirs}"
                    )
        self.observation_space = first.space
        self.action_space = _plain_actions(first.senses.action, first.agents[0])
        self._actions = Codec(self.action_space, "action")

    def read(self, actions: Any, copies: int) -> list[Planes]:
        """Check a batch of actions, and give each group its planes."""
        agents = self._team.agents
        rows = copies * len(agents)
        if len(actions) != rows:
            raise ValueError(f"expected an action for each of {rows} rows, got {len(actions)}")
        (plane,) = self._actions.read(actions, agents)
        plane = plane.reshape(copies, len(agents), -1)
        if len(self._team.groups) == 1:
            return [(plane,)]
        return [(plane[:, group.columns],) for group in self._team.groups]

    def observe(self, state: TeamState, copies: np.ndarray | None = None) -> Any:
        """The observations of every row of all copies, or of some."""
        batches = []
        for group, own in zip(self._team.groups, state.groups):
            if copies is not None:
                own = GroupState(*[tuple([x.take(copies, axis=0) for x in part]) for part in own])
            batches.append(group.observe(own))
        if type(batches[0]) is np.ndarray:
            return self.join(*batches)
        return map_arrays(self.join, *batches)

    def join(self, *by_group: np.ndarray) -> np.ndarray:
        """Arrays of shape (copies, agents of the group, ...) as one of shape (rows, ...)."""
        whole = first = by_group[0]
        if len(by_group) > 1:
            whole = np.empty((len(first), len(self._team.agents), *first.shape[2:]), first.dtype)
            for group, part in zip(self._team.groups, by_group):
                whole[:, group.columns] = part
        return whole.reshape(-1, *first.shape[2:])

    def padding(self) -> Any:
        """An observation that no agent ever gets: flat, with not one of its flags set."""
        team, first = self._team, self._first
        has_flags = first.senses.observation.symbolic or team.options.clock or team.options.agent_id
        if team.options.encoding != "flat" or not has_flags:
            raise ValueError(
                "pad_absent needs encoding='flat' and agent_id=True, or else padding could look "
                "like a real observation"
            )
        box: Any = first.encoding.space
        flat = np.zeros(box.shape, box.dtype).clip(box.low, box.high)
        mask = first.senses.mask
        return flat if mask is None else {"observation": flat, MASK: mask.write(mask.nearest(1))}


def _plain_actions(codec: Codec, agent: Any) -> spaces.Space[Any]:
    """The same actions in a space that has no nesting, and counts from 0."""
    if len(codec.blank) > 1:
        raise ValueError(
            f"agent {agent!r}: Stable-Baselines3 plays discrete parts, one Box or one MultiBinary, "
            f"but the action space is {codec.space}"
        )
    if codec.symbolic:
        is_one = len(codec.leaves) == 1 and not codec.leaves[0].shape
        return spaces.Discrete(int(codec.sizes[0])) if is_one else spaces.MultiDiscrete(codec.sizes)
    (leaf,) = codec.leaves
    return (
        spaces.MultiBinary(leaf.width) if isinstance(leaf.space, spaces.MultiBinary) else leaf.space
    )
