"""Converts between a chain's policy tables and a `Policy` that can be played and saved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsc_baselines.exact import npg
from fsc_baselines.exact.model.chain import Chain
from fsc_baselines.exact.model.memories import WrapperMemory
from fsc_baselines.policies.policy import Policy
from fsc_baselines.policies.table import TableActor, table_keys
from fsc_wrappers import FiniteGame, JointMemory, Options

_BATCH = 65_536


@dataclass(frozen=True)
class Solution:
    """A table policy with its memory and each agent's exact value, as plain arrays."""

    options: Options
    values: np.ndarray
    states: Sequence[np.ndarray]
    tables: Sequence[np.ndarray]

    @property
    def value(self) -> float:
        """The mean over agents, which is the team's value if the reward is common."""
        return float(self.values.mean())

    @classmethod
    def of(
        cls,
        memory: WrapperMemory,
        views: Sequence[np.ndarray],
        tables: Sequence[np.ndarray],
        values: np.ndarray,
    ) -> Solution:
        """Key each agent's table by the information states that its views make."""
        states = [
            table_keys(memory.information_states(agent, own)) for agent, own in enumerate(views)
        ]
        return cls(memory.joint.options, values, states, tables)

    def policy(self, game: FiniteGame) -> Policy:
        """The policy that plays these tables."""
        memory = JointMemory(game.observation_spaces, game.action_spaces, self.options)
        actors = {
            agent: TableActor(memory.of(agent), states, table)
            for agent, states, table in zip(memory.agents, self.states, self.tables)
        }
        return Policy(memory, actors)


def wrapper_memory(chain: Chain) -> WrapperMemory:
    """The memory of a chain that was built from options."""
    memory = chain.graph.memory
    if not isinstance(memory, WrapperMemory):
        raise TypeError(f"the chain's memory is a {type(memory).__name__}, not a wrapper's")
    return memory


def tabulate(policy: Policy, chain: Chain, *, greedy: bool = False) -> list[np.ndarray]:
    """Any policy's action probabilities in every information state of a chain."""
    memory, tables = wrapper_memory(chain), []
    policy.check(memory.joint)
    for agent, (name, views) in enumerate(zip(policy.memory.agents, chain.graph.views)):
        parts = np.array_split(views, -(-chain.graph.shapes[agent][0] // _BATCH))
        states = (memory.information_states(agent, part) for part in parts if len(part))
        table = np.vstack([policy.actors[name].probabilities(own) for own in states])
        tables.append(npg.greedy(table) if greedy else table)
    return tables
