"""A memory fitted to its inputs: its state as planes, and where they stand in an observation."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.records import Form, Record, spread
from fsc_wrappers.memory.rules import Memory


class Input(NamedTuple):
    """The records of `senders` senders, of one form, side by side in the form's planes."""

    form: Form
    senders: int = 1


class Block(NamedTuple):
    """A stretch of an information state: the records of `senders` senders, of one form."""

    section: str  # "observation", "local", "shared", "clock" or "agent"
    form: Form
    senders: int = 1
    first_sender: int = 0  # among those heard


class Window:
    """The last `length` inputs, oldest first. An update copies no array."""

    def __init__(self, length: int, section: str, inputs: list[Input], agents: int) -> None:
        self._length = length
        self._inputs = inputs
        self._section = section
        self._agents = agents
        self.is_used = length > 0 and bool(inputs)
        self.flat_width = length * sum(form.flat_width * count for form, count in inputs)

    def blocks(self) -> list[Block]:
        slot, sender = [], 0
        for form, count in self._inputs:
            slot.append(Block(self._section, form, count, sender))
            sender += count
        return slot * self._length

    def initial(self) -> Planes:
        if not self.is_used:
            return ()
        blanks = (form.blanks(self._agents, count) for form, count in self._inputs)
        return sum(blanks, ()) * self._length

    def update(self, state: Planes, slot: Planes) -> Planes:
        return state[len(slot) :] + slot


class Register:
    """A user's `Memory`, run on planes. Rows with no record keep their state."""

    is_used = True

    def __init__(
        self, memory: Memory, section: str, inputs: list[Input], agents: int, owner: Hashable
    ) -> None:
        if not isinstance(memory, Memory):
            raise TypeError(
                f"{section} must be a Memory, such as Rule or Automaton, got {memory!r}"
            )
        self.memory = memory
        self._codec = Codec(memory.space, f"{section} state", owner)
        self._block = Block(section, Form({"state": self._codec}, may_be_empty=False))
        self._inputs = inputs
        self._agents = agents
        self._owner = owner
        self.flat_width = self._block.form.flat_width
        records = [Record(form, form.blanks(0)) for form, count in inputs for _ in range(count)]
        try:
            memory.check(*records)
        except ValueError as error:
            raise ValueError(f"agent {owner!r}: {section} memory: {error}") from None

    def blocks(self) -> list[Block]:
        return [self._block]

    def initial(self) -> Planes:
        return self._codec.read_batch(self.memory.initial(self._agents), self._agents, self._owner)

    def update(self, state: Planes, slot: Planes) -> Planes:
        records: list[tuple[Form, Planes]] = []
        for form, count in self._inputs:
            side_by_side, slot = slot[: len(form.blank)], slot[len(form.blank) :]
            records += [(form, planes) for planes in form.separate(side_by_side, count)]
        rows = np.zeros(state[0].shape[:-1], bool)
        for form, planes in records:
            rows |= form.present(planes)
        if not rows.any():
            return state
        try:
            moved = self.memory.update(
                self._codec.write(_pick(state, rows)),
                *(Record(form, _pick(planes, rows)) for form, planes in records),
            )
        except ValueError as error:
            raise ValueError(f"agent {self._owner!r}: {self._codec.name}: {error}") from error
        planes = self._codec.read_batch(moved, int(rows.sum()), self._owner)
        if len(planes[0]) == rows.size:
            return tuple(new.reshape(old.shape) for new, old in zip(planes, state))
        return spread(planes, rows, state)


def _pick(planes: Planes, rows: np.ndarray) -> Planes:
    if rows.all():
        return tuple(plane.reshape(-1, plane.shape[-1]) for plane in planes)
    return tuple(plane[rows] for plane in planes)
