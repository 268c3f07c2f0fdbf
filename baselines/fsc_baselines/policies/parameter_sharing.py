"""Parameter sharing: which agents play by one actor."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fsc_wrappers import JointMemory, JointState
from fsc_wrappers.spaces import Arrays, Regrouping

Masks = Sequence[np.ndarray | None]


class ParameterSharing:
    """Moves arrays from a memory's groups to the actors, and their actions back.

    Args:
        memory: The memory of all the agents.
        keys: One for each agent. Agents with equal keys have one actor.

    `agents[k]` holds the positions of actor k's agents, and `memories[k]` is their memory. An
    actor's *rows* are its agents in each copy in turn.
    """

    def __init__(self, memory: JointMemory, keys: Iterable[Hashable]) -> None:
        self._memory = memory
        numbers: dict[Hashable, int] = {}
        self.actor_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        if len(self.actor_of) != len(memory.agents):
            raise ValueError(f"{len(self.actor_of)} agents have actors, of {len(memory.agents)}")
        self.agents = [np.flatnonzero(self.actor_of == x).tolist() for x in range(len(numbers))]
        self.memories = [memory.of(memory.agents[own[0]]) for own in self.agents]
        self._to_actors = Regrouping(memory.spaces.partition, self.agents)
        self._to_groups = Regrouping(self.agents, memory.spaces.partition)

    @classmethod
    def of_alike(cls, memory: JointMemory, separate: bool = False) -> ParameterSharing:
        """One actor for agents with the same spaces and memory, or a `separate` one for each."""
        signatures = [own.signature for own in memory.groups]
        kinds = [signatures.index(x) for x in signatures]
        alike = (kinds[number] for number in memory.spaces.group_numbers)
        return cls(memory, range(len(memory.agents)) if separate else alike)

    def states(self, state: JointState) -> Sequence[Arrays]:
        """Each actor's information states, of shape (copies, its agents, width)."""
        return self._to_actors(self._memory.information_states(state))

    def masks(self, by_group: Masks) -> Masks:
        """Each actor's masks, of shape (rows, logits)."""
        given = [masks for masks in by_group if masks is not None]
        if not given:
            return [None] * len(self.agents)
        filled = [
            (np.ones((len(given[0]), len(x.agents), x.spaces.masks.width), bool),)
            if masks is None
            else (masks,)
            for x, masks in zip(self._memory.spaces.groups, by_group)
        ]
        return [x.reshape(-1, x.shape[-1]) if x.size else None for (x,) in self._to_actors(filled)]

    def actions(self, by_actor: Sequence[Arrays]) -> Sequence[Arrays]:
        """Actions of shape (rows, width) for each actor, as `BatchedMemory.step` takes them."""
        return self._to_groups(
            [
                tuple([x.reshape(-1, len(agents), x.shape[-1]) for x in arrays])
                for agents, arrays in zip(self.agents, by_actor)
            ]
        )
