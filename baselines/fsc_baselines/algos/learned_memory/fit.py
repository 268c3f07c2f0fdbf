"""Fits an automaton whose state predicts what happens next.

The automaton starts out random, with a distribution over next states in each entry of its table.
Its state is then a distribution too, so the expected log-loss of the predictions has an exact
gradient. That loss is linear in each entry, and descent drives the table to a deterministic one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fsc_baselines.compiled import compiled

_BATCH = 8192  # steps
_STEP = 0.5  # the root mean square change of the logits that are in use
_LOOSE, _STICKY = 2.0, 9.0  # the most that is added to the logit of keeping a state
_FORGET = 0.02  # the share of the logits dropped at first: an entropy bonus, which fades
_KEEP = 0.8  # the share of the counts carried from one batch to the next
_PRIOR = 2.0  # counts


class Sequences(NamedTuple):
    """Arrays of shape (streams, steps, ...). Every stream begins an episode; -1 is "none"."""

    inputs: np.ndarray  # (..., records): what the automaton reads after the step, in turn
    contexts: np.ndarray  # (..., kinds): what is known of each outcome without this automaton
    outcomes: np.ndarray  # (..., kinds): what to predict
    starts: np.ndarray  # whether the step is the first of an episode


def fit_automaton(
    data: Sequences, inputs: int, states: int, iterations: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A table [state, input] of next states from state 0, and its state at each step of `data`."""
    # Recent evidence is fitted best from states that change freely, but a cue lasts until it
    # matters only if they start out sticky. That takes fewer iterations to find.
    tries = ((_LOOSE, iterations), (_STICKY, max(iterations // 3, 80)))
    tables = [_descend(data, inputs, states, stay, count, rng) for stay, count in tries]
    fits = [(table, run_automaton(table, data)) for table in tables]
    table, visited = min(fits, key=lambda fit: _total_loss(data, fit[1], states))
    return _pruned(table, visited), visited


def _descend(
    data: Sequences,
    inputs: int,
    states: int,
    stay: float,
    iterations: int,
    rng: np.random.Generator,
) -> np.ndarray:
    streams, steps = data.starts.shape
    shape = (inputs, states, states)
    prior = np.diag(np.linspace(0, stay, states, dtype=np.float32))
    logits = rng.standard_normal(shape, np.float32) + prior
    counts = np.zeros(
        (max(data.contexts.max(), 0) + 1, data.outcomes.max() + 1, states), np.float32
    )
    for iteration in range(iterations):
        moves, costs = softmax(logits, axis=-1), _log_loss(counts)
        counts = _KEEP * counts + 1e-9  # or idle counts would decay into slow subnormal numbers
        slopes, visits = np.zeros(shape, np.float32), np.zeros(shape[:2], np.float32)
        batch = rng.integers(streams, size=max(1, _BATCH // steps))
        _sweep(*data, batch, moves, costs, counts, slopes, visits)
        # Advantages per visit, as in tabular NPG, shrunk where visits are few.
        slopes -= (moves * slopes).sum(axis=-1, keepdims=True)
        slopes /= (visits + _PRIOR)[..., None]
        size = np.sqrt(np.einsum("xl,xln->", visits, slopes**2) / (visits.sum() * states + 1e-9))
        logits += (prior - logits) * (_FORGET * max(0, 1 - 1.25 * iteration / iterations))
        logits -= _STEP / (size + 1e-9) * slopes
        logits = np.maximum(logits - logits.max(axis=-1, keepdims=True), -12)
    return np.asarray(logits.argmax(axis=-1).T)


def run_automaton(table: np.ndarray, data: Sequences) -> np.ndarray:
    """The state at each step of each stream."""
    streams, steps = data.starts.shape
    visited, state = np.empty((streams, steps), np.int64), np.zeros(streams, np.int64)
    for t in range(steps):
        visited[:, t] = state = np.where(data.starts[:, t], 0, state)
        for x in data.inputs[:, t].T:
            state = np.where(x < 0, state, table[state, x])
    return visited


def _pruned(table: np.ndarray, visited: np.ndarray) -> np.ndarray:
    """Drop the states that were never visited; an entry that led to one now stays put."""
    is_kept = np.bincount(visited.ravel(), minlength=len(table)) > 0
    table = np.where(is_kept[table], table, np.arange(len(table))[:, None])
    return np.asarray((is_kept.cumsum() - 1)[table[is_kept]])


def _total_loss(data: Sequences, visited: np.ndarray, states: int) -> float:
    is_real = data.contexts >= 0
    kinds = data.outcomes.max() + 1
    cells = (data.contexts * kinds + data.outcomes) * states + visited[..., None]
    size = (max(data.contexts.max(), 0) + 1) * kinds * states
    counts = np.bincount(cells[is_real], minlength=size)
    return float(counts @ _log_loss(counts.reshape(-1, kinds, states)).ravel())


def _log_loss(counts: np.ndarray) -> np.ndarray:
    """Of each outcome in each context and state, shrunk towards what the context alone says."""
    overall = counts.sum(axis=2, keepdims=True) + 0.1
    smoothed = counts + _PRIOR * overall / overall.sum(axis=1, keepdims=True)
    return np.asarray(np.log(smoothed.sum(axis=1, keepdims=True) / smoothed))


@compiled(inline="always", fastmath=True)
def _add(total: np.ndarray, row: np.ndarray, weight: float) -> None:
    for index in range(len(total)):
        total[index] += np.float32(weight) * row[index]


@compiled(
    "void(i8[:,:,::1], i8[:,:,::1], i8[:,:,::1], b1[:,::1], i8[::1], f4[:,:,::1], f4[:,:,::1], "
    "f4[:,:,::1], f4[:,:,::1], f4[:,::1])",
    fastmath=True,
)
def _sweep(
    inputs: np.ndarray,
    contexts: np.ndarray,
    outcomes: np.ndarray,
    starts: np.ndarray,
    batch: np.ndarray,
    moves: np.ndarray,
    costs: np.ndarray,
    counts: np.ndarray,
    slopes: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Forwards, the chance of each state; backwards, the loss still to come from each.

    Adds to the outcomes' `counts`, the gradient `slopes` in `moves`, and the entries' `visits`.
    """
    steps, records = inputs.shape[1:]
    states, kinds = moves.shape[1], outcomes.shape[2]
    beliefs = np.zeros((steps * records + 1, states), np.float32)
    ahead, earlier = np.zeros(states, np.float32), np.zeros(states, np.float32)
    backwards = moves.transpose(0, 2, 1).copy()
    for stream in batch:
        beliefs[:] = 0
        for t in range(steps):
            now = beliefs[t * records]
            if starts[stream, t]:
                now[:] = 0
                now[0] = 1
            for kind in range(kinds):
                if contexts[stream, t, kind] >= 0:
                    _add(counts[contexts[stream, t, kind], outcomes[stream, t, kind]], now, 1)
            for k in range(records):
                old, new = beliefs[t * records + k], beliefs[t * records + k + 1]
                x = inputs[stream, t, k]
                if x < 0:
                    _add(new, old, 1)
                    continue
                for state in range(states):
                    if old[state] > 1e-4:
                        _add(new, moves[x, state], old[state])
        for t in range(steps - 1, -1, -1):
            is_last = t == steps - 1 or starts[stream, t + 1]
            if is_last:
                ahead[:] = 0
            for k in range(records - 1, -1, -1):
                old, x = beliefs[t * records + k], inputs[stream, t, k]
                if x < 0 or is_last:
                    continue
                earlier[:] = 0
                _add(visits[x], old, 1)
                for state in range(states):
                    _add(earlier, backwards[x, state], ahead[state])
                    if old[state] > 1e-4:
                        _add(slopes[x, state], ahead, old[state])
                ahead, earlier = earlier, ahead
            for kind in range(kinds):
                if contexts[stream, t, kind] >= 0:
                    _add(ahead, costs[contexts[stream, t, kind], outcomes[stream, t, kind]], 1)
