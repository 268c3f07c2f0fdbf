"""The memories of all the agents of an environment: the one definition that everything runs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.group import Group, GroupState
from fsc_wrappers.memory.grouping import arrange
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.records import repeat, spread
from fsc_wrappers.memory.sharing import Network

MAX_BATCH = 2**30  # numbers in one step's observations, over all copies

ByAgent = dict[Any, Any]
Spaces = Mapping[Any, spaces.Space[Any]]


class TeamState(NamedTuple):
    """Everything that the agents remember. It is never changed in place."""

    groups: Sequence[GroupState]
    in_transit: Planes  # the boards of the last delay - 1 steps, oldest first


class Team:
    """Steps the information states of every agent, in one copy of an environment or in many.

    Agents with the same layout form a group. Arguments hold one item for each of `groups`, as
    planes of shape (*copies, agents of the group, width). `apart` gives each agent its own group.
    """

    def __init__(
        self,
        observation_spaces: Spaces,
        action_spaces: Spaces,
        options: Options,
        *,
        apart: bool = False,
    ) -> None:
        self.agents: list[Any] = list(observation_spaces)
        self.observation_spaces = dict(observation_spaces)
        self.action_spaces = dict(action_spaces)
        self.options = options
        self._network = Network(self.agents, options.neighbours)
        self.groups, self._kinds = arrange(
            observation_spaces, action_spaces, options, self._network, apart
        )
        self.shares = any(group.feeds for group in self.groups)
        self.group_of = {agent: group for group in self.groups for agent in group.agents}
        self.spaces = {agent: self.group_of[agent].space for agent in self.agents}
        self._clips = any(group.senses.action.numeric for group in self.groups)
        self._silence: Planes = ()
        if self.shares and options.delay > 1:
            blanks = [group.senses.message.blanks(len(group.agents)) for group in self.groups]
            self._silence = self.post(blanks) * (options.delay - 1)

    @property
    def information(self) -> str:
        """The information structure in words."""
        return self.options.summary(len(self.agents))

    def check_copies(self, copies: int) -> None:
        """Refuse a number of copies whose observations would not fit in memory."""
        check_count("num_envs", copies, least=1)
        each = sum(len(group.agents) * group.width for group in self.groups)
        if copies * each > MAX_BATCH:
            raise ValueError(
                f"{copies:,} copies of {each:,} numbers each are past the limit of {MAX_BATCH:,} "
                f"in one step; at most {MAX_BATCH // each:,} copies fit"
            )

    def initial(self, sights: Sequence[Planes]) -> TeamState:
        """The state at the first observations."""
        groups = [group.initial(sight) for group, sight in zip(self.groups, sights)]
        return TeamState(groups, repeat(self._silence, sights[0][0].shape[:-2]))

    def update(
        self,
        state: TeamState,
        actions: Sequence[Planes],
        sights: Sequence[Planes],
        rewards: np.ndarray | None = None,
        acted: np.ndarray | None = None,
    ) -> TeamState:
        """The state after `actions`, at the observations that followed them.

        `rewards` and `acted` have shape (*copies, all agents). Rewards are needed only if they
        are remembered. Nothing is recorded or sent for an agent that did not act. A real-valued
        action past its bounds is remembered as the bound.
        """
        if not self.options.remember_rewards:
            rewards = None
        if self._clips:
            actions = [group.senses.action.clip(u) for group, u in zip(self.groups, actions)]
        in_transit = state.in_transit
        board: Planes = ()
        if self.shares:
            sent = []
            for group, old, action in zip(self.groups, state.groups, actions):
                present = None if acted is None else acted[..., group.columns]
                sent.append(group.senses.send(old.sight[: group.senses.seen], action, present))
            board, in_transit = self.deliver(sent, in_transit)
        groups = []
        for group, old, action, sight in zip(self.groups, state.groups, actions, sights):
            last, local, shared, clock, identity = old
            local = group.remember(
                local,
                last[: group.senses.seen],
                action,
                None if rewards is None else rewards[..., group.columns],
                None if acted is None else acted[..., group.columns],
            )
            shared = group.hear(shared, board)
            groups.append(GroupState(sight, local, shared, group.tick(clock), identity))
        return TeamState(groups, in_transit)

    def deliver(self, sent: Sequence[Planes], in_transit: Planes) -> tuple[Planes, Planes]:
        """Queue each group's records; return the board that arrives now, and the new queue."""
        board = self.post(sent)
        if not in_transit:
            return board, in_transit
        return in_transit[: len(board)], in_transit[len(board) :] + board

    def post(self, sent: Sequence[Planes]) -> Planes:
        """Each group's records as a board, where groups that send one kind share planes."""
        if len(sent) == 1:
            return sent[0]
        board: Planes = ()
        for kind in self._kinds:
            same = zip(*(sent[index] for index in kind))
            board += tuple(np.concatenate(planes, axis=-2) for planes in same)
        return board

    def restart(self, state: TeamState, rows: np.ndarray, sights: Sequence[Planes]) -> TeamState:
        """Begin new episodes in the copies `rows`, ascending; `sights` holds those alone."""
        if len(rows) == len(state.groups[0].sight[0]):
            return self.initial(sights)
        groups = [
            g.restart(old, rows, new) for g, old, new in zip(self.groups, state.groups, sights)
        ]
        return TeamState(groups, spread(self._silence, rows, state.in_transit))

    def pay(self, rewards: np.ndarray, present: np.ndarray | None = None) -> np.ndarray:
        """Apply the `reward` option to rewards of shape (*copies, agents), 0 where not present."""
        if self.options.reward == "individual":
            return rewards
        if present is None:
            present = np.ones(rewards.shape, bool)
        total = rewards.sum(axis=-1, keepdims=True)
        if self.options.reward == "mean":
            total = total / np.maximum(present.sum(axis=-1, keepdims=True), 1)
        return np.where(present, total, 0.0)

    def group(self, agent: Hashable) -> Group:
        """The group of an agent, or an error that lists the agents."""
        if agent not in self.group_of:
            raise ValueError(f"unknown agent {agent!r}; the agents are {self.agents[:20]}")
        return self.group_of[agent]

    def check_agents(self, by_agent: Mapping[Any, Any]) -> None:
        """Refuse a dict with a key that is no agent."""
        if not by_agent.keys() <= self.group_of.keys():
            for agent in by_agent:
                self.group(agent)

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one wrapped observation back into readable parts."""
        group = self.group(agent)
        Codec(group.space, "wrapped observation").read([observation], [agent])
        return self.describe_planes(agent, group.decode(observation))

    def describe_planes(self, agent: Hashable, planes: Planes) -> dict[str, Any]:
        """The readable parts of one information state."""
        group = self.group(agent)
        if self.options.pool == "none":
            heard = self._network.heard_by(self.agents.index(agent))
            senders = [self.agents[index] for index in heard]
        else:
            senders = ["pooled", *(f"pooled {n}" for n in range(2, len(group.feeds) + 1))]
        return group.layout.describe(planes, senders, self.agents)
