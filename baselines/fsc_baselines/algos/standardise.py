"""Keeps the Box inputs of some networks standardised as experience comes in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fsc_baselines.snapshots import Snapshot
from fsc_baselines.tensors import as_tensor


class Standardiser:
    """Sets an `InputEncoder`'s mean and scale from all the values given, empty slots aside.

    The `networks` that read the encoder are changed to match, so that they compute what they did.
    """

    def __init__(self, encoder: Any, networks: Sequence[Any]) -> None:
        self._encoder = encoder
        self._networks = networks
        self.moments = np.zeros((3, encoder.values))  # count, mean, sum of squared deviations

    def update(self, discrete: Any, values: Any) -> None:
        """Add some states, as `InputEncoder.join` gives them."""
        encoder, (count, mean, squares) = self._encoder, self.moments
        added, own_mean, own_squares = _moments(
            as_tensor(values), as_tensor(encoder.is_filled(discrete))
        )
        # Chan's update: a sum of squares less a squared sum would lose a small spread.
        share, gap = added / np.maximum(count + added, 1), own_mean - mean
        squares = squares + own_squares
        self.moments = np.array(
            [count + added, mean + share * gap, squares + count * share * gap**2]
        )

        total, mean, squares = self.moments
        spread = np.sqrt(squares / np.maximum(total, 1))
        scale = np.where(spread <= 1e-13 * np.abs(mean), np.maximum(np.abs(mean), 1), spread)
        mean, scale = mean.astype(encoder.dtype), scale.astype(encoder.dtype)
        # The weights of a value that was never seen are still as they were drawn.
        stretch = np.where(count > 0, scale / encoder.scale, 1).astype(np.float32)
        shift = np.where(count > 0, (mean - encoder.mean) / encoder.scale, 0).astype(np.float32)
        encoder.mean, encoder.scale = mean, scale
        for layer in (network.first for network in self._networks):
            moved = layer.values.detach().cpu().numpy() * shift[:, None]
            layer.bias.data += torch.from_numpy(moved.sum(axis=0)).to(encoder.device)
            layer.values.data *= torch.from_numpy(stretch[:, None]).to(encoder.device)
            if layer.one_hots is not None:  # an empty slot's values stay 0
                unmoved = torch.from_numpy(encoder.sum_by_empty_slot(moved))
                layer.one_hots.data -= unmoved.to(encoder.device)

    def snapshot(self) -> Snapshot:
        return {"moments": self.moments, "mean": self._encoder.mean, "scale": self._encoder.scale}

    def restore(self, arrays: Snapshot) -> None:
        self.moments, self._encoder.mean, self._encoder.scale = (
            arrays[name].astype(own.dtype).reshape(own.shape)
            for name, own in self.snapshot().items()
        )


def _moments(values: torch.Tensor, is_filled: torch.Tensor) -> list[np.ndarray]:
    """The count, the mean and the sum of squared deviations of each column's filled values."""
    weights = is_filled.to(values.dtype)
    count = weights.sum(dim=0)
    rough = (values * weights).sum(dim=0) / count.clamp(min=1)
    deviations = (values - rough).mul_(weights)
    sums = count, rough, deviations.sum(dim=0), deviations.square_().sum(dim=0)
    added, centre, total, squares = torch.stack(sums).cpu().numpy().astype(np.float64)
    rest = total / np.maximum(added, 1)  # what rounding left out of the rough mean
    return [added, centre + rest, np.maximum(squares - rest * total, 0)]
