"""`make_vec`: many copies behind PettingZoo's parallel API, with a batch in place of each value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.senses import MASK
from fsc_wrappers.memory.team import TeamState
from fsc_wrappers.vector.copies import Copies, make_copies

ByAgent = dict[Any, Any]


class ParallelVectorMemory:
    """Every dict maps an agent to arrays with a leading axis of `num_envs`.

    A copy whose episode ends restarts within the same step. `infos` holds `playing` (who must act
    next, by agent) and, if the environment's infos hold masks, `action_mask`. After a step it also
    holds `ended` (a flag for each copy), and when any has, `final_obs`: the observations that the
    step reached, before the restart.

    >>> envs = make_vec("matiger", num_envs=1024, window=2)
    >>> envs.reset(seed=0)[0]["0"].shape
    (1024, 33)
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

    def reset(self, seed: int | None = None) -> tuple[ByAgent, dict[str, Any]]:
        """Restart every copy; each gets its own random stream from `seed`."""
        self.copies.reset(seed)
        return self._observe(self.copies.state), self._infos()

    def step(
        self, actions: Mapping[Any, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        """Step every copy. An agent's actions in copies where it is not playing are ignored."""
        step = self.copies.step(self._read(actions))
        infos = self._infos()
        infos["ended"] = np.zeros(self.num_envs, bool)
        if len(step.ended):
            infos["ended"][step.ended] = True
            infos["final_obs"] = self._observe(step.reached)
        return (
            self._observe(self.copies.state),
            self._by_agent(step.rewards),
            self._by_agent(step.terminated),
            self._by_agent(step.truncated),
            infos,
        )

    def close(self) -> None:
        """Release the environments."""
        self.copies.close()

    def _read(self, actions: Mapping[Any, Any]) -> list[Planes]:
        if actions.keys() != self.team.group_of.keys():
            for agent in actions:
                self.team.group(agent)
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
            observations |= {agent: _row(batch, row) for row, agent in enumerate(group.agents)}
        return {agent: observations[agent] for agent in self.possible_agents}

    def _by_agent(self, table: np.ndarray) -> ByAgent:
        return dict(zip(self.possible_agents, table.T.copy()))

    def _infos(self) -> dict[str, Any]:
        playing = self.copies.playing
        everyone = np.ones((self.num_envs, len(self.possible_agents)), bool)
        infos: dict[str, Any] = {
            "playing": self._by_agent(everyone if playing is None else playing)
        }
        for number, group in enumerate(self.team.groups):
            if group.senses.mask is None and (masks := self.copies.masks(number)) is not None:
                infos.setdefault(MASK, {}).update(zip(group.agents, masks.swapaxes(0, 1)))
        return infos


def _row(batch: Any, row: int) -> Any:
    if isinstance(batch, dict):
        return {key: _row(part, row) for key, part in batch.items()}
    return tuple(_row(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def make_vec(source: Any, num_envs: int = 1, **settings: Any) -> ParallelVectorMemory:
    """`num_envs` copies of `make(source, **settings)`."""
    return ParallelVectorMemory(make_copies(source, num_envs, **settings))
