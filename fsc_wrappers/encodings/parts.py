"""The leaves of an information state, each with its place at every step of its window."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.layout import Block, Layout
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.leaves import Leaf
from fsc_wrappers.spaces.namespaces import Array


class Part(NamedTuple):
    """One leaf of one field of one slot."""

    block: Block
    slot: int
    field: str
    leaf: Leaf
    places: list[tuple[int, slice]]  # its array and columns at each step, oldest first

    def steps(self, arrays: Arrays) -> list[Array]:
        """Its values, of shape (*batch, leaf.width) at each step."""
        return [arrays[at][..., columns] for at, columns in self.places]


def find_parts(layout: Layout) -> list[Part]:
    """The parts in the order of the layout."""
    places: dict[tuple[Block, int, str, Leaf], list[tuple[int, slice]]] = defaultdict(list)
    for block, numbers in layout.by_block(range(len(layout.arrays))):
        for slot in range(block.size):
            for field, codec in block.spec.fields.items():
                for leaf in codec.leaves:
                    first = slot * len(codec.blank[leaf.array]) + leaf.column
                    at = numbers[block.spec.slices[field]][leaf.array]
                    places[block, slot, field, leaf].append((at, slice(first, first + leaf.width)))
    return [Part(*key, own) for key, own in places.items()]


def assemble(layout: Layout, values: list[tuple[Part, list[np.ndarray]]]) -> Arrays:
    """Undo `Part.steps` for every part, in NumPy."""
    batch = values[0][1][0].shape[:-1]
    arrays = [np.empty((*batch, len(x.blank)), x.blank.dtype) for x in layout.arrays]
    for part, steps in values:
        for (at, columns), step in zip(part.places, steps):
            arrays[at][..., columns] = step
    return tuple(arrays)


def channel_axis(leaf: Leaf) -> int | None:
    """-3 or -1 for an image, which is three axes of bytes from 0 to 255; None for any other leaf.

    As in Stable-Baselines3, the channels come first if that axis is the shortest.
    """
    is_bytes = isinstance(leaf.space, spaces.Box) and leaf.dtype == np.uint8 and not leaf.is_bounded
    if not is_bytes or len(leaf.shape) != 3:
        return None
    return -3 if np.argmin(leaf.shape) == 0 else -1


def last_channels(frame: Array) -> list[Array]:
    """A frame in the pieces that are quickest to join on the last axis.

    NumPy copies a few channels pixel by pixel, and a single one in one long run.
    """
    count = frame.shape[-1]
    return [frame[..., at : at + 1] for at in range(count)] if count <= 4 else [frame]
