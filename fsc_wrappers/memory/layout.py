"""Where each part of an information state stands among its arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.records import RecordSpec


class Block(NamedTuple):
    """A stretch of an information state: some records of one spec, side by side.

    Args:
        section: "observation", "local", "shared", "clock" or "agent".
        spec: The fields of a record.
        size: The number of records.
        first_slot: That of its first record, in the inbox; None if it is no slot's own.
        memory: The name of the memory that it belongs to, if its section has several.
        by_action: Whether each part has entries for each action in turn.

    >>> import fsc_wrappers as fsc
    >>> fsc.make("mabc", window=1).memory.groups[0].layout.blocks[1].section
    'local'
    """

    section: str
    spec: RecordSpec
    size: int = 1
    first_slot: int | None = 0
    memory: str = ""
    by_action: bool = False


def plain_block(section: str, codec: Codec, field: str | None = None) -> Block:
    """One value that is always there. Its field is by default named as the section is."""
    return Block(section, RecordSpec({field or section: codec}, may_be_empty=False), 1, None)


class ArraySpec(NamedTuple):
    """What one array holds. The bounds of its columns leave out the empty slot."""

    block: Block
    is_discrete: bool
    low: np.ndarray
    high: np.ndarray
    blank: np.ndarray
    shape: tuple[int, ...]  # of one record's Box; () for discrete parts

    @property
    def padded_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that admit the 0 of an empty slot, if the block can have one."""
        if not self.block.spec.may_be_empty:
            return self.low, self.high
        zero = self.low.dtype.type(0)
        return np.minimum(self.low, zero), np.maximum(self.high, zero)


class Layout:
    """The blocks of an information state in order: observation, local, shared, clock, agent.

    Args:
        blocks: A window has a block for each of its steps and each part of its input.

    `arrays` describes each array of a state. They have `width` columns in all, and `flat_width`
    once the discrete ones are one-hot.

    >>> import fsc_wrappers as fsc
    >>> layout = fsc.make("mabc", window=1).memory.groups[0].layout
    >>> [array.block.section for array in layout.arrays], layout.width, layout.flat_width
    (['observation', 'local', 'local', 'shared', 'agent'], 5, 10)
    """

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.width = sum(block.spec.width * block.size for block in blocks)
        self.flat_width = sum(block.spec.flat_width * block.size for block in blocks)

    @cached_property
    def arrays(self) -> list[ArraySpec]:
        """The spec of each array."""
        specs = {block: list(_array_specs(block)) for block in set(self.blocks)}
        return [spec for block in self.blocks for spec in specs[block]]

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it holds whole numbers alone."""
        return all(array.low.dtype.kind != "f" for array in self.arrays)

    @cached_property
    def signature(self) -> Hashable:
        """Equal for two layouts exactly when their states have the same parts."""
        return tuple((x.section, x.spec.signature, x.size) for x in self.blocks)

    def by_block(self, arrays: Sequence[Any]) -> Iterator[tuple[Block, Any]]:
        """Each block with its own stretch of `arrays`, or of any list that matches them."""
        start = 0
        for block in self.blocks:
            yield block, arrays[start : start + len(block.spec.blank)]
            start += len(block.spec.blank)

    def describe(
        self, state: Arrays, senders: Sequence[Hashable | None], agents: Sequence[Hashable]
    ) -> dict[str, Any]:
        """One information state as readable parts, with None for an empty slot.

        `senders` names each slot of the inbox, and is None where that is only padding.
        """
        parts: dict[str, Any] = {"observation": None, "local": [], "shared": {}}
        for block, arrays in self.by_block(state):
            spec = block.spec
            values = [_readable(spec, record) for record in spec.separate(arrays, block.size)]
            holder, key = parts, block.section
            if block.memory:
                holder = parts[key] = parts[key] or {}
                key = block.memory
            if "phase" in spec.fields:
                parts[f"{block.section} {block.memory or 'window'} phase"] = values[0]["phase"]
                continue
            if not spec.may_be_empty:
                values = [next(iter(value.values())) for value in values]
            if block.section == "shared" and block.first_slot is not None:
                heard = holder.setdefault(key, {})
                for sender, value in zip(senders[block.first_slot :], values):
                    if sender is not None:
                        heard[sender] = (
                            [*heard.get(sender, ()), value] if spec.may_be_empty else value
                        )
            elif spec.may_be_empty:
                holder.setdefault(key, []).extend(values)
            else:
                holder[key] = agents[values[0]] if key == "agent" else values[0]
        return parts


def _array_specs(block: Block) -> Iterator[ArraySpec]:
    for codec in block.spec.fields.values():
        ranges = [(False, leaf.low, leaf.high, leaf.shape) for leaf in codec.numeric]
        if codec.discrete:
            ranges.insert(0, (True, np.zeros_like(codec.sizes), codec.sizes - 1, ()))
        for (is_discrete, low, high, shape), blank in zip(ranges, codec.blank):
            tiled = [np.tile(x, block.size) for x in (low, high, blank)]
            yield ArraySpec(block, is_discrete, tiled[0], tiled[1], tiled[2], shape)


def _readable(spec: RecordSpec, record: Arrays) -> Any:
    return None if spec.may_be_empty and not spec.present(record) else spec.write(record)
