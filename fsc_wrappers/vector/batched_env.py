"""The interface of many copies of an environment, before any memory is added."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.channel.links import LinkReader, stack_links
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

    A copy whose episode has ended waits until it is reset. `make_batched` builds one, with a
    memory round it.

    Attributes:
        game: The `BatchedGame` that is played, if it is one.
        is_vectorised: Whether one object steps all the copies at once.
        restarts_late: Whether an ended copy can be reset only after one more step, which it sits
            out. Gymnasium's native vectors are so.
        takes_turns: Whether one agent moves at each step, and the others wait for their turns.
        device: The torch device of the observations and actions; None if they are NumPy's.
        alive: Shape (copies, agents). JAX simulators ask an agent for actions, and pay it, even
            after its own end; it is recorded only where this is True. None is all True.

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
    is_vectorised = False
    restarts_late = False
    takes_turns = False
    device: Any = None
    alive: np.ndarray | None = None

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

    def compile(self) -> None:  # noqa: B027
        """Compile the simulator now, if it is one that the first `reset` would compile."""

    def action_masks(self) -> list[np.ndarray | None]:
        """For each group, its allowed actions now, or None if it has no masks.

        The flags have the shape (copies, its agents, width), laid out as `MaskCodec` says. They
        come from the observations, the infos or the environment's `action_masks()`.
        """
        return [None] * len(self.spaces.groups)

    def links(self, read: LinkReader, rows: Sequence[int]) -> Any:
        """Who hears whom now, in at least the copies `rows`: an array of `read` for every copy."""
        return stack_links(self.visit(read, rows), rows, self.num_envs)

    def global_state(self) -> np.ndarray | None:
        """The environment's `state()` now, with a leading axis of copies; None if it has none."""
        return None

    def batched_infos(self) -> Any:
        """A vectorised simulator's own infos for the last step, in NumPy arrays; else None."""
        return None

    @abstractmethod
    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        """The results of `function` on the environment of each of the copies `rows`, ascending."""

    def render(self) -> list[Any]:
        """What each copy renders."""
        return [None] * self.num_envs

    def worker_seconds(self) -> float:
        """The CPU time that other processes have spent on these copies."""
        return 0.0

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


def one_seed(seed: Seeds) -> int:
    """The seed for copies that have one random stream between them. With none, it is random."""
    seeds: list[Any] = [seed] if not isinstance(seed, Sequence) else list(seed)
    if None in seeds or not seeds:
        return int(np.random.SeedSequence().generate_state(1)[0])
    if (np.diff(seeds) == 1).all():  # one seed, or the list that Gymnasium makes of one
        return int(seeds[0])
    return int(np.random.SeedSequence(seeds).generate_state(1)[0])
