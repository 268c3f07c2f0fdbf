"""Merges the nodes of a controller that act alike wherever both are ever asked to act."""

from __future__ import annotations

import numpy as np

from fsc_baselines.compiled import compiled

_MOST_OPERATIONS = 50_000_000  # only thousands of nodes that are nearly alike take as many


def merged(
    actions: np.ndarray, next_node: np.ndarray, is_used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tables [node, observation] that agree with these on every entry in use, from node 0 on.

    No two of their nodes can be merged any more. An entry that is never used plays action 0, and
    stays at its node.
    """
    is_used_node = np.asarray(is_used.any(axis=1))
    tables = np.stack([actions, np.where(is_used_node[next_node], next_node, -1)], axis=-1)
    tables = np.where(is_used[..., None], tables, -1)
    roots = _merge(tables, _MOST_OPERATIONS)
    is_kept = (roots == np.arange(len(roots))) & is_used_node
    actions, next_node = np.moveaxis(tables[is_kept], -1, 0)
    numbers, stays = (is_kept.cumsum() - 1)[roots], np.arange(len(actions))[:, None]
    return actions.clip(0), np.where(next_node < 0, stays, numbers[next_node])


@compiled()
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        node = parents[node]
    return node


@compiled("i8[::1](i8[:, :, ::1], i8)")
def _merge(tables: np.ndarray, operations: int) -> np.ndarray:
    """Each node's root, whose row of `tables` is filled in from the nodes that it stands for.

    `tables[node, observation]` is an action and a next node, and -1 stands for any.
    """
    nodes, observations, _ = tables.shape
    parents = np.arange(nodes)
    pairs = np.empty((nodes * observations + 1, 2), np.int64)  # that must be merged too
    joined, filled = np.empty(nodes, np.int64), np.empty((2 * nodes * observations, 3), np.int64)
    for later in range(1, nodes):
        for earlier in range(later):
            if parents[later] != later or operations < 0:
                break
            if parents[earlier] != earlier:
                continue
            pairs[0, 0], pairs[0, 1], waiting, joins, fills, agrees = earlier, later, 1, 0, 0, True
            while waiting and agrees:
                waiting -= 1
                one, other = _root(parents, pairs[waiting, 0]), _root(parents, pairs[waiting, 1])
                if one == other:
                    continue
                kept, gone = min(one, other), max(one, other)
                parents[gone], joined[joins], joins = kept, gone, joins + 1
                for seen in range(observations):
                    operations -= 1
                    for part in range(2):
                        own, its = tables[kept, seen, part], tables[gone, seen, part]
                        if its < 0 or its == own:
                            continue
                        if own < 0:
                            tables[kept, seen, part] = its
                            filled[fills, 0], filled[fills, 1], filled[fills, 2] = kept, seen, part
                            fills += 1
                        elif part:
                            pairs[waiting, 0], pairs[waiting, 1], waiting = own, its, waiting + 1
                        else:
                            agrees = False
                    if not agrees:
                        break
            if not agrees:
                for at in range(joins):
                    parents[joined[at]] = joined[at]
                for at in range(fills):
                    tables[filled[at, 0], filled[at, 1], filled[at, 2]] = -1
    for node in range(nodes):
        parents[node] = parents[parents[node]]
    return parents
