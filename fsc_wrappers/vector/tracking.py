"""How a memory's state follows what a `BatchedEnv` gives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, spread
from fsc_wrappers.spaces.namespaces import NUMPY, namespace
from fsc_wrappers.spaces.regrouping import Regrouping
from fsc_wrappers.vector.batched_env import BatchedEnv, Timestep

STOPPED = JointState([], ())


class Tracker:
    """Keeps the `state` of a `memory`, given arrays in the groups and spaces of `given`.

    Only the agents of `audible`, of shape (copies, agents), send anything. None is all True.
    """

    def __init__(self, memory: JointMemory, given: JointSpaces) -> None:
        self.memory = memory
        self.state = STOPPED
        self.audible: np.ndarray | None = None
        self._given = given
        self._regroup = Regrouping(given.partition, memory.spaces.partition)
        self._links: Any = None

    def begin(self, observations: Sequence[Arrays], seeds: Any = None) -> None:
        """Start every copy."""
        self.state = self.memory.initial(self._regroup(observations), seeds, self.state)

    def restart(self, rows: np.ndarray, observations: Sequence[Arrays], seeds: Any) -> None:
        """Start the copies `rows`, given their first observations and seeds alone."""
        each = zip(self._regroup(observations), self.state.groups)
        first = [spread(arrays, rows, own.observation) for arrays, own in each]
        is_new = np.zeros(len(first[0][0]), bool)
        is_new[rows] = True
        if seeds is not None and any(seed is not None for seed in seeds):
            by_row = dict(zip(rows.tolist(), seeds))
            seeds = [by_row.get(row, 0) for row in range(len(is_new))]
        ended = namespace(first[0][0]).asarray(is_new)
        self.state = self.memory.restart(self.state, ended, first, seeds)

    def look(self, env: BatchedEnv, playing: np.ndarray | None) -> None:
        """See who hears whom in the step that is about to be played."""
        if self.memory.read_links is not None:
            rows = [] if playing is None else np.flatnonzero(playing.any(axis=1)).tolist()
            self._links = env.links(self.memory.read_links, rows or range(env.num_envs))

    def advance(
        self, actions: Sequence[Arrays], timestep: Timestep, acted: np.ndarray | None
    ) -> np.ndarray:
        """Record a step, and return what each agent is paid for it."""
        paid = rewards = self.memory.pay(timestep.rewards, timestep.rewarded)
        sends = self.audible if acted is None or self.audible is None else self.audible & acted
        if (xp := namespace(timestep.observations[0][0])) is not NUMPY:
            is_needed = self.memory.options.remember_rewards
            rewards = xp.asarray(paid.astype(np.float32)) if is_needed else None
            acted, sends = (None if x is None else xp.asarray(x) for x in (acted, sends))
        played = self._given.converted(actions, self.memory.spaces, self._regroup)
        seen = self._regroup(timestep.observations)
        self.state = self.memory.update(
            self.state, played, seen, rewards, acted, self._links, sends
        )
        return paid


class TurnTracker(Tracker):
    """For `TurnCopies`, which run the memory themselves. Its groups start at number `first`."""

    def __init__(self, memory: JointMemory, first: int) -> None:
        super().__init__(memory, memory.spaces)
        self._groups = slice(first, first + len(memory.groups))
        example = memory.initial([group.observations.one({}) for group in memory.spaces.groups])
        self._sizes = [[*map(len, state)] for state in example.groups]

    def begin(self, observations: Sequence[Arrays], seeds: Any = None) -> None:
        each = zip(map(iter, observations[self._groups]), self._sizes)
        groups = [AgentState(*[tuple(islice(x, n)) for n in sizes]) for x, sizes in each]
        self.state = JointState(groups, ())

    def look(self, env: BatchedEnv, playing: np.ndarray | None) -> None:
        pass

    def restart(self, rows: np.ndarray, observations: Sequence[Arrays], seeds: Any) -> None:
        merged = list(observations)
        each = zip(observations[self._groups], self.state.groups)
        merged[self._groups] = [spread(arrays, rows, sum(own, ())) for arrays, own in each]
        self.begin(merged)

    def advance(
        self, actions: Sequence[Arrays], timestep: Timestep, acted: np.ndarray | None
    ) -> np.ndarray:
        self.begin(timestep.observations)
        return timestep.rewards
