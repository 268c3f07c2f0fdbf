"""Algorithm 1: natural policy gradient on softmax tables, with exact advantages."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fsc_baselines.exact.chain import Chain, Evaluation, Policy


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities over the last of two axes."""
    weights = np.exp(logits - row_max(logits))
    return np.asarray(weights / (weights @ np.ones(logits.shape[1]))[:, None])


def row_max(table: np.ndarray) -> np.ndarray:
    """Each row's largest entry, as a column. NumPy's own is slow on short rows."""
    return np.take_along_axis(table, table.argmax(axis=1)[:, None], axis=1)


def greedy(table: np.ndarray) -> np.ndarray:
    """The deterministic policy that takes each row's first largest entry."""
    return np.asarray(table.argmax(axis=1)[:, None] == np.arange(table.shape[1]), float)


def iterate(chain: Chain, step_size: float) -> Iterator[tuple[Policy, Evaluation]]:
    """Yield each policy of Algorithm 1 with its evaluation, from the uniform one on.

    All agents add `step_size` times their advantages to their logits at once: eq. (6) of the
    paper, where `step_size` is eta / (1 - beta).
    """
    logits = [np.zeros(shape) for shape in chain.graph.shapes]
    while True:
        policy = [softmax(table) for table in logits]
        evaluation = chain.evaluate(policy)
        yield policy, evaluation
        for agent, table in enumerate(logits):
            table += step_size * evaluation.advantages[agent]
