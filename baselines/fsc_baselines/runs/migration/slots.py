"""Where format 1's information states stand in today's.

Format 1 listed an agent's senders from the next agent on, wrapping round, with no padding. Only
windows of messages differ.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby

import numpy as np

from fsc_wrappers import JointMemory


def old_columns(memory: JointMemory, agent: Hashable) -> np.ndarray:
    """For each column of an agent's state in format 1, its column in today's layout."""
    layout = memory.of(agent).layout
    starts = np.cumsum([0, *(len(array.low) for array in layout.arrays)])
    blocks = list(layout.by_block(starts[:-1].tolist()))
    heard = [x for x in blocks if x[0].section == "shared" and x[0].spec.may_be_empty]
    columns = np.arange(layout.width)
    if not heard:
        return columns
    parts, moved = len(memory.of(agent).inbox), []
    runs = _runs(memory, memory.spaces.position(agent))
    for step in range(0, len(heard), parts):
        for part, slots in runs:
            block, firsts = heard[step + part]
            for first, width in zip(firsts, map(len, block.spec.blank)):
                moved += [first + slot * width + np.arange(width) for slot in slots]
    first = heard[0][1][0]
    last = first + sum(block.spec.width * block.size for block, _ in heard)
    return np.concatenate([columns[:first], *moved, columns[last:]])


def old_actors(memory: JointMemory, separate: bool) -> list[int]:
    """The number of each agent's network or table in a checkpoint of format 1."""
    groups: dict[Hashable, list[int]] = {}
    for position, number in enumerate(memory.spaces.group_numbers):
        heard = memory.channel.plan.senders(position) if memory.groups[number].inbox else []
        runs = [(part, len(slots)) for part, slots in _runs(memory, position)] if heard else []
        groups.setdefault((number, *map(len, heard), *runs), []).append(position)
    numbers = np.zeros(len(memory.agents), int)
    for number, positions in enumerate(groups.values()):
        numbers[positions] = number
    if separate:
        numbers[np.concatenate(list(groups.values()))] = np.arange(len(numbers))
    return list(numbers.tolist())


def _runs(memory: JointMemory, listener: int) -> list[tuple[int, list[int]]]:
    """Format 1's runs of senders of one kind, each as a part of today's inbox and its slots."""
    heard = memory.channel.plan.senders(listener)
    if memory.options.pool != "none":
        return [(part, [0]) for part, senders in enumerate(heard) if len(senders)]
    places = sorted(
        ((sender - listener) % len(memory.agents), part, slot)
        for part, senders in enumerate(heard)
        for slot, sender in enumerate(senders.tolist())
    )
    return [(part, [x[2] for x in run]) for part, run in groupby(places, key=lambda x: x[1])]
