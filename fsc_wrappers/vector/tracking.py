"""How a memory's state follows what a `BatchedEnv` gives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.arrays import Arrays, spread
from fsc_wrappers.spaces.namespaces import NUMPY, namespace
from fsc_wrappers.spaces.regrouping import Regrouping
from fsc_wrappers.vector.batched_env import Timestep

STOPPED = JointState([], ())


class Tracker:
    """Keeps the `state` of a `memory`, given arrays in the groups of agents `partition`."""

    def __init__(self, memory: JointMemory, partition: list[list[int]]) -> None:
        self.memory = memory
        self.state = STOPPED
        self._regroup = Regrouping(partition, memory.spaces.partition)

    def begin(self, observations: Sequence[Arrays]) -> None:
        """Start every copy."""
        self.state = self.memory.initial(self._regroup(observations))

    def restart(self, rows: np.ndarray, observations: Sequence[Arrays]) -> None:
        """Start the copies `rows`, given their first observations alone."""
        each = zip(self._regroup(observations), self.state.groups)
        first = [spread(arrays, rows, own.observation) for arrays, own in each]
        is_new = np.zeros(len(first[0][0]), bool)
        is_new[rows] = True
        self.state = self.memory.restart(self.state, namespace(first[0][0]).asarray(is_new), first)

    def advance(
        self, actions: Sequence[Arrays], timestep: Timestep, acted: np.ndarray | None
    ) -> np.ndarray:
        """Record a step, and return what each agent is paid for it."""
        paid = rewards = self.memory.pay(timestep.rewards, timestep.rewarded)
        if (xp := namespace(timestep.observations[0][0])) is not NUMPY:
            is_needed = self.memory.options.remember_rewards
            rewards = xp.asarray(paid.astype(np.float32)) if is_needed else None
            acted = None if acted is None else xp.asarray(acted)
        played, seen = self._regroup(actions), self._regroup(timestep.observations)
        self.state = self.memory.update(self.state, played, seen, rewards, acted)
        return paid


class TurnTracker(Tracker):
    """For `TurnCopies`, which run the memory themselves. Its groups start at number `first`."""

    def __init__(self, memory: JointMemory, first: int) -> None:
        super().__init__(memory, memory.spaces.partition)
        self._groups = slice(first, first + len(memory.groups))
        example = memory.initial([group.observations.one({}) for group in memory.spaces.groups])
        self._sizes = [[*map(len, state)] for state in example.groups]

    def begin(self, observations: Sequence[Arrays]) -> None:
        each = zip(map(iter, observations[self._groups]), self._sizes)
        groups = [AgentState(*[tuple(islice(x, n)) for n in sizes]) for x, sizes in each]
        self.state = JointState(groups, ())

    def restart(self, rows: np.ndarray, observations: Sequence[Arrays]) -> None:
        merged = list(observations)
        each = zip(observations[self._groups], self.state.groups)
        merged[self._groups] = [spread(arrays, rows, sum(own, ())) for arrays, own in each]
        self.begin(merged)

    def advance(
        self, actions: Sequence[Arrays], timestep: Timestep, acted: np.ndarray | None
    ) -> np.ndarray:
        self.begin(timestep.observations)
        return timestep.rewards
