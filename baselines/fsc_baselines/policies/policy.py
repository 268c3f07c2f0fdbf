"""A joint policy together with the memory that it was made for."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

import fsc_wrappers as fsc
from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers.encodings import encodings_for
from fsc_wrappers.envs import SOLE_AGENT
from fsc_wrappers.spaces import Arrays, mask_in


class Actor(Protocol):
    """The policy of one or more alike agents. Results have a row for each information state."""

    kind: ClassVar[str]

    def act(
        self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator | None
    ) -> Arrays:
        """Sample allowed actions. Without `rng`, take the likeliest."""

    def probabilities(self, states: Arrays) -> np.ndarray:
        """Shape (states, actions), for discrete actions as `Codec.index` counts them."""

    def snapshot(self) -> Snapshot:
        """All that a file must hold."""


class Policy:
    """A finite-state controller: `wrap` adds its memory, and `act` reads the result.

    Args:
        memory: The memory of all the agents.
        actors: The actor of each agent. Agents may share one.
        seed: Seeds the actions.

    Example:
        >>> policy = fsc_baselines.load(fsc_baselines.train("mabc", total_timesteps=1000).out)
        >>> observations, infos = policy.wrap(fsc.make_game("mabc")).reset(seed=0)
        >>> list(policy.act(observations))
        ['0', '1']
    """

    def __init__(
        self, memory: fsc.JointMemory, actors: Mapping[Any, Actor], seed: int | None = None
    ) -> None:
        self.memory = memory
        self.actors = dict(actors)
        self.sharing = ParameterSharing(memory, [self.actors[x] for x in memory.agents])
        self.distinct_actors = [self.actors[memory.agents[x[0]]] for x in self.sharing.agents]
        self.seed(seed)

    @property
    def options(self) -> dict[str, Any]:
        """The memory options, as `wrap`, `make` and `make_vec` take them."""
        return dict(vars(self.memory.options))

    def seed(self, seed: int | None) -> None:
        """Restart, from `seed`, the random stream that `act` samples from."""
        # Not the stream that an environment gets from that seed, or actions would echo its dice.
        self.rng = np.random.default_rng(None if seed is None else [seed, 5])

    def wrap(self, env: Any) -> Any:
        """`env` with the memory that this policy was trained with."""
        wrapped = fsc.wrap(env, **self.options)
        self.check(wrapped.memory)
        return wrapped

    def check(self, memory: fsc.JointMemory) -> None:
        """Refuse a `memory` whose agents or spaces are not those that the policy knows."""
        own, other = self.memory.spaces, memory.spaces
        if [*map(self._position, other.agents)] != list(range(len(own.agents))):
            raise ValueError(
                f"the policy is for the agents {own.agents[:20]}, but the environment has "
                f"{other.agents[:20]}"
            )
        for agent, name, *pair in zip(own.agents, other.agents, own.of_agent, other.of_agent):
            if pair[0].signature != pair[1].signature:
                raise ValueError(
                    f"agent {name!r}: the policy is for observations in "
                    f"{own.observation_spaces[agent]} and actions in {own.action_spaces[agent]}, "
                    f"but the environment has {other.observation_spaces[name]} and "
                    f"{other.action_spaces[name]}"
                )

    def _position(self, key: Hashable) -> int | None:
        with contextlib.suppress(ValueError):
            return self.memory.spaces.position(key)
        return None

    def act(
        self, observations: Any, *, greedy: bool = False, infos: Any = None, masks: Any = None
    ) -> Any:
        """Choose actions in one wrapped environment.

        Args:
            observations: The wrapped observations by agent. For a Gymnasium environment, its
                observation, which may be a team's tuple.
            greedy: Take the likeliest action. Otherwise actions are sampled.
            infos: The environment's infos, if its action masks are there.
            masks: The masks by agent, if they come from elsewhere, such as `action_masks()`.

        Returns:
            The actions by agent. For a Gymnasium environment, its action.
        """
        agents = self.memory.agents
        is_keyed = isinstance(observations, Mapping)
        if agents == [SOLE_AGENT] and not (is_keyed and SOLE_AGENT in observations):
            observations, infos, masks = ({SOLE_AGENT: x} for x in (observations, infos, masks))
            return self._act(observations, infos, masks, greedy)[SOLE_AGENT]
        masks = mask_in(infos) if masks is None else masks  # a Gymnasium team has one info
        if not isinstance(masks, Mapping):
            masks = dict(zip(agents, () if masks is None else masks))
        if is_keyed:
            return self._act(observations, infos or {}, masks, greedy)
        if len(observations) != len(agents):
            raise ValueError(f"act() needs an observation for each of the agents {agents[:20]}")
        return tuple(self._act(dict(zip(agents, observations)), {}, masks, greedy).values())

    def _act(self, observations: Any, infos: Any, masks: Any, greedy: bool) -> dict[Any, Any]:
        # PettingZoo allows keys that are no agents, such as "common".
        positions = {key: at for key in observations if (at := self._position(key)) is not None}
        if observations and not positions:
            self.memory.spaces.check_agents(observations)
        alike: dict[tuple[int, int], list[Hashable]] = {}
        for agent, at in positions.items():
            key = self.sharing.actor_of[at], self.memory.spaces.group_numbers[at]
            alike.setdefault(key, []).append(agent)
        actions = dict.fromkeys(positions)
        for (actor, group), agents in alike.items():
            spaces = self.memory.groups[group].spaces
            states = self._encodings[group].decode([observations[x] for x in agents], agents)
            holders = observations if spaces.mask else infos
            given = [mask_in(holders.get(x)) if masks.get(x) is None else masks[x] for x in agents]
            flags = None
            if spaces.masks.width and any(mask is not None for mask in given):
                flags = spaces.masks.read(given, agents)
                spaces.masks.check(flags, agents)
            chosen = self.distinct_actors[actor].act(states, flags, None if greedy else self.rng)
            actions.update(zip(agents, spaces.action.write_each(chosen)))
        return actions

    @cached_property
    def _encodings(self) -> list[fsc.Encoding]:
        return encodings_for(self.memory)

    def act_batch(
        self, state: fsc.JointState, masks: Masks, *, greedy: bool = False
    ) -> Sequence[Arrays]:
        """Choose actions in every copy of a `BatchedMemory`.

        Args:
            state: Its `state`.
            masks: Its `action_masks()`.
            greedy: Take the likeliest action. Otherwise actions are sampled.

        Returns:
            For each group, arrays of shape (copies, its agents, width), as its `step` takes them.
        """
        each = zip(self.distinct_actors, self.sharing.states(state), self.sharing.masks(masks))
        rng = None if greedy else self.rng
        return self.sharing.actions([actor.act(own, flags, rng) for actor, own, flags in each])
