"""Two ready-made memories, which also show how to write one."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.rules import Automaton


def evidence_count(votes: ArrayLike, limit: int, *, resets: ArrayLike = False) -> Automaton:
    """A sum of `votes` that saturates at -limit and +limit. State `limit` is the sum 0.

    `votes` is indexed [input] or [observation, action]. Wherever `resets`, which broadcasts
    against it, is True, the sum returns to 0.

    >>> evidence_count([-1, +1], limit=1).table.tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    check_count("limit", limit, least=1)
    votes, resets = np.broadcast_arrays(votes, resets)
    moved = np.add.outer(np.arange(2 * limit + 1), votes).clip(0, 2 * limit)
    return Automaton(np.where(resets, limit, moved), initial=limit)


def last_seen(inputs: int, *, ignore: Iterable[int] = ()) -> Automaton:
    """The latest of `inputs` values that is not in `ignore`. State `inputs` is "nothing yet".

    >>> last_seen(2, ignore=[0]).table.tolist()
    [[0, 1], [1, 1], [2, 1]]
    """
    check_count("inputs", inputs, least=1)
    table = np.tile(np.arange(inputs), (inputs + 1, 1))
    for value in ignore:
        check_count("an ignored value", value, least=0, most=inputs - 1)
        table[:, value] = np.arange(inputs + 1)
    return Automaton(table, initial=inputs)
