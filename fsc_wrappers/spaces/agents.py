"""The spaces of every agent, and the groups of agents that are stepped as one array."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.arrays import Arrays, spread
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.masks import MASK, MaskCodec
from fsc_wrappers.spaces.regrouping import Regrouping
from fsc_wrappers.spaces.signals import Signals
from fsc_wrappers.spaces.unsized import UnsizedParts, as_objects

ByAgent = dict[Any, Any]
Spaces = Mapping[Any, spaces.Space[Any]]


class AgentSpaces:
    """One agent's codecs, with what no memory holds set apart from the rest of its observation.

    An observation's arrays are those of `observation`, then one for any `unsized` parts, and then
    those of any `mask`. `action` and `masks` include the signal, if there are `signals`.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        owner: Hashable,
        signals: int = 0,
    ) -> None:
        self.mask: Codec | None = None
        self._inner_key: str | None = None
        self._unsized = UnsizedParts(observation_space)
        self.unsized, observation_space = self._unsized.spaces, self._unsized.rest
        if isinstance(observation_space, spaces.Dict):
            rest = [item for item in observation_space.spaces.items() if item[0] != MASK]
            if MASK in observation_space.spaces:
                self.mask = Codec(observation_space[MASK], MASK, owner)
                observation_space = spaces.Dict(rest)
            if (self.mask or self.unsized) and [key for key, _ in rest] == ["observation"]:
                self._inner_key, observation_space = rest[0]
        self.is_plain = not (self.mask or self.unsized)
        self.observation = Codec(observation_space, "observation", owner)
        self.signals = Signals(Codec(action_space, "action", owner), signals)
        self.action = self.signals.action
        self.masks = MaskCodec(self.action)
        codecs = (self.observation, self.action, self.mask)
        self.signature = (self._inner_key, *(x and x.signature for x in codecs), *self.unsized)
        # What an absent agent is taken to see and do. It is never recorded.
        self.absent_action = self.action.nearest(0)
        self.absent_observation = self.observation.nearest(0)
        self.absent_observation += (np.full(len(self.unsized), None),) if self.unsized else ()
        self.absent_observation += self.mask.nearest(1) if self.mask else ()

    def read(self, observations: Sequence[Any], owners: Sequence[Hashable]) -> Arrays:
        """`Codec.read` for observations."""
        if self.is_plain:
            return self.observation.read(observations, owners)
        parts = [self._split(x, owners[i % len(owners)]) for i, x in enumerate(observations)]
        rest, unsized, masks = zip(*parts)
        arrays = self.observation.read(rest, owners)
        arrays += (as_objects(unsized),) if self.unsized else ()
        return arrays + (self.mask.read(masks, owners) if self.mask else ())

    def read_batch(self, nest: Any, copies: int, owner: Hashable) -> Arrays:
        """`Codec.read_batch` for a batch of observations, as Gymnasium's vectors give it."""
        rest, unsized, masks = self._split(nest, owner)
        arrays = self.observation.read_batch(rest, (copies,), owner)
        arrays += (as_objects(unsized).T,) if self.unsized else ()
        return arrays + (self.mask.read_batch(masks, (copies,), owner) if self.mask else ())

    def flatten(self, nest: Any, batch: tuple[int, ...]) -> Arrays:
        """`Codec.flatten` for observations that have no unsized part."""
        rest, _, masks = self._split(nest, None)
        arrays = self.observation.flatten(rest, batch)
        return arrays + (self.mask.flatten(masks, batch) if self.mask else ())

    def read_masks(self, masks: Sequence[Any], owners: Sequence[Hashable]) -> np.ndarray:
        """`MaskCodec.read` for masks of the whole action, or of the action without its signal."""
        try:
            return self.masks.read(masks, owners)
        except ValueError:
            if not self.signals.count:
                raise
        return np.asarray(self.signals.flags(MaskCodec(self.signals.bare).read(masks, owners)))

    def _split(self, observation: Any, owner: Hashable) -> tuple[Any, list[Any], Any]:
        unsized: list[Any] = []
        if self.unsized:
            observation, unsized = self._unsized.split(observation, owner)
        for key in filter(None, (self.mask and MASK, self._inner_key)):
            if not hasattr(observation, "keys") or key not in observation:
                raise ValueError(f"agent {owner!r}: observation needs the key {key!r}")
        rest = observation[self._inner_key] if self._inner_key else observation
        return rest, unsized, self.mask and observation[MASK]


class Group:
    """Agents with the same spaces. Their arrays have shape (*copies, agents, width)."""

    def __init__(
        self, everyone: Sequence[Hashable], positions: list[int], own: AgentSpaces
    ) -> None:
        self.agents = [everyone[position] for position in positions]
        self.positions = np.array(positions)
        self.spaces = own
        read_observations = own.observation.read if own.is_plain else own.read
        self.observations = _Reader(self.agents, read_observations, own.absent_observation)
        self.actions = _Reader(self.agents, own.action.read, own.absent_action)


