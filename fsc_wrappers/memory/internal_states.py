"""A local or shared internal state as arrays: a window, or the state of a `Memory`."""

from __future__ import annotations

from collections.abc import Hashable
from functools import reduce
from operator import or_

from fsc_wrappers.channel.slots import Slots
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.memory.layout import Block
from fsc_wrappers.memory.recorder import as_rows, from_rows
from fsc_wrappers.spaces.arrays import Arrays, like, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.records import Record, RecordSpec


class Window:
    """The last `length` inputs, oldest first. The state lists their arrays, so none is copied."""

    def __init__(self, length: int, section: str, inputs: list[Slots]) -> None:
        self.length = length
        step, first = [], 0
        for spec, size in inputs:
            step.append(Block(section, spec, size, first))
            first += size
        self.blocks = step * length
        self.initial: Arrays = sum((slots.empty() for slots in inputs), ()) * length

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        return (state + inputs)[len(inputs) :]


class CustomState:
    """Runs a user's `Memory`. Rows with no record keep their state."""

    def __init__(self, memory: Memory, section: str, inputs: list[Slots], owner: Hashable) -> None:
        if not isinstance(memory, Memory):
            raise TypeError(
                f"{section} must be a Memory, such as Rule or Automaton, got {memory!r}"
            )
        self._memory = memory
        self._inputs = inputs
        self._owner = owner
        self._codec = codec = Codec(memory.space, f"{section} state", owner)
        self.blocks = [Block(section, RecordSpec({"state": codec}, may_be_empty=False))]
        self.initial = tuple(x[0] for x in codec.read_batch(memory.initial(1), (1,), owner))
        no_rows = [Record(x.spec, tuple(a[None][:0] for a in x.spec.blank)) for x in inputs]
        try:
            memory.check(*(record for record, x in zip(no_rows, inputs) for _ in range(x.size)))
        except ValueError as error:
            raise ValueError(f"agent {owner!r}: {section} memory: {error}") from None

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        records: list[tuple[RecordSpec, Arrays]] = []
        for spec, size in self._inputs:
            arrays, inputs = inputs[: len(spec.blank)], inputs[len(spec.blank) :]
            records += [(spec, record) for record in spec.separate(arrays, size)]
        moves = reduce(or_, [spec.present(record) for spec, record in records])
        # Shapes stay fixed, so a row with no record reads an example and its result is dropped.
        read = [
            Record(spec, as_rows(select(moves, record, like(moves, spec.example))))
            for spec, record in records
        ]
        try:
            moved = self._memory.update(self._codec.write(as_rows(state)), *read)
        except ValueError as error:
            error.add_note(f"in the {self._codec.name} of agent {self._owner!r}")
            raise
        return select(moves, from_rows(self._codec, moved, state[0], moves, self._owner), state)
