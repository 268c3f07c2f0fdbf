"""Products with a network's Jacobian, from the activations of one forward pass.

Autograd would repeat or retrace that pass in each conjugate-gradient step, at several times the
cost for networks this small.
"""

from __future__ import annotations

import numpy as np
import torch

from fsc_baselines.compiled import compiled
from fsc_baselines.policies.inputs import Inputs
from fsc_baselines.policies.network import Network, first_layer

_through_relu = torch.ops.aten.threshold_backward.default


class Linearised:
    """A network at fixed weights and inputs."""

    def __init__(self, network: Network, weights: torch.Tensor, inputs: Inputs) -> None:
        self._network = network
        self._weights = weights
        self._inputs = inputs
        self._matrices = [matrix for matrix, _ in network.layers(weights)]
        self.outputs, self._activations = network.forward(weights, inputs)

    def push(self, direction: torch.Tensor) -> torch.Tensor:
        """J v: how the outputs change along a direction of the weights."""
        first, *middle, (last, last_bias) = self._network.layers(direction)
        hidden = self._activations
        change = _through_relu(first_layer(first, self._inputs), hidden[0], 0)
        for depth, (matrix, bias) in enumerate(middle, start=1):
            change = torch.addmm(bias, hidden[depth - 1], matrix).addmm_(
                change, self._matrices[depth]
            )
            change = _through_relu(change, hidden[depth], 0)
        outputs = torch.addmm(last_bias[:, None], last.T, hidden[-1].T)
        return outputs.addmm_(self._matrices[-1].T, change.T)

    def pull(self, slopes: torch.Tensor) -> torch.Tensor:
        """J' u: the gradient in the weights, given the gradient in the outputs."""
        gradient = torch.zeros_like(self._weights)
        (first, first_bias), *later = self._network.layers(gradient)
        slopes = slopes.T
        for (matrix, bias), weight, hidden in zip(
            later[::-1], self._matrices[:0:-1], self._activations[::-1]
        ):
            matrix.copy_((slopes.T @ hidden).T)
            torch.sum(slopes, 0, out=bias)
            slopes = _through_relu(slopes @ weight.T, hidden, 0)
        torch.sum(slopes, 0, out=first_bias)
        symbols, numbers = self._inputs
        if numbers.shape[1]:
            torch.mm(numbers.T, slopes, out=first[: numbers.shape[1]])
        if slopes.is_cpu:
            _add_rows(first.numpy(), symbols.numpy(), slopes.contiguous().numpy())
        else:
            for column in symbols.T:
                first.index_add_(0, column, slopes)
        return gradient


@compiled("void(float32[:, ::1], int32[:, ::1], float32[:, ::1])", fastmath=True)
def _add_rows(totals: np.ndarray, symbols: np.ndarray, rows: np.ndarray) -> None:
    """`index_add_` for every column of `symbols`, which torch does far more slowly on a CPU."""
    for state in range(symbols.shape[0]):
        row = rows[state]
        for symbol in symbols[state]:
            total = totals[symbol]
            for unit in range(len(row)):
                total[unit] += row[unit]
