"""The sum or mean of the messages that a listener hears, as one record."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import Array, namespace
from fsc_wrappers.spaces.records import MARK, RecordSpec


class Pool:
    """Pools up to `count` messages of `message`. Discrete parts are counted, value by value."""

    def __init__(self, message: RecordSpec, count: int, mean: bool) -> None:
        self._message = message
        self._mean = mean
        self._count = count
        fields = {
            "senders" if name == MARK else name: Codec(_pooled_space(codec, count, mean), name)
            for name, codec in message.fields.items()
        }
        self.spec = RecordSpec(fields)
        # Counts are exact, as are sums of whole numbers that are kept whole.
        self.is_exact = [
            sizes is not None or blank.dtype.kind == "i"
            for sizes, blank in zip(message.sizes, self.spec.blank)
        ] + [True]

    def terms(self, messages: Arrays) -> Arrays:
        """The arrays to be summed over senders. The last counts the messages."""
        xp = namespace(messages[0])
        arrays = (*self._message.one_hot(messages), self._message.present(messages)[..., None])
        dtypes = [blank.dtype for blank in self.spec.blank[:-1]] + [np.float32]
        return tuple([xp.astype(x, dtype) for x, dtype in zip(arrays, dtypes)])

    def record(self, sums: Arrays) -> Arrays:
        """The pooled record for the sums of `terms`; it is empty where nothing was sent."""
        *totals, senders = sums
        xp = namespace(senders)
        if self._mean:
            totals = [total / xp.clip(senders, 1, self._count) for total in totals]
        return (*totals, xp.astype(senders > 0, np.int64) - 1)


def sums_without_each(terms: Array, is_exact: bool) -> Array:
    """For terms of shape (..., n, width): n sums that each leave one out, and then the total."""
    xp = namespace(terms)
    if is_exact:
        total = xp.sum(terms, -2)[..., None, :]
        return xp.concat([total - terms, total], -2)
    # The total less one's own term would let a huge or infinite one spoil the others' sum.
    before = xp.cumulative_sum(terms, -2)
    after = xp.flip(xp.cumulative_sum(xp.flip(terms, -2), -2), -2)
    zero = xp.zeros((*terms.shape[:-2], 1, terms.shape[-1]), np.float32)
    return xp.concat([zero, before], -2) + xp.concat([after[..., 1:, :], zero, zero], -2)


def _pooled_space(codec: Codec, count: int, mean: bool) -> spaces.Space[Any]:
    """One Box for each array of `codec`, in the arrays' order."""
    ranges: dict[str, tuple[np.ndarray, np.ndarray, bool]] = {}
    if codec.discrete:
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
