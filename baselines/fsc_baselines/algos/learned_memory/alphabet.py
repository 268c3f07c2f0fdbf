"""Reads records as symbols, and makes the memory that reads them the same way."""

from __future__ import annotations

import math
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from fsc_wrappers import Automaton, CodebookAutomaton, Memory, Record
from fsc_wrappers.memory import nearest_code
from fsc_wrappers.spaces import Arrays, RecordSpec

MAX_LISTED = 1024  # values of a record that a table lists one by one
_CODES = 32
_CLUSTERED = 4096  # samples


class Alphabet:
    """Every value of a small discrete record, or else k-means codes fitted to `samples`."""

    def __init__(
        self, spec: RecordSpec, samples: Arrays, rng: np.random.Generator, most: int = MAX_LISTED
    ) -> None:
        self._spec = spec
        codecs = [spec.fields[name] for name in Record(spec, samples).fields]
        self._counts: tuple[int, ...] = ()
        if (
            not any(codec.numeric for codec in codecs)
            and math.prod(c.count for c in codecs) <= most
        ):
            self._counts = tuple(codec.count for codec in codecs)
            self.size = math.prod(self._counts)
            return
        rows = np.flatnonzero(spec.present(samples))
        rows = rng.choice(rows if len(rows) else 1, _CLUSTERED)
        vectors = Record(spec, tuple(array[rows] for array in samples)).vector()
        # Standardising a rare one-hot flag would make it outweigh all else.
        is_flag = np.isin(vectors, (0, 1)).all(axis=0)
        self._scale = np.where(is_flag | (vectors.std(axis=0) == 0), 0.5, vectors.std(axis=0))
        self._codes = np.unique(vectors / self._scale, axis=0)
        if len(self._codes) > _CODES:
            with warnings.catch_warnings(action="ignore"):  # an empty cluster is an unused code
                self._codes, _ = kmeans2(vectors / self._scale, _CODES, minit="++", rng=rng)
        self.size = len(self._codes)

    def read(self, arrays: Arrays) -> np.ndarray:
        """The symbol of each record, or -1 for an empty one."""
        record = Record(self._spec, arrays)
        if self._counts:
            numbers = [record.number(name) for name in record.fields]
            symbols = np.ravel_multi_index(numbers, self._counts, mode="clip")
        else:
            symbols = nearest_code(record, self._codes, self._scale)
        return np.where(record.present, symbols, -1)

    def memory(self, table: np.ndarray) -> Memory:
        """The memory whose next state is `table[state, symbol]`."""
        if self._counts:
            return Automaton(table.reshape(-1, *self._counts))
        return CodebookAutomaton(table, self._codes, self._scale)
