"""What steps many copies of an environment, before any memory is added."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.team import Team


class Start(NamedTuple):
    """The beginning of an episode in some copies."""

    sights: list[Planes]  # for each group
    playing: np.ndarray | None  # (copies, agents); None if everyone is
    infos: list[dict[Any, Any]] | None  # for each copy, by agent; None if the game has none


class Move(NamedTuple):
    """One step of every copy. The fields before `ended` are from before any restart."""

    sights: list[Planes]
    rewards: np.ndarray  # (copies, agents), 0 for an agent that was not paid
    paid: np.ndarray | None  # who was; None if everyone
    terminated: np.ndarray  # (copies, agents)
    truncated: np.ndarray
    playing: np.ndarray | None
    infos: list[dict[Any, Any]] | None
    ended: np.ndarray  # the numbers of the copies whose episode is over, ascending
    restart: Start | None  # their next episodes


class Simulator(Protocol):
    """Copies that restart by themselves, and speak in the planes of `team`'s groups."""

    team: Team
    num_envs: int
    render_mode: str | None

    def reset(self, seed: int | None, options: Sequence[Any] | None = None) -> Start:
        """Restart every copy. One seed gives each its own random stream; `options` are by copy."""

    def step(self, actions: Sequence[Planes]) -> Move:
        """Play checked actions. Those of agents that are not playing are ignored."""

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        """Call `function` on the environment of each of the copies `rows`, which ascend."""

    def render(self) -> list[Any]:
        """Render every copy."""

    def close(self) -> None:
        """Release the environments."""


def seeds_for(seed: int | None, copies: int) -> list[int | None]:
    """A seed for each copy. `seed + i` would give two runs all but one copy in common."""
    if seed is None:
        return [None] * copies
    return list((np.random.SeedSequence(seed).generate_state(copies) >> 1).tolist())


def build_copies(build: Callable[[], Any], count: int) -> list[Any]:
    """Call `build` for each copy, and refuse copies that are one environment underneath."""
    envs = [build() for _ in range(count)]
    if len({id(getattr(env, "unwrapped", env)) for env in envs}) < count:
        raise ValueError("the function must build a new environment each time it is called")
    return envs


def starting_with(first: Any, build: Callable[[], Any]) -> Callable[[], Any]:
    """`build`, except that its first call gives an environment that already exists."""
    waiting = [first]
    return lambda: waiting.pop() if waiting else build()
