"""Moves arrays from one partition of the agents to another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.namespaces import namespace


class Regrouping:
    """A function from arrays by one set of groups of agents to arrays by another.

    Args:
        source: The positions of the agents of each group that is given.
        target: Those of each group that is wanted.

    Arrays have shape (*batch, agents of the group, width), and may be of any library.

    >>> by_group = [(np.array([[10], [12]]),), (np.array([[11]]),)]
    >>> Regrouping([[0, 2], [1]], [[0, 1, 2]])(by_group)[0][0].tolist()
    [[10], [11], [12]]
    """

    def __init__(self, source: Sequence[Sequence[int]], target: Sequence[Sequence[int]]) -> None:
        self._changes_nothing = [*map(list, source)] == [*map(list, target)]
        group_of = {agent: number for number, agents in enumerate(source) for agent in agents}
        self._plans: list[tuple[list[int], Any]] = []
        for agents in target:
            groups = sorted({group_of[agent] for agent in agents})
            row_of = {x: row for row, x in enumerate(x for at in groups for x in source[at])}
            rows = [row_of[agent] for agent in agents]
            is_run = rows == list(range(rows[0], rows[-1] + 1))
            self._plans.append((groups, slice(rows[0], rows[-1] + 1) if is_run else np.array(rows)))

    def __call__(self, by_group: Sequence[Arrays]) -> Sequence[Arrays]:
        if self._changes_nothing:
            return by_group
        wanted = []
        for groups, rows in self._plans:
            arrays = []
            for parts in zip(*[by_group[number] for number in groups]):
                xp = namespace(parts[0])
                joined = parts[0] if len(parts) == 1 else xp.concat(parts, -2)
                is_run = isinstance(rows, slice)
                arrays.append(
                    joined[..., rows, :] if is_run else xp.take(joined, xp.asarray(rows), -2)
                )
            wanted.append(tuple(arrays))
        return wanted
