"""A joint policy together with the memory that it was made for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np

import fsc_wrappers as fsc
from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.senses import MASK
from fsc_wrappers.memory.team import Team
from fsc_wrappers.vector.copies import Copies
from fsc_wrappers.wrappers.common import SOLE_AGENT


class Actor(Protocol):
    """The policy of one or more agents of a group. Planes have one batch axis."""

    kind: ClassVar[str]

    def act(
        self, planes: Planes, masks: np.ndarray | None, rng: np.random.Generator, greedy: bool
    ) -> Planes:
        """An action for each information state."""

    def probabilities(self, planes: Planes) -> np.ndarray:
        """Shape (states, actions), for discrete actions counted as `Codec.number` counts them."""

    def arrays(self) -> dict[str, np.ndarray]:
        """All that a file must hold."""


class Policy:
    """A finite-state controller: `wrap` adds its memory, and `act` reads the result."""

    def __init__(self, team: Team, actors: Mapping[Any, Actor], seed: int | None = None) -> None:
        self.team = team
        self.actors = dict(actors)
        self.seed(seed)
        self._codecs = {id(g): Codec(g.space, "wrapped observation") for g in team.groups}

    @property
    def options(self) -> dict[str, Any]:
        """The memory options, as `wrap`, `make` and `make_vec` take them."""
        return dict(vars(self.team.options))

    def seed(self, seed: int | None) -> None:
        """Restart the random stream that `act` samples from."""
        # Not the stream that an environment gets from that seed, or actions would echo its dice.
        self.rng = np.random.default_rng(None if seed is None else [seed, 5])

    def wrap(self, env: Any) -> Any:
        """Give `env` the memory that this policy was trained with."""
        wrapped = fsc.wrap(env, **self.options)
        self.check(wrapped.team)
        return wrapped

    def check(self, team: Team) -> None:
        """Refuse an environment whose agents or spaces are not those that the policy knows."""
        if team.agents != self.team.agents:
            raise ValueError(
                f"the policy is for the agents {self.team.agents[:20]}, but the environment has "
                f"{team.agents[:20]}"
            )
        for agent in team.agents:
            if team.group(agent).senses.signature != self.team.group(agent).senses.signature:
                raise ValueError(
                    f"agent {agent!r}: the policy is for observations in "
                    f"{self.team.observation_spaces[agent]} and actions in "
                    f"{self.team.action_spaces[agent]}, but the environment has "
                    f"{team.observation_spaces[agent]} and {team.action_spaces[agent]}"
                )

    def act(self, observations: Any, *, greedy: bool = False, infos: Any = None) -> Any:
        """Actions by agent for observations by agent, sampled unless `greedy`.

        For a Gymnasium environment, give the observation alone and get the action alone. Pass
        the environment's `infos` if its action masks are there.
        """
        if self.team.agents == [SOLE_AGENT] and not _is_keyed(observations):
            by_agent = self.act(
                {SOLE_AGENT: observations}, greedy=greedy, infos={SOLE_AGENT: infos}
            )
            return by_agent[SOLE_AGENT]
        alike: dict[int, list[Hashable]] = {}
        for agent in observations:
            self.team.group(agent)
            alike.setdefault(id(self.actors[agent]), []).append(agent)
        actions: dict[Hashable, Any] = {}
        for agents in alike.values():
            group = self.team.group(agents[0])
            codec = self._codecs[id(group)]
            batch = codec.write(codec.read([observations[agent] for agent in agents], agents))
            holders = observations if group.senses.mask else infos or {}
            masks = _masks([holders.get(agent) for agent in agents], group.senses.action)
            chosen = self.actors[agents[0]].act(group.decode(batch), masks, self.rng, greedy)
            actions.update(zip(agents, group.senses.action.write_each(chosen)))
        return {agent: actions[agent] for agent in observations}

    def act_in(self, copies: Copies, *, greedy: bool = False) -> list[Planes]:
        """The actions of every agent in every copy, as `Copies.step` takes them."""
        actions = []
        for number, (group, state) in enumerate(zip(copies.team.groups, copies.state.groups)):
            planes, masks = group.planes(state), copies.masks(number)
            actors = [self.actors[agent] for agent in group.agents]
            is_shared = all(actor is actors[0] for actor in actors)
            seats = [slice(None)] if is_shared else [slice(i, i + 1) for i in range(len(actors))]
            chosen = []
            for actor, seat in zip(actors, seats):
                seen = tuple(rows_of(plane, seat) for plane in planes)
                allowed = None if masks is None else rows_of(masks, seat)
                chosen.append(actor.act(seen, allowed, self.rng, greedy))
            actions.append(seat_together(chosen, copies.num_envs))
        return actions


def rows_of(plane: np.ndarray, seat: slice) -> np.ndarray:
    """Some agents of a plane of shape (copies, agents, width), as one batch."""
    return plane[:, seat].reshape(-1, plane.shape[-1])


def seat_together(chosen: list[Planes], copies: int) -> Planes:
    """Undo `rows_of`, given the planes of each seat in turn."""
    return tuple(
        np.concatenate([part.reshape(copies, -1, part.shape[-1]) for part in parts], axis=1)
        for parts in zip(*chosen)
    )


def _is_keyed(observations: Any) -> bool:
    return isinstance(observations, Mapping) and SOLE_AGENT in observations


def _masks(holders: list[Any], action: Codec) -> np.ndarray | None:
    if not any(holder and MASK in holder for holder in holders):
        return None
    free = np.ones(action.sizes.sum(), bool)
    masks = [np.hstack(holder[MASK]) if holder and MASK in holder else free for holder in holders]
    return np.asarray(np.array(masks) != 0)
