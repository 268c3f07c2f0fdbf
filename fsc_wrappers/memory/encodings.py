"""Three ways to show an information state: a vector, a Dict or a number."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import EMPTY, Leaf, Planes
from fsc_wrappers.memory.layout import Layout
from fsc_wrappers.memory.registers import Block

_SMALL = 4096  # up to this many flags, comparing them all beats setting the few that are hot


class Flat:
    """A float32 vector: the Box parts, then the discrete parts one-hot, each in layout order."""

    def __init__(self, layout: Layout) -> None:
        self._columns = columns = layout.columns
        self._symbolic = [index for index, column in enumerate(columns) if column.is_symbolic]
        self._numeric = [index for index, column in enumerate(columns) if not column.is_symbolic]
        lows, highs = [], []
        for column in (columns[index] for index in self._numeric):
            low, high = _with_padding(column.low, column.high, column.block)
            lows.append(low)
            highs.append(high)
        self._numbers = sum(map(len, lows))
        sizes = np.concatenate([[], *(columns[index].high + 1 for index in self._symbolic)])
        sizes = sizes.astype(np.int64)
        self._offsets = sizes.cumsum() - sizes
        self._owners = np.arange(len(sizes)).repeat(sizes)
        self._values = np.arange(sizes.sum()) - self._offsets[self._owners]
        with np.errstate(over="ignore"):
            low = np.concatenate([*lows, np.zeros(len(self._values))]).astype(np.float32)
            high = np.concatenate([*highs, np.ones(len(self._values))]).astype(np.float32)
        self.space: spaces.Space[Any] = spaces.Box(low, high, dtype=np.float32)
        self.width = len(low)

    def encode(self, planes: Planes) -> np.ndarray:
        numbers = [planes[index] for index in self._numeric]
        if not self._symbolic:
            return np.concatenate(numbers, axis=-1, dtype=np.float32)
        symbols = np.concatenate([planes[index] for index in self._symbolic], axis=-1)
        rows = symbols.size // len(self._offsets)
        if rows * len(self._values) <= _SMALL:
            numbers.append(symbols.take(self._owners, axis=-1) == self._values)
            return np.concatenate(numbers, axis=-1, dtype=np.float32)
        lead = symbols.shape[:-1]
        flat = np.zeros((*lead, self.width), np.float32)
        if numbers:
            np.concatenate(numbers, axis=-1, out=flat[..., : self._numbers])
        is_hot = symbols != EMPTY
        symbols += is_hot == 0  # an empty slot writes 0 to its own first flag
        symbols += self._offsets
        symbols += np.arange(self._numbers, flat.size, self.width).reshape((*lead, 1))
        flat.reshape(-1)[symbols] = is_hot
        return flat

    def decode(self, observation: Any) -> Planes:
        flat = np.asarray(observation)
        symbols = flat[..., self._numbers :]
        if self._symbolic:
            ranks = (symbols > 0.5) * (self._values + 1)
            symbols = np.maximum.reduceat(ranks, self._offsets, axis=-1) - 1
        rest = {True: symbols, False: flat}
        planes = []
        for _, is_symbolic, low, _, blank in self._columns:
            planes.append(rest[is_symbolic][..., : len(low)].astype(blank.dtype))
            rest[is_symbolic] = rest[is_symbolic][..., len(low) :]
        return tuple(planes)

    def each(self, batch: Any) -> Any:
        return batch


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


class _Entry(NamedTuple):
    leaf: Leaf
    sources: list[tuple[int, slice]]  # one plane and its columns for each slot
    shape: tuple[int, ...]
    modulus: np.ndarray | None  # turns EMPTY into one past the last symbol


class Named:
    """A one-level Dict with a key for each part; a window is the first axis of its keys.

    Discrete parts count from 0 and are one-dimensional, which is what SB3 accepts. In a window,
    a part with n values shows an empty slot as n.
    """

    def __init__(self, layout: Layout) -> None:
        self._columns = layout.columns
        sources: dict[tuple[Block, int, str, Leaf], list[tuple[int, slice]]] = defaultdict(list)
        for block, start in layout.starts():
            for sender in range(block.senders):
                for field, codec in block.form.fields.items():
                    for leaf in codec.leaves:
                        first = sender * len(codec.blank[leaf.plane]) + leaf.column
                        plane = start + block.form.slices[field].start + leaf.plane
                        columns = slice(first, first + leaf.width)
                        sources[block, sender, field, leaf].append((plane, columns))
        self._entries: dict[str, _Entry] = {}
        parts: list[tuple[str, spaces.Space[Any]]] = []
        for (block, sender, field, leaf), slots in sources.items():
            key = _key(block, sender, field, leaf)
            while key in self._entries:  # two of the user's keys differ only in punctuation
                key += "_"
            space = _entry_space(block, leaf, len(slots))
            is_padded = leaf.is_symbolic and block.form.may_be_empty
            modulus = getattr(space, "nvec", None) if is_padded else None
            self._entries[key] = _Entry(leaf, slots, space.shape or (), modulus)
            parts.append((key, space))
        self.space: spaces.Space[Any] = spaces.Dict(parts)
        self._scalar_boxes = [k for k, s in parts if isinstance(s, spaces.Box) and not s.shape]

    def encode(self, planes: Planes) -> dict[str, np.ndarray]:
        lead = planes[0].shape[:-1]
        named = {}
        for key, (leaf, sources, shape, modulus) in self._entries.items():
            slots = [planes[plane][..., columns] for plane, columns in sources]
            part = np.concatenate(slots, axis=-1, dtype=leaf.dtype, casting="unsafe")
            named[key] = part.reshape(lead + shape) if modulus is None else part % modulus
        return named

    def decode(self, observation: Any) -> Planes:
        key, entry = next(iter(self._entries.items()))
        shape = np.shape(observation[key])
        lead = shape[: len(shape) - len(entry.shape)]
        planes = [np.empty((*lead, len(c.blank)), c.blank.dtype) for c in self._columns]
        for key, (_, sources, _, modulus) in self._entries.items():
            part = np.asarray(observation[key])
            if modulus is not None:
                part = np.where(part == modulus - 1, EMPTY, part)
            part = part.reshape((*lead, len(sources), -1))
            for slot, (plane, columns) in enumerate(sources):
                planes[plane][..., columns] = part[..., slot, :]
        return tuple(planes)

    def each(self, batch: Any) -> Any:
        values = [dict(zip(batch, row)) for row in zip(*batch.values())]
        for key in self._scalar_boxes:  # iterating gives NumPy scalars, which no Box contains
            for value in values:
                value[key] = np.asarray(value[key])
        return values


Encoding = Flat | Index | Named
ENCODINGS: dict[str, type[Encoding]] = {"flat": Flat, "index": Index, "dict": Named}


def _with_padding(low: np.ndarray, high: np.ndarray, block: Block) -> tuple[Any, Any]:
    if not block.form.may_be_empty:
        return low, high
    zero = low.dtype.type(0)
    return np.minimum(low, zero), np.maximum(high, zero)


def _key(block: Block, sender: int, field: str, leaf: Leaf) -> str:
    words = [block.section]
    if block.section == "shared" and block.form.may_be_empty:
        words.append(str(block.first_sender + sender + 1))
    if field != block.section:
        words.append(field)
    return "/".join([*words, *map(str, leaf.path)]).replace(".", "_")


def _entry_space(block: Block, leaf: Leaf, slots: int) -> spaces.Space[Any]:
    is_window = block.form.may_be_empty
    if leaf.is_symbolic:
        sizes = leaf.high - leaf.low + 1
        if is_window:
            return spaces.MultiDiscrete(np.tile(sizes + 1, slots))
        return spaces.MultiDiscrete(sizes) if leaf.shape else spaces.Discrete(int(sizes[0]))
    if not is_window:
        return leaf.space
    shape = (slots, *leaf.shape)
    if isinstance(leaf.space, spaces.MultiBinary):
        return spaces.MultiBinary(list(shape))
    low, high = (
        np.tile(x, slots).reshape(shape) for x in _with_padding(leaf.low, leaf.high, block)
    )
    return spaces.Box(low, high, dtype=leaf.dtype.type)
