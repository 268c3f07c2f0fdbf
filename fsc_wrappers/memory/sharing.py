"""Who hears whom, and how sent records reach each listener, one by one or pooled."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.records import MARK, Form, one_hot


class Network:
    """The agents that each agent hears, by position in `possible_agents`."""

    def __init__(
        self, agents: Sequence[Hashable], neighbours: Mapping[Hashable, Sequence[Hashable]] | None
    ) -> None:
        self.size = len(agents)
        self.is_complete = neighbours is None
        self._offsets: dict[int, np.ndarray] = {}
        position = {agent: index for index, agent in enumerate(agents)}
        for listener, heard in (neighbours or {}).items():
            if isinstance(heard, str) or not isinstance(heard, Collection):
                raise TypeError(f"neighbours of {listener!r} must be a list, got {heard!r}")
            for agent in (listener, *heard):
                if agent not in position:
                    raise ValueError(
                        f"neighbours names the unknown agent {agent!r}; "
                        f"the agents are {list(agents[:20])}"
                    )
            if listener in heard:
                raise ValueError(f"neighbours lets agent {listener!r} hear itself")
            own = position[listener]
            offsets = sorted({(position[agent] - own) % self.size for agent in heard})
            self._offsets[own] = np.array(offsets, np.int64)

    def heard_by(self, listener: int, *, hears_self: bool = False) -> np.ndarray:
        """The senders, starting after the listener and wrapping round."""
        if self.is_complete:
            offsets = np.arange(1, self.size)
        else:
            offsets = self._offsets.get(listener, np.zeros(0, np.int64))
        return (listener + (np.append(0, offsets) if hears_self else offsets)) % self.size


class Feed:
    """Brings a group of listeners the records of some senders, side by side.

    The board holds every record that arrives at this step. `planes` picks those of one kind of
    sender, and `senders[i]` are the rows in them that listener i hears.
    """

    def __init__(self, planes: slice, senders: np.ndarray) -> None:
        self._planes = planes
        self._is_single = senders.shape[1] == 1
        self._senders = senders[:, 0] if self._is_single else senders

    def __call__(self, board: Planes) -> Planes:
        heard = [plane.take(self._senders, axis=-2) for plane in board[self._planes]]
        if self._is_single:
            return tuple(heard)
        return tuple(plane.reshape((*plane.shape[:-2], -1)) for plane in heard)


class PooledFeed:
    """Brings each listener one record: the sum or mean of what its senders sent.

    Symbols are counted, value by value. With `whole`, a listener hears every row of the kind
    except those in `senders[i]` (its own, or none), at a cost that is linear in the rows.
    """

    def __init__(
        self, form: Form, planes: slice, senders: np.ndarray, count: int, *, mean: bool, whole: bool
    ) -> None:
        self._form = form
        self._planes = planes
        self._senders = senders
        self._mean = mean
        self._whole = whole
        if not whole:  # only the rows that someone hears are worth reading
            self._heard, places = np.unique(senders, return_inverse=True)
            self._senders = places.reshape(senders.shape)
        self._dtypes = [blank.dtype for blank in pooled_form(form, count, mean).blank]
        self._sizes = [
            codec.sizes if codec.symbolic and plane == 0 else None
            for codec in form.fields.values()
            for plane in range(len(codec.blank))
        ]

    def __call__(self, board: Planes) -> Planes:
        sent = board[self._planes]
        if not self._whole:
            sent = tuple([plane.take(self._heard, axis=-2) for plane in sent])
        senders = self._sum(self._form.present(sent)[..., None], np.int64)
        pooled = []
        for plane, sizes, dtype in zip(sent, self._sizes, self._dtypes):
            values = plane if sizes is None else one_hot(plane, sizes)
            total = self._sum(values, np.float64 if dtype.kind == "f" else np.int64)
            pooled.append((total / np.maximum(senders, 1) if self._mean else total).astype(dtype))
        return (*pooled, np.minimum(senders, 1) - 1)

    def _sum(self, plane: np.ndarray, dtype: type) -> np.ndarray:
        is_exact = plane.dtype.kind == "b" or dtype is np.int64
        plane = plane.astype(dtype)
        if not self._whole:
            return np.einsum("...kw->...w", plane.take(self._senders, axis=-2))
        listeners, left_out = self._senders.shape
        if left_out and not is_exact:
            # The total minus one's own would let one's own value disturb the others' sum.
            others = np.zeros_like(plane)
            others[..., 1:, :] = plane[..., :-1, :].cumsum(axis=-2)
            others[..., :-1, :] += plane[..., :0:-1, :].cumsum(axis=-2)[..., ::-1, :]
            return others.take(self._senders[:, 0], axis=-2)
        total = np.einsum("...kw->...w", plane)[..., None, :]
        if left_out:
            return np.asarray(total - plane.take(self._senders[:, 0], axis=-2))
        return np.asarray(total.repeat(listeners, axis=-2))


class CommonPool:
    """Runs a `PooledFeed` once for each board, however many groups of listeners draw on it."""

    def __init__(self, feed: PooledFeed) -> None:
        self._feed = feed
        self._last: tuple[Planes, Planes] = (), ()

    def rows(self, rows: np.ndarray, board: Planes) -> Planes:
        """The records of some of the feed's listeners."""
        last = self._last
        if last[0] is not board:
            last = self._last = board, self._feed(board)
        return tuple([plane.take(rows, axis=-2) for plane in last[1]])


def pooled_form(form: Form, count: int, mean: bool) -> Form:
    """The form of the sum or mean of up to `count` records."""
    fields = {
        "senders" if name == MARK else name: Codec(_pooled_space(codec, count, mean), name)
        for name, codec in form.fields.items()
    }
    return Form(fields)


def _pooled_space(codec: Codec, count: int, mean: bool) -> spaces.Space[Any]:
    """One Box for each plane of `codec`, in the planes' order."""
    ranges: dict[str, tuple[np.ndarray, np.ndarray, bool]] = {}
    if codec.symbolic:
        width = int(codec.sizes.sum())
        ranges["counts"] = (np.zeros(width), np.ones(width), True)
    for leaf in codec.numeric:
        low, high = (end.astype(np.float64).reshape(leaf.shape) for end in (leaf.low, leaf.high))
        ranges["/".join(["part", *map(str, leaf.path)])] = (low, high, leaf.is_integer)
    boxes = []
    for name, (low, high, is_integer) in ranges.items():
        if not mean:  # from one sender to `count` of them
            low, high = np.minimum(low, count * low), np.maximum(high, count * high)
        fits = max(np.abs(low).max(), np.abs(high).max()) < 2**53
        dtype = np.int64 if is_integer and fits and not mean else np.float32
        with np.errstate(over="ignore"):
            low, high = np.asarray(low, dtype), np.asarray(high, dtype)
        boxes.append((name, spaces.Box(low, high, dtype=dtype)))
    return boxes[0][1] if len(boxes) == 1 else spaces.Dict(boxes)
