"""Keeps the Box inputs of some networks standardised as experience comes in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from fsc_baselines.networks.inputs import InputEncoder
from fsc_baselines.networks.mlp import InputLayer


class Standardiser:
    """Sets an encoder's mean and scale from all the values seen, empty slots aside.

    The `layers` that read the encoder are changed to match, so that they compute what they did.
    """

    def __init__(self, encoder: InputEncoder, layers: Sequence[InputLayer]) -> None:
        self._encoder = encoder
        self._layers = layers
        self.moments = np.zeros((3, encoder.values))  # count, mean, sum of squared deviations

    def update(self, discrete: np.ndarray, values: np.ndarray) -> None:
        """Add some states, as `InputEncoder.join` gives them."""
        encoder, (count, mean, squares) = self._encoder, self.moments
        is_filled = encoder.is_filled(discrete)
        added = is_filled.sum(axis=0)
        own_mean = values.sum(axis=0, dtype=np.float64) / np.maximum(added, 1)
        deviations = (values - own_mean.astype(values.dtype)) * is_filled
        # Chan's update: a sum of squares less a squared sum would lose a small spread.
        share, gap = added / np.maximum(count + added, 1), own_mean - mean
        squares = squares + np.einsum("kx,kx->x", deviations, deviations, dtype=np.float64)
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
        for layer in self._layers:
            assert layer.values is not None
            moved = layer.values.detach().cpu().numpy() * shift[:, None]
            layer.bias.data += torch.from_numpy(moved.sum(axis=0)).to(encoder.device)
            layer.values.data *= torch.from_numpy(stretch[:, None]).to(encoder.device)
            if layer.one_hots is not None:  # an empty slot's values stay 0
                unmoved = torch.from_numpy(encoder.sum_by_empty_slot(moved))
                layer.one_hots.data -= unmoved.to(encoder.device)
