"""Where each part of an information state stands among its planes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.records import MARK, Form
from fsc_wrappers.memory.registers import Block

Stretch = tuple[np.ndarray, tuple[int, ...], Any]  # labels by agent; one agent's shape; dtype


class Column(NamedTuple):
    """What one plane holds: bounds for each of its columns, which leave out the empty slot."""

    block: Block
    is_symbolic: bool
    low: np.ndarray
    high: np.ndarray
    blank: np.ndarray


class Layout:
    """The blocks of an information state in order: observation, local, shared, clock, agent."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        columns = {block: list(_columns(block)) for block in set(blocks)}
        self.columns = [column for block in blocks for column in columns[block]]
        self.is_discrete = all(column.low.dtype.kind != "f" for column in self.columns)
        ends = np.cumsum([len(column.low) for column in self.columns]).tolist()
        self.spans = [slice(start, end) for start, end in zip([0, *ends], ends)]
        self.width = ends[-1]

    def join(self, planes: Planes) -> np.ndarray:
        """The planes of a discrete information state as one row of integers."""
        return np.concatenate(planes, axis=-1, dtype=np.int64, casting="unsafe")

    def split(self, rows: np.ndarray) -> Planes:
        """Undo `join`."""
        return tuple(rows[..., span] for span in self.spans)

    def starts(self) -> Iterator[tuple[Block, int]]:
        """Each block with the position of its first plane."""
        start = 0
        for block in self.blocks:
            yield block, start
            start += len(block.form.blank)

    def describe(
        self, planes: Planes, senders: Sequence[Hashable], agents: Sequence[Hashable]
    ) -> dict[str, Any]:
        """One information state as readable parts, with None for an empty slot."""
        parts: dict[str, Any] = {"observation": None, "local": [], "shared": {}}
        for block, start in self.starts():
            form = block.form
            records = form.separate(planes[start : start + len(form.blank)], block.senders)
            values = [_readable(form, record) for record in records]
            if not form.may_be_empty:
                (value,) = values[0].values()
                parts[block.section] = agents[value] if block.section == "agent" else value
            elif block.section == "local":
                parts["local"] += values
            else:
                for sender, value in zip(senders[block.first_sender :], values):
                    parts["shared"].setdefault(sender, []).append(value)
        return parts


def with_padding(low: np.ndarray, high: np.ndarray, block: Block) -> tuple[Any, Any]:
    """Bounds that admit the 0 of an empty slot, if the block can have one."""
    if not block.form.may_be_empty:
        return low, high
    zero = low.dtype.type(0)
    return np.minimum(low, zero), np.maximum(high, zero)


def _columns(block: Block) -> Iterator[Column]:
    for codec in block.form.fields.values():
        ranges = [(False, leaf.low, leaf.high) for leaf in codec.numeric]
        if codec.symbolic:
            ranges.insert(0, (True, np.zeros_like(codec.sizes), codec.sizes - 1))
        for (is_symbolic, low, high), blank in zip(ranges, codec.blank):
            yield Column(
                block, is_symbolic, *(np.tile(x, block.senders) for x in (low, high, blank))
            )


def _readable(form: Form, planes: Planes) -> Any:
    if form.may_be_empty and not form.present(planes):
        return None
    return {
        name: codec.write(planes[form.slices[name]])
        for name, codec in form.fields.items()
        if name != MARK
    }
