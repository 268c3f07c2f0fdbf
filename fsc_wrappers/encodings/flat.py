"""The flat encoding."""

from __future__ import annotations

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.spaces.arrays import Arrays, OneHot
from fsc_wrappers.spaces.namespaces import namespace

_FEW_VALUES = 16


class FlatEncoding(Encoding):
    """A float32 vector: the Box parts, then the discrete parts one-hot, each in layout order."""

    def _build(self) -> spaces.Space[Any]:
        arrays = self.layout.arrays
        self._numeric = [at for at, array in enumerate(arrays) if not array.is_discrete]
        self._discrete = [at for at, array in enumerate(arrays) if array.is_discrete]
        # Neighbouring arrays are made one-hot together, unless their sizes are far apart.
        self._runs = []
        for _, run in groupby(self._discrete, lambda at: max(arrays[at].high.max(), _FEW_VALUES)):
            together = list(run)
            sizes = np.concatenate([arrays[at].high + 1 for at in together])
            self._runs.append((_picker(together), OneHot(sizes)))
        self._pick_numeric = _picker(self._numeric)
        flags = sum(int((arrays[at].high + 1).sum()) for at in self._discrete)
        bounds = [arrays[at].padded_bounds for at in self._numeric]
        bounds.append((np.zeros(flags), np.ones(flags)))
        with np.errstate(over="ignore"):
            low, high = (np.concatenate(ends, dtype=np.float32) for ends in zip(*bounds))
        return spaces.Box(low, high, dtype=np.float32)

    def encode_information(self, arrays: Arrays) -> Any:
        xp = namespace(arrays[0])
        parts = self._pick_numeric(arrays)
        for pick, one_hot in self._runs:
            parts += (one_hot(xp.concat(pick(arrays), -1)),)
        is_new = len(parts) == 1 and not self._numeric
        return parts[0] if is_new else xp.concat(parts, -1, dtype=np.float32)

    def _decode(self, encoded: Any) -> Arrays:
        decoded, rest = {}, encoded
        for at in self._numeric + self._discrete:
            array = self.layout.arrays[at]
            sizes = array.high + 1 if array.is_discrete else np.ones(len(array.high), int)
            part, rest = np.split(rest, [sizes.sum()], axis=-1)
            if array.is_discrete:
                starts = sizes.cumsum() - sizes
                ranks = (part > 0.5) * (np.arange(sizes.sum()) - starts.repeat(sizes) + 1)
                part = np.maximum.reduceat(ranks, starts, axis=-1) - 1
            decoded[at] = part.astype(array.blank.dtype)
        return tuple(decoded[at] for at in sorted(decoded))


def _picker(positions: list[int]) -> itemgetter[Any]:
    """Picks some arrays as a tuple. Given fewer than two positions, `itemgetter` would not."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))
