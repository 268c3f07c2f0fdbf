"""Many copies behind PettingZoo's parallel API, with a batch in place of each value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fsc_wrappers.memory.joint import JointState
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.masks import MASK
from fsc_wrappers.vector.batched_memory import BatchedMemory
from fsc_wrappers.wrappers import batches
from fsc_wrappers.wrappers.base import AgentsWrapper


class ParallelVectorMemory(AgentsWrapper):
    """Every dict maps an agent to arrays with a leading axis of `num_envs`.

    A copy whose episode ends restarts within the same step. `infos` holds:

    - `playing`: by agent, the copies where it must act next.
    - `action_mask`: by agent, if the environment has masks outside its observations.
    - `env_infos`: each copy's own infos, or a batched simulator's as arrays. Games have none.
    - `ended`, after a step: a flag for each copy. If any is set, `final_obs` and `final_info` hold
      what the step reached, before the restart.

    Args:
        copies: The copies with their memory. `make_vec` builds both.

    >>> import fsc_wrappers as fsc
    >>> envs = fsc.make_vec("mabc", 3)
    >>> _ = envs.reset(seed=0)
    >>> envs.step({"0": [0, 0, 1], "1": [1, 0, 1]})[1]["0"]  # agent 0's reward in each copy
    array([1., 0., 0.])
    """

    def __init__(self, copies: BatchedMemory) -> None:
        self.copies = copies
        self.num_envs = copies.num_envs
        self.possible_agents = copies.memory.agents
        self._use(copies.memory)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, dict[str, Any]]:
        """Restart every copy with `options`. Each gets its own random stream from `seed`."""
        self.copies.reset(seed, None if options is None else [options] * self.num_envs)
        return self._encode(self.copies.state), self._infos()

    def step(
        self, actions: Mapping[Any, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, dict[str, Any]]:
        """Play each agent's batch of `actions`. Where it is not playing, any number will do."""
        joint = self.memory.spaces
        if actions.keys() != joint.positions.keys():
            joint.check_agents(actions)
            missing = next(agent for agent in self.possible_agents if agent not in actions)
            raise ValueError(f"agent {missing!r} has no actions")
        step = self.copies.step(
            batches.read_actions(joint, actions, self.num_envs, self.copies.playing)
        )
        infos = self._infos()
        infos["ended"] = np.zeros(self.num_envs, bool)
        if len(step.ended):
            infos["ended"][step.ended] = True
            infos["final_obs"] = self._encode(step.next_state)
            if step.infos is not None:
                infos["final_info"] = step.infos
        return (
            self._encode(self.copies.state),
            self._by_agent(step.rewards),
            self._by_agent(step.terminated),
            self._by_agent(step.truncated),
            infos,
        )

    def render(self) -> list[Any]:
        """What each copy renders."""
        return self.copies.env.render()

    def close(self) -> None:
        """Release the environments."""
        self.copies.close()

    def _encode(self, state: JointState) -> ByAgent:
        return batches.encode_batches(self.memory.spaces, self.encodings, state)

    def _by_agent(self, table: np.ndarray) -> ByAgent:
        return dict(zip(self.possible_agents, table.T.copy()))

    def _infos(self) -> dict[str, Any]:
        playing = self.copies.playing
        everyone = np.ones((self.num_envs, len(self.possible_agents)), bool)
        infos: dict[str, Any] = {
            "playing": self._by_agent(everyone if playing is None else playing)
        }
        if (own := self.copies.infos or self.copies.env.batched_infos()) is not None:
            infos["env_infos"] = own
        for group, masks in zip(self.memory.spaces.groups, self.copies.action_masks(checked=False)):
            if masks is not None and group.spaces.mask is None:
                for row, agent in enumerate(group.agents):
                    infos.setdefault(MASK, {})[agent] = group.spaces.masks.write(masks[:, row])
        return infos
