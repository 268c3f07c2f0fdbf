"""A local or shared internal state as arrays: windows and the states of memories, side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Protocol

import numpy as np
from gymnasium import spaces

from fsc_wrappers.channel.slots import Slots
from fsc_wrappers.memory.base import Memory, Rule
from fsc_wrappers.memory.layout import Block, plain_block
from fsc_wrappers.memory.recorder import as_rows, check_repeats, from_rows
from fsc_wrappers.memory.summaries import MAX_NUMBERS, Summary, Window
from fsc_wrappers.spaces.arrays import Arrays, like, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import namespace
from fsc_wrappers.spaces.records import Record, RecordSpec


class InternalState(Protocol):
    """`blocks` lays out its arrays, and `initial` is their value with no batch axis."""

    blocks: list[Block]
    initial: Arrays

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        """The next state, given the arrays of the slots that it reads."""


def internal_state(
    memories: Sequence[Memory | Window], section: str, inputs: list[Slots], owner: Hashable
) -> InternalState:
    """What runs `memories` as the `section` "local" or "shared" of the agent `owner`."""
    parts: list[InternalState] = []
    for memory in memories:
        try:
            if isinstance(memory, Window):
                window = WindowState(memory.length, section, inputs)
                is_plain = memory.stride == 1 or not window.blocks
                parts.append(window if is_plain else StridedState(window, memory.stride))
            elif isinstance(memory, Summary):
                parts.append(SummaryState(memory, section, inputs))
            else:
                parts.append(CustomState(memory, section, inputs, owner))
        except ValueError as error:
            raise ValueError(f"agent {owner!r}: {section} memory: {error}") from None
    if len(parts) == 1:
        return parts[0]
    return SideBySide(
        parts, [x.name if isinstance(x, Window | Summary) else "state" for x in memories]
    )


class SideBySide:
    """Several states that read the same inputs. A name that repeats is numbered."""

    def __init__(self, parts: list[InternalState], names: list[str]) -> None:
        self.blocks, uses = [], Counter[str]()
        for part, name in zip(parts, names):
            uses[name] += 1
            own = name if uses[name] == 1 else f"{name}-{uses[name]}"
            self.blocks += [block._replace(memory=own) for block in part.blocks]
        self.initial: Arrays = sum((part.initial for part in parts), ())
        ends = [0, *accumulate(len(part.initial) for part in parts)]
        self._parts = list(zip(parts, map(slice, ends, ends[1:])))

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        return sum((part.update(state[own], inputs) for part, own in self._parts), ())


class WindowState:
    """The last `length` inputs, oldest first. The state lists their arrays, so none is copied."""

    def __init__(self, length: int, section: str, inputs: list[Slots]) -> None:
        self.length = length
        firsts = accumulate((slots.size for slots in inputs), initial=0)
        self.blocks = [Block(section, *slots, at) for slots, at in zip(inputs, firsts)] * length
        self.initial: Arrays = sum((slots.empty() for slots in inputs), ()) * length

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        return (state + inputs)[len(inputs) :]


class StridedState:
    """A window that moves at every `stride`-th step, followed by the step number modulo that."""

    def __init__(self, window: WindowState, stride: int) -> None:
        self._window = window
        self._stride = stride
        phase = Codec(spaces.Discrete(stride), "phase")
        self.blocks = [*window.blocks, plain_block(window.blocks[0].section, phase, "phase")]
        self.initial: Arrays = (*window.initial, np.zeros(1, np.int64))

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        kept, phase = state[:-1], state[-1]
        moved = select(phase[..., 0] == 0, self._window.update(kept, inputs), kept)
        return (*moved, (phase + 1) % self._stride)


class SummaryState:
    """Runs a `Summary` on each slot apart. An empty slot leaves its state as it is."""

    def __init__(self, summary: Summary, section: str, inputs: list[Slots]) -> None:
        self.blocks: list[Block] = []
        self.initial: Arrays = ()
        self._parts: list[tuple[Slots, Summary, Codec]] = []
        for slots, first in zip(inputs, accumulate((x.size for x in inputs), initial=0)):
            if slots.spec.flat_width > MAX_NUMBERS:
                raise ValueError(f"{summary} reads records of up to {MAX_NUMBERS:,} numbers")
            fitted = summary.fitted(Record(slots.spec, as_rows(slots.spec.example)))
            codec = Codec(fitted.space, "state")
            self._parts.append((slots, fitted, codec))
            spec = RecordSpec({"state": codec}, may_be_empty=False)
            self.blocks.append(Block(section, spec, slots.size, first, by_action=summary.by_action))
            first_state = codec.flatten(fitted.initial(slots.size), (slots.size,))
            self.initial += tuple(x.ravel() for x in first_state)

    def update(self, state: Arrays, inputs: Arrays) -> Arrays:
        moved: Arrays = ()
        for (spec, _), summary, codec in self._parts:
            xp, own = namespace(state[0]), state[len(moved) : len(moved) + len(codec.blank)]
            old = tuple([xp.reshape(x, (-1, len(y))) for x, y in zip(own, codec.blank)])
            rows = tuple([xp.reshape(x, (-1, len(y))) for x, y in zip(inputs, spec.blank)])
            new = codec.flatten(summary.update(codec.write(old), Record(spec, rows)), (-1,))
            new = select(spec.present(rows), new, old)
            moved += tuple([xp.reshape(x, y.shape) for x, y in zip(new, own)])
            inputs = inputs[len(rows) :]
        return moved


class CustomState:
    """Runs a user's `Memory`. Rows with no record keep their state."""

    def __init__(self, memory: Memory, section: str, inputs: list[Slots], owner: Hashable) -> None:
        self._memory = memory
        self._inputs = inputs
        self._owner = owner
        self._codec = codec = Codec(memory.space, f"{section} state", owner)
        self.blocks = [plain_block(section, codec, "state")]
        self.initial = tuple(x[0] for x in codec.read_batch(memory.initial(1), (1,)))
        no_rows = [Record(x.spec, tuple(a[None][:0] for a in x.spec.blank)) for x in inputs]
        memory.check(*(record for record, x in zip(no_rows, inputs) for _ in range(x.size)))
        if isinstance(memory, Rule) or not type(memory).__module__.startswith("fsc_wrappers."):
            fields = [(field, x.size) for x in inputs for field in x.spec.fields.values()]

            def step(state: Arrays, *values: Arrays) -> Arrays:
                each = zip(values, fields)  # every slot holds the same record
                return self.update(state, tuple(np.tile(x, n) for own, (_, n) in each for x in own))

            check_repeats("its update", step, [codec, *(field for field, _ in fields)])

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
