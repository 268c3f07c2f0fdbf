"""Makes the first layer learn fastest from those mixes of its Box inputs that predict the future.

A window of positions holds the velocity only as a small difference between nearly equal inputs,
and a noisy one holds the position only as their mean. Whitening would bring out the first, and the
noise with it. Canonical correlation with the next observations brings out both, and not the noise.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from fsc_baselines.algos.experience import Experience
from fsc_baselines.snapshots import Snapshot
from fsc_baselines.tensors import as_tensor, take_rows

_AHEAD = 8  # observations
_SAMPLES = 1024  # of a batch
_MOST_INPUTS = 256  # past which the eigenvectors cost too much
_MOST_OBSERVED = 8  # with more, so many mixes predict that none stands out, and learning slows
_RIDGE = 1e-4  # inputs have unit variance
_PLAIN = 0.4  # the weight that all inputs keep, where a mix that predicts perfectly has 1


class Preconditioner:
    """For `inputs` Box values, of which the first `observed` are the current observation.

    It does nothing where they are no more than that, or where either are too many.
    """

    def __init__(self, inputs: int, observed: int) -> None:
        self._inputs, self._observed = inputs, observed
        self._is_used = 0 < observed <= _MOST_OBSERVED and observed < inputs <= _MOST_INPUTS
        size = (inputs + _AHEAD * observed) * self._is_used
        self._moments, self._batches = np.zeros((size, size)), 0
        self._basis: np.ndarray | None = None

    def update(self, inputs: Any, batch: Experience, rng: np.random.Generator) -> None:
        """Add a batch, given the `Inputs` of its distinct states."""
        if not self._is_used:
            return
        following = batch.next_visits.ravel()
        paths = rng.integers(len(following), size=(1, _SAMPLES))
        for _ in range(_AHEAD):
            paths = paths[:, paths[-1] < len(following)]
            paths = np.vstack([paths, following[paths[-1]]])
            paths = paths[:, batch.times[paths[-1]] > batch.times[paths[-2]]]  # in one episode
        if paths.shape[1] < _SAMPLES // 8:
            return
        rows = (
            take_rows(inputs.values, batch.visited[0].states[paths.ravel()]).cpu().double().numpy()
        )
        now, *later = rows.reshape(*paths.shape, -1)
        joined = np.hstack([now, *(x[:, : self._observed] for x in later)])
        # Every batch counts alike: a good policy visits too few states to show their spread.
        self._batches += 1
        self._moments += (joined.T @ joined / len(joined) - self._moments) / self._batches
        self._find_basis()

    def _find_basis(self) -> None:
        size = self._inputs
        (past, cross), (_, future) = (
            np.hsplit(x, [size]) for x in np.vsplit(self._moments, [size])
        )
        whiten = _power(past, -0.5, _RIDGE)
        left, correlations, _ = np.linalg.svd(whiten @ cross @ _power(future, -0.5, _RIDGE), False)
        mixes = whiten @ left * correlations**2
        metric = mixes @ mixes.T + _PLAIN / size * np.eye(size)
        metric *= (np.trace(past) + _RIDGE) / ((metric * past).sum() + _RIDGE)
        self._basis = _power(metric, 0.5).astype(np.float32)

    @contextmanager
    def applied(self, networks: Sequence[Any]) -> Iterator[None]:
        """Within this, any optimiser of the `networks` is preconditioned."""
        with ExitStack() as stack:
            for layer in [] if self._basis is None else [x.first for x in networks]:
                stack.enter_context(layer.moving_in(as_tensor(self._basis, layer.bias.device)))
            yield

    def snapshot(self) -> Snapshot:
        return {"moments": self._moments.copy(), "batches": np.array(self._batches)}

    def restore(self, arrays: Snapshot) -> None:
        self._moments = arrays["moments"].reshape(self._moments.shape).copy()
        self._batches = int(arrays["batches"].item())
        if self._batches:
            self._find_basis()


def _power(matrix: np.ndarray, exponent: float, ridge: float = 0.0) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * (values.clip(0) + ridge) ** exponent) @ vectors.T)
