"""The compiled loops of one step of a chain, forwards and backwards.

A node is a state of the Markov chain, and its mass is its probability.
Nodes come in blocks. Each node has, for each agent, a slice of the flat policy table that starts
at `policy_offsets[node, agent]` and is `widths[agent]` long. A block has one cell for each
combination of positions in those slices, such as a joint action. All the nodes of a block have the
same transitions out of a cell.

Indices are cast to unsigned because Numba's wrap-around for negative ones stops vectorising.
"""

from __future__ import annotations

import numpy as np
from numba import uintp

from fsc_baselines.compiled import compiled

_BLAS = 1000  # multiply-adds from which a call to BLAS pays
_BLOCKS = "f8[::1], i4[:, ::1], i8[::1], i8[::1], i8, i8"
_LINKS = "i8[::1], i4[::1], f8[::1], i8, i8"


@compiled(inline="always")
def _outer(
    policy: np.ndarray,
    policy_offsets: np.ndarray,
    widths: np.ndarray,
    node: int,
    agents: int,
    scale: float,
    out: np.ndarray,
    at: int,
) -> None:
    """Write `scale` times the outer product of the first agents' slices to `out[at:]`."""
    out[uintp(at)] = scale
    size = 1
    for agent in range(agents):
        width, offset = widths[agent], policy_offsets[node, agent]
        for old in range(size - 1, -1, -1):
            factor = out[uintp(at + old)]
            for k in range(width):
                out[uintp(at + old * width + k)] = factor * policy[uintp(offset + k)]
        size *= width


@compiled(inline="always")
def _most_nodes(starts: np.ndarray, first: int, last: int) -> int:
    most = 0
    for block in range(first, last):
        most = max(most, starts[block + 1] - starts[block])
    return most


