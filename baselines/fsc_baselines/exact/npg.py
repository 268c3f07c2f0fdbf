"""Algorithm 1: natural policy gradient on softmax tables, with exact advantages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fsc_baselines.exact.model.chain import Chain, PolicyEvaluation, PolicyTables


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


def step_logits(
    logits: Sequence[np.ndarray] | Mapping[int, np.ndarray],
    evaluation: PolicyEvaluation,
    step_size: float,
    *,
    decay: float = 0.0,
    floor: float | None = None,
) -> None:
    """The natural gradient step, eq. (6): add `step_size` times the advantages, in place.

    Args:
        logits: By agent, of shape (information states, actions).
        evaluation: Of the policy that the logits give. Only the agents that it covers change.
        step_size: The paper's eta / (1 - beta).
        decay: The share of the logits that is dropped first, which acts as an entropy bonus.
        floor: If given, each row is shifted so that its largest logit is 0, and clipped at this.
    """
    for agent, advantages in evaluation.advantages.items():
        table = logits[agent]
        if decay:
            table *= 1 - decay
        table += step_size * advantages
        if floor is not None:
            table -= row_max(table)
            np.maximum(table, floor, out=table)


def iterate(chain: Chain, step_size: float) -> Iterator[tuple[PolicyTables, PolicyEvaluation]]:
    """Yield each policy of Algorithm 1 with its evaluation, from the uniform one on."""
    logits = [np.zeros(shape) for shape in chain.graph.shapes]
    while True:
        policy = [softmax(table) for table in logits]
        evaluation = chain.evaluate(policy)
        yield policy, evaluation
        step_logits(logits, evaluation, step_size)
