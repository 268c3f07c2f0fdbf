"""A joint policy together with the memory that it was made for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

import fsc_wrappers as fsc
from fsc_baselines.policies import fitting
from fsc_baselines.policies.controller import Controller
from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.policies.perceptron import PerceptronActor, is_perceptron
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers.encodings import encodings_for
from fsc_wrappers.envs import SOLE_AGENT
from fsc_wrappers.spaces import Arrays, map_arrays, mask_in
from fsc_wrappers.wrappers import check_has_no_memory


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


def without_torch(actor: Actor, memory: fsc.AgentMemory) -> Actor:
    """`actor` as `load` would give it: an MLP becomes plain arrays, and any other stays."""
    if actor.kind != PerceptronActor.kind or isinstance(actor, PerceptronActor):
        return actor
    arrays = actor.snapshot()
    return PerceptronActor(memory, arrays) if is_perceptron(arrays) else actor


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
        self._other_teams: list[Policy] = []  # of other sizes, which `wrap` has met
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
        """`env` with the memory that this policy was trained with.

        One that already has that memory is returned as it is, and one with another is refused.
        Its team may have another size if `for_team` allows that.
        """
        own = getattr(env, "memory", None)
        try:
            wrapped = fsc.wrap(env, **self.options)
            fitted = self.for_team(wrapped.memory)
        except (ValueError, TypeError):
            if not isinstance(own, fsc.JointMemory):
                check_has_no_memory(env)
                raise
            wrapped, fitted = env, self.for_team(own)
        if fitted is not self:
            self._other_teams = [
                fitted,
                *(x for x in self._other_teams if x.actors.keys() != fitted.actors.keys()),
            ]
        return wrapped

    def check(self, env: Any) -> None:
        """Refuse a wrapped `env`, or a memory, unless its information states are this policy's."""
        memory = getattr(env, "memory", env)
        if not isinstance(memory, fsc.JointMemory):
            raise ValueError(f"{env} has no memory: give it this policy's, with policy.wrap(env)")
        fitting.check_same(self.memory, memory)

    def for_team(self, memory: fsc.JointMemory) -> Policy:
        """This policy for the agents of `memory`, who may be more or fewer than its own.

        A team of another size needs information states that do not depend on it: no `agent_id`,
        and `pool` or `max_neighbours` if anything is shared. Alike agents need one actor.
        """
        own = self.memory
        if fitting.has_same_agents(own, memory) or len(own.agents) == len(memory.agents):
            self.check(memory)
            return self
        forms = [fitting.form_of(x) for x in own.groups]
        actors = {
            (forms[at], self.actors[x]) for x, at in zip(own.agents, own.spaces.group_numbers)
        }
        by_form, wanted = dict(actors), [fitting.form_of(x) for x in memory.groups]
        if len(by_form) < len(actors) or not by_form.keys() >= set(wanted):
            cause = (
                "For a team of another size, train one network for alike agents with "
                "agent_id=False, and with pool or max_neighbours if they share"
            )
            known = {x.spaces.signature for x in own.groups}
            if any(x.spaces.signature not in known for x in memory.groups):
                cause = "Their observation or action spaces differ too"
            raise ValueError(
                f"the policy is for the agents {own.agents[:20]}, but the environment has "
                f"{memory.agents[:20]}. {cause}"
            )
        fitting.check_same(memory.with_options(own.options), memory)
        each = zip(memory.agents, memory.spaces.group_numbers)
        return Policy(memory, {agent: by_form[wanted[at]] for agent, at in each})

    def on_channel(self, **changes: Any) -> Policy:
        """This policy with another `delay` or `drop`, or `neighbours` with the same slots."""
        for name in changes.keys() - {"delay", "drop", "neighbours"}:
            raise TypeError(f"only delay, drop and neighbours can change, and not {name}")
        memory = self.memory.with_options(replace(self.memory.options, **changes))
        for agent in memory.agents if "neighbours" in changes else ():
            if fitting.form_of(memory.of(agent)) != fitting.form_of(self.memory.of(agent)):
                raise ValueError(f"with these neighbours, agent {agent!r} would have other slots")
        return Policy(memory, self.actors)

    def controller(self, agent: Hashable = SOLE_AGENT) -> Controller:
        """`agent` alone, with its own memory. A single agent needs no name."""
        own = self.memory.agents[self.memory.spaces.position(agent)]
        return Controller(self.memory, own, self.actors[own], self.rng.spawn(1)[0])

    def act(
        self, observations: Any, *, greedy: bool = False, infos: Any = None, masks: Any = None
    ) -> Any:
        """Choose actions in a wrapped environment, or in a vector of them.

        Args:
            observations: The wrapped observations by agent. For a Gymnasium environment, its
                observation, which may be a team's tuple. Each may have a leading axis of copies.
            greedy: Take the likeliest action. Otherwise actions are sampled.
            infos: The environment's infos, if its action masks are there.
            masks: The masks by agent, if they come from elsewhere, such as `action_masks()`.

        Returns:
            The actions by agent. For a Gymnasium environment, its action. Batches give batches.
        """
        if (player := self._team_for(observations)) is not self:
            player.rng = self.rng
            return player.act(observations, greedy=greedy, infos=infos, masks=masks)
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

    def _team_for(self, observations: Any) -> Policy:
        """Of this policy and its forms for other teams, the one that knows most of these agents."""
        if not self._other_teams:
            return self
        teams = [*self._other_teams, self]
        if isinstance(observations, Mapping):
            return max(teams, key=lambda x: (len(x.actors.keys() & observations), -len(x.actors)))
        return next((x for x in teams if len(x.actors) == len(observations)), self)

    def _act(self, observations: Any, infos: Any, masks: Any, greedy: bool) -> dict[Any, Any]:
        # PettingZoo allows keys that are no agents, such as "common".
        positions = {x: fitting.position_of(self.memory, x) for x in observations}
        alike: dict[tuple[int, int], list[Hashable]] = {}
        for agent, at in positions.items():
            if at is not None:
                key = self.sharing.actor_of[at], self.memory.spaces.group_numbers[at]
                alike.setdefault(key, []).append(agent)
        if observations and not alike:
            self.memory.spaces.check_agents(observations)
        actions = {agent: None for agent, at in positions.items() if at is not None}
        for (actor, group), agents in alike.items():
            spaces, encoding = self.memory.groups[group].spaces, self._encodings[group]
            seen, holders = (
                [observations[x] for x in agents],
                observations if spaces.mask else infos,
            )
            given = [mask_in(holders.get(x)) if masks.get(x) is None else masks[x] for x in agents]
            owners, flags = agents, None
            if batch := encoding.batch_shape(seen[0]):
                each = [encoding.decode_batch(own, agent) for own, agent in zip(seen, agents)]
                if len({len(arrays[0]) for arrays in each}) > 1:
                    raise ValueError(f"agents {agents[:20]} have batches of different sizes")
                states = tuple(map(np.concatenate, zip(*each)))
                owners = [agent for agent in agents for _ in range(batch[0])]
                given = [row for mask in given for row in _rows(mask, batch[0])]
            else:
                states = encoding.decode(seen, agents)
            if spaces.masks.width and any(mask is not None for mask in given):
                flags = spaces.read_masks(given, owners)
                spaces.masks.check(flags, owners)
            chosen = self.distinct_actors[actor].act(states, flags, None if greedy else self.rng)
            if batch:
                by_agent = zip(*[np.split(x, len(agents)) for x in chosen])
                actions.update(zip(agents, map(spaces.action.write, by_agent)))
            else:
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


def _rows(mask: Any, copies: int) -> list[Any]:
    """A batch of masks, in which a part may be None, as a mask for each copy."""
    if mask is None or isinstance(mask, np.ndarray | list):
        return [None] * copies if mask is None else list(mask)
    return [map_arrays(lambda x: x if x is None else x[row], mask) for row in range(copies)]  # noqa: B023