@compiled(f"void({_BLOCKS}, f8[::1], f8[::1])", fastmath=True)
def act(
    policy: np.ndarray,
    policy_offsets: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    mass: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Distribute the nodes' mass over the cells of blocks `first` to `last`."""
    final = len(widths) - 1
    high, wide, most = np.prod(widths[:final]), widths[final], _most_nodes(starts, first, last)
    left, right = np.empty(most * high), np.empty(most * wide)
    for block in range(first, last):
        count = 0
        for node in range(starts[block], starts[block + 1]):
            if mass[node] != 0:
                _outer(policy, policy_offsets, widths, node, final, mass[node], left, count * high)
                offset = policy_offsets[node, final]
                for k in range(wide):
                    right[uintp(count * wide + k)] = policy[uintp(offset + k)]
                count += 1
        at = block * high * wide
        if count * high * wide >= _BLAS:
            np.dot(
                left[: count * high].reshape(count, high).T,
                right[: count * wide].reshape(count, wide),
                cells[at : at + high * wide].reshape(high, wide),
            )
            continue
        for k in range(high * wide):
            cells[uintp(at + k)] = 0
        for row in range(count):
            for j in range(high):
                factor = left[uintp(row * high + j)]
                for k in range(wide):
                    cells[uintp(at + j * wide + k)] += factor * right[uintp(row * wide + k)]


@compiled(f"void({_BLOCKS}, f8[::1], f8[::1], f8[::1], f8[::1], b1)", fastmath=True)
def back_up(
    policy: np.ndarray,
    policy_offsets: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    mass: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    gradient: np.ndarray,
    of_log: bool,
) -> None:
    """Average the cells' values into each node's, and add mass * d value / d policy to `gradient`.

    An empty `gradient` is left out. With `of_log`, it is that of the value's logarithm.
    """
    final = len(widths) - 1
    high, wide, most = np.prod(widths[:final]), widths[final], _most_nodes(starts, first, last)
    left, right, before = np.empty(most * high), np.empty(most * wide), np.empty(high)
    by_left, by_right = np.empty(most * high), np.empty(most * wide)
    for block in range(first, last):
        start, count, at = starts[block], starts[block + 1] - starts[block], block * high * wide
        for row in range(count):
            _outer(policy, policy_offsets, widths, start + row, final, 1.0, left, row * high)
            offset = policy_offsets[start + row, final]
            for k in range(wide):
                right[uintp(row * wide + k)] = policy[uintp(offset + k)]
        if count * high * wide >= _BLAS:
            matrix = cells[at : at + high * wide].reshape(high, wide)
            lefts = left[: count * high].reshape(count, high)
            np.dot(lefts, matrix, by_right[: count * wide].reshape(count, wide))
            if len(gradient):
                rights = right[: count * wide].reshape(count, wide)
                np.dot(rights, matrix.T, by_left[: count * high].reshape(count, high))
        else:
            for k in range(count * wide):
                by_right[k] = 0
            for row in range(count):
                for j in range(high):
                    factor, total = left[uintp(row * high + j)], 0.0
                    for k in range(wide):
                        cell = cells[uintp(at + j * wide + k)]
                        by_right[uintp(row * wide + k)] += factor * cell
                        total += cell * right[uintp(row * wide + k)]
                    by_left[uintp(row * high + j)] = total
        for row in range(count):
            node, total = start + row, 0.0
            for k in range(wide):
                total += by_right[uintp(row * wide + k)] * right[uintp(row * wide + k)]
            values[node] = total
            weight = mass[node] / total if of_log else mass[node]
            if not len(gradient) or weight == 0:
                continue
            offset = policy_offsets[node, final]
            for k in range(wide):
                gradient[uintp(offset + k)] += weight * by_right[uintp(row * wide + k)]
            size = high
            for agent in range(final - 1, -1, -1):  # average out one agent at a time
                width, offset = widths[agent], policy_offsets[node, agent]
                size //= width
                _outer(policy, policy_offsets, widths, node, agent, weight, before, 0)
                for j in range(size):
                    factor, total = before[j], 0.0
                    for k in range(width):
                        value = by_left[uintp(row * high + j * width + k)]
                        gradient[uintp(offset + k)] += factor * value
                        total += value * policy[uintp(offset + k)]
                    by_left[uintp(row * high + j)] = total


@compiled(f"void({_LINKS}, f8[::1], f8, f8[::1])", fastmath=True)
def propagate(
    offsets: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    mass: np.ndarray,
    scale: float,
    out: np.ndarray,
) -> None:
    """Add `scale` times the mass of rows `first` to `last` to their targets in `out`."""
    for row in range(first, last):
        amount = mass[uintp(row)] * scale
        if amount != 0:
            for link in range(offsets[uintp(row)], offsets[uintp(row + 1)]):
                out[uintp(targets[uintp(link)])] += amount * weights[uintp(link)]


@compiled(f"void({_LINKS}, f8[::1], f8, f8[::1], f8[::1])")
def expect(
    offsets: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    values: np.ndarray,
    scale: float,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set rows of `out` to `scale` times their targets' values, plus `base` unless it is empty."""
    link = offsets[first]
    for row in range(first, last):
        total, end = 0.0, offsets[uintp(row + 1)]
        while link < end:
            total += values[uintp(targets[uintp(link)])] * weights[uintp(link)]
            link += 1
        out[uintp(row)] = scale * total + (base[uintp(row)] if len(base) else 0.0)


@compiled("void(i4[:, ::1], i8[::1], i8[::1], f8[:, ::1], f8[::1], f8[::1])")
def visit(
    policy_offsets: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    observation_probability: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each node's mass to its slices of `out`, times each observation's probability."""
    for block in range(len(starts) - 1):
        for node in range(starts[block], starts[block + 1]):
            at, weight = 0, mass[node]
            if weight != 0:
                for agent in range(len(widths)):
                    offset = policy_offsets[node, agent]
                    for k in range(widths[agent]):
                        out[uintp(offset + k)] += (
                            weight * observation_probability[block, uintp(at + k)]
                        )
                    at += widths[agent]
