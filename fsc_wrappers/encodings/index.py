"""The index encoding."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.spaces.arrays import EMPTY, Arrays, from_integers
from fsc_wrappers.spaces.namespaces import namespace


class IndexEncoding(Encoding):
    """One number. Each record is a digit, the first most significant; an empty one is digit 0."""

    def _build(self) -> spaces.Space[Any]:
        arrays = self.layout.arrays
        for array in arrays:
            if array.low.dtype.kind == "f":
                raise ValueError(
                    f"encoding='index' needs a finite number of information states, but the "
                    f"{array.block.section} part holds real numbers, so there are infinitely many"
                )
        self._low, high, self._blank = (
            np.concatenate([getattr(array, end) for array in arrays], dtype=object)
            for end in ("low", "high", "blank")
        )
        self._sizes = high - self._low + 1
        _check_size(np.log10(self._sizes.astype(np.float64)).sum())
        self._digits = list(self._find_digits())
        self._size = size = math.prod(radix for _, _, radix in self._digits)
        _check_size(math.log10(size), size)
        # A filled record's digit is linear in its columns, so the whole index is two products.
        weights, bonuses = np.zeros((2, self.layout.width), object)
        unit, base = size, 0
        for columns, mark, radix in self._digits:
            unit //= radix
            sizes = self._sizes[columns]
            weights[columns] = unit * (math.prod(sizes) // np.cumprod(sizes))
            floor = weights[columns] @ self._low[columns]
            if mark is None:
                base -= floor
            else:
                blank = weights[columns] @ self._blank[columns]
                base -= blank
                bonuses[mark] = unit - floor + blank
        # Partial sums may wrap round; the total fits, and so comes out right.
        self._weights, self._bonuses, self._base = (
            (np.array(x, object, ndmin=1) % 2**64).astype(np.uint64).view(np.int64)
            for x in (weights, bonuses, base)
        )
        return spaces.Discrete(size)

    def _find_digits(self) -> Iterator[tuple[np.ndarray, int | None, int]]:
        """Each record's columns, the one that shows if it is empty, and its number of values."""
        ends = np.cumsum([len(array.low) for array in self.layout.arrays])
        for block, arrays in self.layout.by_block(np.split(np.arange(ends[-1]), ends[:-1])):
            for record in block.spec.separate(tuple(arrays), block.size):
                columns = np.concatenate(record)
                mark = record[block.spec.first_discrete][0] if block.spec.may_be_empty else None
                yield columns, mark, math.prod(self._sizes[columns]) + (mark is not None)

    def encode_information(self, arrays: Arrays) -> Any:
        xp = namespace(arrays[0])
        rows = xp.concat(arrays, -1, dtype=np.int64)
        if self._size > 2**31 and rows.dtype == np.int32:
            raise ValueError(f"an index of {self._size:,} values needs JAX's 64-bit mode")
        is_filled = rows != EMPTY
        total = xp.dot(rows, xp.asarray(self._weights)) + xp.dot(
            is_filled, xp.asarray(self._bonuses)
        )
        return xp.reshape(total[..., None] + xp.asarray(self._base), rows.shape[:-1])

    def _decode(self, encoded: Any) -> Arrays:
        rest = np.asarray(encoded, np.int64)
        rows = np.empty((*rest.shape, self.layout.width), np.int64)
        for columns, mark, radix in reversed(self._digits):
            rest, digit = np.divmod(rest, radix)
            value = digit - (mark is not None)
            is_empty = value < 0
            for column in columns[::-1]:
                value, part = np.divmod(value, self._sizes[column])
                rows[..., column] = np.where(
                    is_empty, self._blank[column], part + self._low[column]
                )
        return from_integers(rows, [array.blank for array in self.layout.arrays])


def _check_size(digits: float, size: int = 0) -> None:
    if digits > 1000 or size >= 2**63:
        count = f"{size:,}" if 0 < size < 10**30 else f"about 10^{digits:.0f}"
        raise ValueError(
            f"encoding='index' would need {count} information states, past the int64 limit "
            "of 9.2 x 10^18. Shorten the windows, share less, or use encoding='flat'"
        )
