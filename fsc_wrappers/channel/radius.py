"""Hearing within a distance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fsc_wrappers.checks import check_number
from fsc_wrappers.spaces.namespaces import NUMPY, Array, namespace

_FEW_AGENTS = 48  # among so few, measuring every pair is quicker than sorting them into cells
_MOST_CELLS = 2**15  # along one axis


@dataclass(frozen=True)
class Radius:
    """As `neighbours`, lets each agent hear those of its team within a Euclidean distance.

    With `max_neighbours` the nearest fill the slots, nearest first.

    Args:
        radius: The greatest distance at which a message is heard.
        positions: Where the agents are. Either a dotted path of attributes, which is read from the
            unwrapped environment or the JAX state and follows every item of a list; or a function
            of the environment or state. It gives an array of shape (*copies, agents, dimensions),
            or a list or a mapping by agent. Rows past the last agent's are not read. An agent that
            a mapping leaves out, or whose position is NaN, is out of range.

    >>> import fsc_wrappers as fsc
    >>> near = Radius(0.5, "world.agents.state.p_pos")
    >>> fsc.make("mpe2.simple_spread_v4:parallel_env", neighbours=near).memory.information
    'window 2, observations shared within 0.5 (delay 1, window 2)'
    """

    radius: float
    positions: str | Callable[[Any], Any] = "positions"

    def __post_init__(self) -> None:
        check_number("radius", self.radius, least=0)
        if not callable(path := self.positions):
            names = path.split(".") if isinstance(path, str) else [""]
            if not all(x.isidentifier() and not x.startswith("_") for x in names):
                raise TypeError(
                    f"positions must be a function, or public attributes joined by dots: {path!r}"
                )

    def locate(self, env: Any, agents: Sequence[Any]) -> Array:
        """The positions in `env`, of shape (*copies, agents, dimensions), as float32."""
        if callable(self.positions):
            found = self.positions(env)
        else:
            try:
                found = _follow(getattr(env, "unwrapped", env), self.positions.split("."))
            except AttributeError as error:
                raise ValueError(f"positions {self.positions!r} cannot be read: {error}") from None
        if isinstance(found, Mapping):
            for agent in found.keys() - set(agents):
                raise ValueError(f"positions names the unknown agent {agent!r}")
            nowhere = _array(next(iter(found.values()), 0.0)) * math.nan
            found = [found.get(agent, nowhere) for agent in agents]
        if isinstance(found, list | tuple) and found and namespace(_array(found[0])) is not NUMPY:
            found = namespace(found[0]).stack(found, -2)
        found = np.array([*map(_array, found)]) if isinstance(found, list | tuple) else found
        found = found[:, None] if found.ndim == 1 else found
        if found.shape[-2] < len(agents):
            raise ValueError(
                f"positions has shape {(*found.shape,)}, and needs a row for each of "
                f"{len(agents)} agents"
            )
        return namespace(found).astype(found[..., : len(agents), :], np.float32)

    def in_range(self, places: Array) -> Array:
        """Flags of shape (*copies, listener, sender), for what `locate` gave."""
        return self._reaches(_squares(places[..., None, :, :], places))

    def nearest(self, places: Array) -> Array:
        """Each listener's senders in range, nearest first and then -1: (*copies, agents, n)."""
        xp = namespace(places)
        if xp is NUMPY and places.shape[-2] > _FEW_AGENTS:
            near = self._candidates(places)
            rows = np.take_along_axis(places, near.reshape(*near.shape[:-2], -1, 1), -2)
            squares = _squares(rows.reshape(*near.shape, -1), places)
            squares[near < 0] = np.inf
            order = xp.argsort(squares)
            senders = xp.take_along_axis(near, order, -1)
        else:
            squares = _squares(places[..., None, :, :], places)
            senders = order = xp.argsort(squares)
        return xp.where(self._reaches(xp.take_along_axis(squares, order, -1)), senders, -1)

    def _reaches(self, squares: Array) -> Array:
        return squares <= self.radius**2 * (1 + 1e-6)  # a distance of exactly the radius counts

    def _candidates(self, places: np.ndarray) -> np.ndarray:
        """The agents in the nine cells round each one's own, ascending and padded with -1."""
        *batch, count, _ = places.shape
        plane = places.reshape(-1, places.shape[-1])[:, [0, min(1, places.shape[-1] - 1)]]
        is_placed = np.isfinite(plane).all(axis=1)
        plane = np.where(is_placed[:, None], plane, plane[is_placed.argmax()]).astype(np.float64)
        plane = np.nan_to_num(plane - plane.min(axis=0))
        side = max(1.001 * self.radius, plane.max() / _MOST_CELLS, 1e-30)
        x, y = (plane // side).astype(np.int64).T + 1
        span = _MOST_CELLS + 3
        cells = (np.arange(len(x)) // count * span + x) * span + y
        cells[~is_placed] = -2 * span - 3 * np.arange((~is_placed).sum())  # each far from all
        order = cells.argsort()
        middles = cells[:, None] + [-span, 0, span]
        starts, ends = cells[order].searchsorted([middles - 1, middles + 2])
        taken = starts[..., None] + np.arange((ends - starts).max())
        near = np.where(taken < ends[..., None], order.take(taken, mode="clip") % count, -1)
        return np.sort(near.reshape(*batch, count, -1))


def _squares(others: Array, places: Array) -> Array:
    """Squared distances from each of `places` to its row of `others`."""
    return namespace(places).sum((others - places[..., None, :]) ** 2, -1)


def _follow(holder: Any, names: list[str]) -> Any:
    if not names:
        return holder
    if isinstance(holder, list | tuple) and not hasattr(holder, names[0]):
        return [_follow(item, names) for item in holder]
    return _follow(getattr(holder, names[0]), names[1:])


def _array(value: Any) -> Array:
    return value if getattr(value, "ndim", 0) else np.array(value, float, ndmin=1)
