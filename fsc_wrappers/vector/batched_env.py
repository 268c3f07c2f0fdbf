"""The interface of many copies of an environment, before any memory is added."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.spaces.agents import ByAgent, JointSpaces
from fsc_wrappers.spaces.arrays import Arrays

Seeds = int | Sequence[int | None] | None


class Start(NamedTuple):
    """The first timestep of some copies. The fields are as in `Timestep`."""

    observations: Sequence[Arrays]
    playing: np.ndarray | None
    infos: list[ByAgent] | None


class Timestep(NamedTuple):
    """One step of every copy. Arrays by agent have the shape (copies, agents)."""

    observations: Sequence[Arrays]  # for each group: (copies, its agents, width)
    playing: np.ndarray | None  # who must act next; None if everyone, unless the episode is over
    infos: list[ByAgent] | None  # for each copy; None if the environment has none
    rewards: np.ndarray  # float64
    rewarded: np.ndarray | None  # who was given a reward; None if everyone
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # the numbers of the copies whose episode this step ended, ascending


class BatchedEnv(ABC):
    """Copies of any environment as arrays, in the groups of agents that `spaces` lists.

    A copy whose episode has ended waits until it is reset. `game` is the `BatchedGame` that is
    played, if it is one. `make_batched` builds one, with a memory round it.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make_batched("mabc", 4).env
    >>> env.reset(seed=0).observations[0][0].shape  # copies, agents, width
    (4, 2, 1)
    >>> env.step([(np.zeros((4, 2, 1), int),)]).rewards.shape
    (4, 2)
    """

    spaces: JointSpaces
    num_envs: int
    render_mode: str | None
    game: BatchedGame | None = None

    @abstractmethod
    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        """Begin new episodes.

        Args:
            rows: The numbers of the copies, ascending. By default all.
            seed: One from which each copy gets its own random stream, or one for each of `rows`.
            options: Each one's options for the environment's `reset`.

        Returns:
            The first timestep of those copies alone.
        """

    @abstractmethod
    def step(self, actions: Sequence[Arrays]) -> Timestep:
        """Play one joint step.

        Args:
            actions: For each group, arrays of shape (copies, its agents, width) that lie in the
                action space. Those of agents that are not playing are ignored.
        """

    def action_masks(self) -> list[np.ndarray | None]:
        """For each group, its allowed actions now, or None if it has no masks.

        The flags have the shape (copies, its agents, width), laid out as `MaskCodec` says. They
        come from the observations, the infos or the environment's `action_masks()`.
        """
        return [None] * len(self.spaces.groups)

    @abstractmethod
    def global_state(self) -> np.ndarray | None:
        """The environment's `state()` now, with a leading axis of copies; None if it has none."""

    @abstractmethod
    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        """The results of `function` on the environment of each of the copies `rows`, ascending."""

    @abstractmethod
    def render(self) -> list[Any]:
        """What each copy renders."""

    def snapshot(self) -> dict[str, np.ndarray]:
        """The episodes in progress, for `restore`; empty if they cannot be saved."""
        return {}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Go on from the `arrays` of a `snapshot` that was not empty."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release the environments."""


def seeds_for(seed: Seeds, copies: int) -> list[int | None]:
    """A seed for each copy. `seed + i` would give two runs all but one copy in common."""
    if seed is None or isinstance(seed, Sequence):
        return [None] * copies if seed is None else list(seed)
    return list((np.random.SeedSequence(seed).generate_state(copies) >> 1).tolist())
