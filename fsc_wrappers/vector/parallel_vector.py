"""Many copies behind PettingZoo's parallel API, with a batch in place of each value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.nests import map_arrays
from fsc_wrappers.memory.senses import MASK
from fsc_wrappers.memory.team import ByAgent, TeamState
from fsc_wrappers.vector.copies import Copies


class ParallelVectorMemory:
    """Every dict maps an agent to arrays with a leading axis of `num_envs`.

    A copy whose episode ends restarts within the same step. `infos` holds:

    - `playing`: by agent, the copies where it must act next.
    - `action_mask`: by agent, if the environment's infos hold masks.
    - `env_infos`: each copy's own infos, unless it is a batched game.
    - `ended`, after a step: a flag for each copy. If any is set, `final_obs` and `final_info` hold
      what the step reached, before the restart.
    """

    def __init__(self, copies: Copies) -> None:
        self.copies = copies
        self.team = copies.team
        self.num_envs = copies.num_envs
        self.possible_agents = self.team.agents

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        """The space of one copy's observation."""
        return self.team.group(agent).space

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        """The space of one copy's action."""
        self.team.group(agent)
        return self.team.action_spaces[agent]

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one copy's observation back into readable parts."""
        return self.team.describe(agent, observation)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, dict[str, Any]]:
        """Restart every copy; each gets its own random stream from `seed`."""
        self.copies.reset(seed, None if options is None else [options] * self.num_envs)
        return self._observe(self.copies.state), self._infos()

    def step(
        self, actions: Mapping[Any, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        """Step every copy. Where an agent is not playing, any action of its space will do."""
        step = self.copies.step(self._read(actions))
        infos = self._infos()
        infos["ended"] = np.zeros(self.num_envs, bool)
        if len(step.ended):
            infos["ended"][step.ended] = True
            infos["final_obs"] = self._observe(step.reached)
            if step.infos is not None:
                infos["final_info"] = step.infos
        return (
            self._observe(self.copies.state),
            self._by_agent(step.rewards),
            self._by_agent(step.terminated),
            self._by_agent(step.truncated),
            infos,
        )

    def render(self) -> list[Any]:
        """What each copy renders."""
        return self.copies.simulator.render()

    def close(self) -> None:
        """Release the environments."""
        self.copies.close()

    def _read(self, actions: Mapping[Any, Any]) -> list[Planes]:
        if actions.keys() != self.team.group_of.keys():
            self.team.check_agents(actions)
            missing = next(agent for agent in self.possible_agents if agent not in actions)
            raise ValueError(f"agent {missing!r} has no actions")
        moves = []
        for group in self.team.groups:
            codec = group.senses.action
            each = [codec.read_batch(actions[a], self.num_envs, a) for a in group.agents]
            moves.append(tuple(np.stack(planes, axis=1) for planes in zip(*each)))
        return moves

    def _observe(self, state: TeamState) -> ByAgent:
        observations: ByAgent = {}
        for group, planes in zip(self.team.groups, state.groups):
            # With agents first, each agent's batch is one unbroken array.
            turned = GroupState._make(tuple(x.swapaxes(0, 1) for x in part) for part in planes)
            batch = group.observe(turned)
            observations |= {
                agent: map_arrays(itemgetter(row), batch) for row, agent in enumerate(group.agents)
            }
        return {agent: observations[agent] for agent in self.possible_agents}

    def _by_agent(self, table: np.ndarray) -> ByAgent:
        return dict(zip(self.possible_agents, table.T.copy()))

    def _infos(self) -> dict[str, Any]:
        playing = self.copies.playing
        everyone = np.ones((self.num_envs, len(self.possible_agents)), bool)
        infos: dict[str, Any] = {
            "playing": self._by_agent(everyone if playing is None else playing)
        }
        if self.copies.infos is None:
            return infos
        infos["env_infos"] = self.copies.infos
        for number, group in enumerate(self.team.groups):
            if given := self.copies.info_masks(number):
                size = len(group.agents)
                for row, agent in enumerate(group.agents):
                    rows = range(row, size * self.num_envs, size)
                    masks = _stack([given.get(at) for at in rows], next(iter(given.values())))
                    infos.setdefault(MASK, {})[agent] = masks
        return infos


def _stack(masks: list[Any], example: Any) -> Any:
    """Masks as one batch, in which a missing one allows everything."""
    if isinstance(example, tuple):
        return tuple(_stack([x and x[at] for x in masks], part) for at, part in enumerate(example))
    return np.array([np.ones_like(example) if mask is None else mask for mask in masks])
