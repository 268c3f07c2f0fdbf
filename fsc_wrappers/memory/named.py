"""The dict encoding."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import EMPTY, Planes
from fsc_wrappers.memory.layout import Layout, Stretch, with_padding
from fsc_wrappers.memory.leaves import Leaf
from fsc_wrappers.memory.registers import Block


class _Entry(NamedTuple):
    leaf: Leaf
    sources: list[tuple[int, slice]]  # one plane and its columns for each slot
    places: list[tuple[int, int]]  # the same, if each leaf were one column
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
            row = [x for x in block.form.fields[field].leaves if x.plane == leaf.plane]
            places = [(plane, sender * len(row) + row.index(leaf)) for plane, _ in slots]
            self._entries[key] = _Entry(leaf, slots, places, space.shape or (), modulus)
            parts.append((key, space))
        self.space: spaces.Space[Any] = spaces.Dict(parts)
        self._discretes = [key for key, space in parts if isinstance(space, spaces.Discrete)]
        self._first_key = parts[0][0]
        self._scalar_boxes = [k for k, s in parts if isinstance(s, spaces.Box) and not s.shape]

    def encode(self, planes: Planes) -> dict[str, np.ndarray]:
        lead = planes[0].shape[:-1]
        named = {}
        for key, (leaf, sources, _, shape, modulus) in self._entries.items():
            slots = [planes[plane][..., columns] for plane, columns in sources]
            part = np.concatenate(slots, axis=-1, dtype=leaf.dtype, casting="unsafe")
            named[key] = part.reshape(lead + shape) if modulus is None else part % modulus
        return named

    def decode(self, observation: Any) -> Planes:
        key, entry = next(iter(self._entries.items()))
        shape = np.shape(observation[key])
        lead = shape[: len(shape) - len(entry.shape)]
        planes = [np.empty((*lead, len(c.blank)), c.blank.dtype) for c in self._columns]
        for key, (_, sources, _, _, modulus) in self._entries.items():
            part = np.asarray(observation[key])
            if modulus is not None:
                part = np.where(part == modulus - 1, EMPTY, part)
            part = part.reshape((*lead, len(sources), -1))
            for slot, (plane, columns) in enumerate(sources):
                planes[plane][..., columns] = part[..., slot, :]
        return tuple(planes)

    def each(self, batch: Any) -> Any:
        values: list[dict[str, Any]] = [{} for _ in range(len(batch[self._first_key]))]
        for key, part in batch.items():
            for row, value in enumerate(values):  # an iterator over an array is slow to start
                value[key] = part[row]
        for key in self._scalar_boxes:  # indexing gives NumPy scalars, which no Box contains
            for value in values:
                value[key] = np.asarray(value[key])
        return values

    @staticmethod
    def piece(leaf: Leaf, values: np.ndarray) -> np.ndarray:
        return values % (leaf.high - leaf.low + 2) if leaf.is_symbolic else values

    def stretches(self, labels: Planes) -> list[Stretch]:
        return [
            (np.stack([labels[plane][:, at] for plane, at in places], axis=1), shape, leaf.dtype)
            for leaf, _, places, shape, _ in self._entries.values()
        ]

    def assemble(self, arrays: list[np.ndarray]) -> Any:
        return self.each(dict(zip(self._entries, arrays)))

    def assemble_one(self, arrays: list[np.ndarray]) -> Any:
        named: dict[str, Any] = dict(zip(self._entries, arrays))
        for key in self._discretes:
            named[key] = named[key][()]
        return named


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
    low, high = (np.tile(x, slots).reshape(shape) for x in with_padding(leaf.low, leaf.high, block))
    return spaces.Box(low, high, dtype=leaf.dtype.type)
