"""Chooses the discount and the GAE weight of the advantages, from what a run measures.

A short horizon gives a policy gradient with little noise, and a biased one. Each candidate's
gradient is taken on two independent halves of a batch. What the halves agree on is signal, and the
rest is noise. The candidates are then mixed so as to come nearest to the gradient of the true
objective. Noise falls as batches grow, so the mix ends on that objective wherever it differs.
"""

from __future__ import annotations

import numpy as np
import torch

from fsc_baselines.snapshots import Snapshot

SHORT_DISCOUNTS = (0.0, 0.6, 0.85, 0.95)
HEADS = len(SHORT_DISCOUNTS) + 1  # the critic values each of them, and the objective's own
_USUAL = -2  # the candidate that is used where the measurements show nothing
_LEAST_SIGNAL = 0.15  # that it is taken to have, as a share of its noise
_KEPT = 0.85  # of the earlier measurements, at each new one


class Estimators:
    """Candidate k is GAE with `lambdas[k]` on the critic's head `heads[k]`.

    The last one stands for the true objective.

    Args:
        gamma: The discount of the objective.
        may_shorten: Whether the advantages may use smaller discounts.
        gae_lambda: The weight of every candidate, or None to choose that too.
        held: The candidates to mix equally, whatever would be measured.
    """

    def __init__(
        self, gamma: float, may_shorten: bool, gae_lambda: float | None, held: tuple[int, ...] = ()
    ) -> None:
        self.discounts = (
            np.minimum([*SHORT_DISCOUNTS, 1], gamma) if may_shorten else np.full(HEADS, gamma)
        )
        self.heads = np.array([0, 1, 2, 3, 4, 4, 4])
        self.lambdas = np.array([0.8, 0.7, 0.8, 0.8, 0.4, 0.8, 0.95])
        if gae_lambda is not None:
            self.lambdas[:] = gae_lambda
        self.is_fixed = bool(held) or (not may_shorten and gae_lambda is not None)
        self.weights = np.eye(len(self.heads))[[*held] or [_USUAL]].mean(axis=0)
        self._signal, self._noise = np.zeros((2, len(self.heads), len(self.heads)))

    @property
    def gamma(self) -> float:
        """The mean discount of the mix."""
        return float(self.weights @ self.discounts[self.heads])

    @property
    def gae_lambda(self) -> float:
        """The mean GAE weight of the mix."""
        return float(self.weights @ self.lambdas)

    def measure(self, gradients: np.ndarray, batch: int) -> None:
        """Take in the candidates' gradients, and mix them anew.

        Args:
            gradients: Shape (2, candidates, size): each half's, for advantages of unit spread.
            batch: The number of samples in both halves.
        """
        first, second = gradients
        cross, gap = first @ second.T, (first - second) / 2
        self._signal += (1 - _KEPT) * ((cross + cross.T) / 2 - self._signal)
        self._noise += (1 - _KEPT) * (batch * gap @ gap.T - self._noise)  # that of one sample
        values, vectors = np.linalg.eigh(self._signal)
        signal, noise = (vectors * values.clip(0)) @ vectors.T, self._noise / batch
        weights = _least_squares(signal + noise, self._signal[-1] + _LEAST_SIGNAL * noise[_USUAL])
        if weights.sum() > 0:
            self.weights = weights / weights.sum()

    def snapshot(self) -> Snapshot:
        return {"weights": self.weights, "signal": self._signal.copy(), "noise": self._noise.copy()}

    def restore(self, arrays: Snapshot) -> None:
        if self.is_fixed:
            return
        self.weights, self._signal, self._noise = (
            arrays[name].reshape(own.shape).copy() for name, own in self.snapshot().items()
        )


def unit_spread(advantages: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and standard deviation 1, or all 0 if it is constant."""
    centred = advantages - advantages.mean(axis=-1, keepdims=True)
    spreads = np.sqrt(np.einsum("...k,...k", centred, centred) / centred.shape[-1])[..., None]
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))


def last_layer_gradients(
    features: torch.Tensor,
    scores: torch.Tensor,
    shares: torch.Tensor,
    gains: torch.Tensor,
) -> np.ndarray:
    """Natural policy gradients in the last layer alone, which stand in for the whole network's.

    Args:
        features: What that layer reads: (rows, features).
        scores: The derivative of each row's log-probability in the outputs: (rows, outputs).
        shares: The share of the samples that each row stands for.
        gains: Each row's advantage times its share: (gradients, rows).

    Returns:
        Shape (gradients, size), in coordinates where the Fisher matrix is near the identity.
    """
    features = torch.nn.functional.pad(features, (0, 1), value=1.0)
    moments = ((features.T * shares) @ features).cpu().double().numpy()
    spreads = (shares @ scores.square()).cpu().double().numpy()
    raw = ((gains[:, None] * scores.T).flatten(0, 1) @ features).cpu().double().numpy()
    values, vectors = np.linalg.eigh(moments)
    whitened = raw @ vectors / np.sqrt(values.clip(0) + 0.03 * values.mean())
    scales = np.sqrt(spreads + 0.03 * spreads.mean() + 1e-30)[:, None]
    return np.asarray(
        (whitened.reshape(len(gains), len(scales), -1) / scales).reshape(len(gains), -1)
    )


def _least_squares(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The w >= 0 that minimises w' matrix w - 2 w' target, found by trying every support."""
    size = len(target)
    chosen = (np.arange(1, 2**size)[:, None] >> np.arange(size)) % 2 > 0
    ridge = 1e-3 * np.diag(matrix.diagonal() + 1e-3 * matrix.trace() + 1e-300)
    systems = np.where(chosen[:, None] & chosen[:, :, None], matrix + ridge, np.eye(size))
    weights = np.linalg.solve(systems, (chosen * target)[..., None])[..., 0]
    weights[(weights < 0).any(axis=1)] = 0
    return np.asarray(weights[(weights @ target).argmax()])