class _Reader:
    """Reads one kind of value from dicts by agent. An agent that is left out gets `absent`."""

    def __init__(self, agents: list[Any], read: Callable[..., Arrays], absent: Arrays) -> None:
        self._agents = agents
        self._read = read
        self._absent = absent
        self._pick = itemgetter(*agents) if len(agents) > 1 else None

    def one(self, by_agent: Mapping[Any, Any]) -> Arrays:
        """Arrays of shape (agents, width)."""
        try:
            values = self._pick(by_agent) if self._pick else (by_agent[self._agents[0]],)
        except KeyError:
            return self._with_gaps([by_agent])
        return self._read(values, self._agents)

    def many(self, copies: Sequence[Mapping[Any, Any]]) -> Arrays:
        """Arrays of shape (copies, agents, width)."""
        try:
            values = [by_agent[agent] for by_agent in copies for agent in self._agents]
        except KeyError:
            arrays = self._with_gaps(copies)
        else:
            arrays = self._read(values, self._agents)
        return tuple([x.reshape(len(copies), len(self._agents), -1) for x in arrays])

    def _with_gaps(self, copies: Sequence[Mapping[Any, Any]]) -> Arrays:
        is_given = np.array([agent in each for each in copies for agent in self._agents])
        arrays = tuple([np.tile(x, (len(is_given), 1)) for x in self._absent])
        given = [(x, each[x]) for each in copies for x in self._agents if x in each]
        if not given:
            return arrays
        owners, values = zip(*given)
        return spread(self._read(values, owners), is_given, arrays)


class JointSpaces:
    """The agents of an environment, in groups with the same spaces.

    Args:
        observation_spaces: The space of each agent, in the order of `possible_agents`.
        action_spaces: Likewise. They are kept as `bare_action_spaces`.
        signals: The number of symbols that each action also chooses among.

    >>> two, three = spaces.Discrete(2), spaces.Discrete(3)
    >>> joint = JointSpaces({"a": two, "b": three, "c": two}, dict.fromkeys("abc", two))
    >>> [group.agents for group in joint.groups]
    [['a', 'c'], ['b']]
    >>> joint.groups[0].observations.one({"a": 1, "b": 2, "c": 0})  # (agents, width)
    (array([[1],
           [0]]),)
    """

    def __init__(self, observation_spaces: Spaces, action_spaces: Spaces, signals: int = 0) -> None:
        self.agents: list[Any] = list(observation_spaces)
        if not self.agents:
            raise ValueError("the environment has no possible_agents")
        self.observation_spaces = dict(observation_spaces)
        self.action_spaces = self.bare_action_spaces = dict(action_spaces)
        self.signals = signals
        self.positions = {agent: position for position, agent in enumerate(self.agents)}
        by_identity: dict[Hashable, AgentSpaces] = {}
        by_value: dict[Hashable, AgentSpaces] = {}
        self.of_agent: list[AgentSpaces] = []  # one object for agents with equal spaces
        for agent, space in observation_spaces.items():
            key = id(space), id(action_spaces[agent])
            if key not in by_identity:
                own = AgentSpaces(space, action_spaces[agent], agent, signals)
                by_identity[key] = by_value.setdefault(own.signature, own)
            self.of_agent.append(by_identity[key])
        if signals:  # each agent samples from its own random stream
            each = (copy.deepcopy(own.action.space) for own in self.of_agent)
            self.action_spaces = dict(zip(self.agents, each))
        alike: dict[AgentSpaces, list[int]] = {}
        for position, own in enumerate(self.of_agent):
            alike.setdefault(own, []).append(position)
        self.regroup(list(alike.values()))

    def regroup(self, partition: list[list[int]]) -> None:
        """Use finer groups, given as the positions of their agents."""
        self.partition = partition
        self.groups = [Group(self.agents, x, self.of_agent[x[0]]) for x in self.partition]
        self.group_numbers = [0] * len(self.agents)
        for number, positions in enumerate(self.partition):
            for position in positions:
                self.group_numbers[position] = number

    def without_signals(self) -> JointSpaces:
        """The environment's own spaces, in the same groups."""
        if not self.signals:
            return self
        bare = JointSpaces(self.observation_spaces, self.bare_action_spaces)
        bare.regroup(self.partition)
        return bare

    def bare_actions(self, actions: Mapping[Any, Any]) -> Any:
        """Actions by agent, or batches of them, as the environment takes them."""
        if not self.signals:
            return actions
        return {
            x: self.of_agent[self.positions[x]].signals.bare_value(u) for x, u in actions.items()
        }

    def converted(
        self, actions: Sequence[Arrays], other: JointSpaces, regroup: Regrouping
    ) -> Sequence[Arrays]:
        """Actions by group, as `other` has them. `regroup` leads from these groups to its own."""
        actions = regroup(actions)
        if other.signals == self.signals:
            return actions
        ours = (self.of_agent[positions[0]].signals for positions in other.partition)
        each = zip(other.groups, ours, actions)
        return [group.spaces.signals.join(*own.split(arrays)) for group, own, arrays in each]

    @property
    def unsized(self) -> list[str]:
        """The keys of the parts of any agent's observation that have no fixed size."""
        return list(dict.fromkeys(key for group in self.groups for key in group.spaces.unsized))

    def position(self, agent: Hashable) -> int:
        """Where `agent` stands in `agents`. It may be given by its `str`, as JSON gives it."""
        position = self.positions.get(agent, self._by_name.get(str(agent)))
        if position is None:
            raise self._unknown(agent)
        return position

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {str(agent): position for agent, position in self.positions.items()}

    def check_agents(self, agents: Any) -> None:
        """Refuse a list of agents, or a dict by agent, that names one who does not exist."""
        for agent in agents:
            if agent not in self.positions:
                raise self._unknown(agent)

    def _unknown(self, agent: Hashable) -> ValueError:
        return ValueError(f"unknown agent {agent!r}; the agents are {self.agents[:20]}")
