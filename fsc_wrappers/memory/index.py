"""The index encoding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import EMPTY, Planes
from fsc_wrappers.memory.layout import Layout, Stretch
from fsc_wrappers.memory.leaves import Leaf


class Index:
    """One number. Each record is a digit, the first most significant; an empty one is digit 0."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        for column in layout.columns:
            if column.low.dtype.kind == "f":
                raise ValueError(
                    f"encoding='index' needs a finite number of information states, but the "
                    f"{column.block.section} part holds real numbers, so there are infinitely many"
                )
        self._low, high, self._blank = (
            np.concatenate([getattr(column, end) for column in layout.columns], dtype=object)
            for end in ("low", "high", "blank")
        )
        self._sizes = high - self._low + 1
        self._check_size(np.log10(self._sizes.astype(np.float64)).sum())
        self._digits = list(self._find_digits())
        size = math.prod(radix for _, _, radix in self._digits)
        self._check_size(math.log10(size), size)
        self.space: spaces.Space[Any] = spaces.Discrete(size)
        # A filled record's digit is linear in its columns, so the whole index is two products.
        weights, bonuses = np.zeros((2, layout.width), object)
        unit, base = size, 0
        for columns, telling, radix in self._digits:
            unit //= radix
            sizes = self._sizes[columns]
            weights[columns] = unit * (math.prod(sizes) // np.cumprod(sizes))
            floor = weights[columns] @ self._low[columns]
            if telling is None:
                base -= floor
            else:
                blank = weights[columns] @ self._blank[columns]
                base -= blank
                bonuses[telling] = unit - floor + blank
        # Partial sums may wrap round; the total is below 2**63 and so comes out right.
        self._weights, self._bonuses, self._base = (
            (np.array(x, object, ndmin=1) % 2**64).astype(np.uint64).view(np.int64)
            for x in (weights, bonuses, base)
        )
        self._paired = np.stack([self._weights, self._bonuses], axis=-1).ravel()

    def _find_digits(self) -> Any:
        for block, start in self._layout.starts():
            spans = self._layout.spans[start : start + len(block.form.blank)]
            parts = [np.arange(span.start, span.stop).reshape(block.senders, -1) for span in spans]
            for record in range(block.senders):
                columns = np.concatenate([part[record] for part in parts])
                values = math.prod(self._sizes[columns])
                if block.form.may_be_empty:
                    yield columns, parts[block.form.telling_plane][record, 0], values + 1
                else:
                    yield columns, None, values

    @staticmethod
    def _check_size(digits: float, size: int = 0) -> None:
        if digits > 1000 or size >= 2**63:
            count = f"{size:,}" if 0 < size < 10**30 else f"about 10^{digits:.0f}"
            raise ValueError(
                f"encoding='index' would need {count} information states, past the int64 limit "
                "of 9.2 x 10^18. Shorten the windows, share less, or use encoding='flat'"
            )

    def encode(self, planes: Planes) -> np.ndarray:
        rows = self._layout.join(planes)
        return np.asarray(rows @ self._weights + (rows != EMPTY) @ self._bonuses + self._base)

    def decode(self, observation: Any) -> Planes:
        rest = np.asarray(observation, np.int64)
        rows = np.empty((*rest.shape, self._layout.width), np.int64)
        for columns, telling, radix in reversed(self._digits):
            rest, digit = np.divmod(rest, radix)
            value = digit - (telling is not None)
            is_empty = value < 0
            for column in columns[::-1]:
                value, part = np.divmod(value, self._sizes[column])
                rows[..., column] = np.where(
                    is_empty, self._blank[column], part + self._low[column]
                )
        return self._layout.split(rows)

    def each(self, batch: Any) -> Any:
        return batch

    @staticmethod
    def piece(leaf: Leaf, values: np.ndarray) -> np.ndarray:
        """Each value is followed by whether it is filled, so that one product gives the index."""
        return np.stack([values, values != EMPTY], axis=-1).astype(np.int64, order="C")

    def stretches(self, labels: Planes) -> list[Stretch]:
        return [(np.hstack(labels), (2 * self._layout.width,), np.int64)]

    def assemble(self, arrays: list[np.ndarray]) -> Any:
        return arrays[0].dot(self._paired) + self._base

    def assemble_one(self, arrays: list[np.ndarray]) -> Any:
        return np.int64((int(arrays[0].dot(self._paired)) + int(self._base[0])) % 2**63)
