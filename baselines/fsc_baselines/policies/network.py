"""A ReLU network whose weights are one flat vector, as trust-region maths wants them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from fsc_baselines.policies.inputs import Inputs, Reader

Layer = tuple[torch.Tensor, torch.Tensor]  # weights of shape (inputs, outputs), and biases


class Network:
    """The shape of a network. Its outputs have the states as their last axis."""

    def __init__(self, reader: Reader, hidden: Sequence[int], outputs: int) -> None:
        self.reader = reader
        self.hidden = tuple(hidden)
        self._shapes = list(pairwise([reader.rows, *hidden, outputs]))
        self._sizes = [size for rows, columns in self._shapes for size in (rows * columns, columns)]
        self.size = sum(self._sizes)

    def layers(self, weights: torch.Tensor) -> list[Layer]:
        """Views of a flat vector."""
        parts = weights.split_with_sizes(self._sizes)
        return [(w.view(shape), b) for w, b, shape in zip(parts[::2], parts[1::2], self._shapes)]

    def initial(self, rng: np.random.Generator) -> torch.Tensor:
        """Random hidden layers, under a last layer of zeros."""
        weights = torch.zeros(self.size)
        fans = [self.reader.active, *self.hidden]
        for (matrix, _), fan in zip(self.layers(weights)[:-1], fans):
            matrix.copy_(torch.from_numpy(rng.normal(0, math.sqrt(2 / fan), matrix.shape)))
        return weights.to(self.reader.device)

    def forward(
        self, weights: torch.Tensor, inputs: Inputs
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The outputs, and the activations of each hidden layer."""
        first, *middle, (matrix, bias) = self.layers(weights)
        activations = [first_layer(first, inputs).relu_()]
        for weight, offset in middle:
            activations.append(torch.addmm(offset, activations[-1], weight).relu_())
        return torch.addmm(bias[:, None], matrix.T, activations[-1].T), activations


def first_layer(layer: Layer, inputs: Inputs) -> torch.Tensor:
    """The product with the flat encoding, at the cost of its non-zero entries."""
    (matrix, bias), (symbols, numbers) = layer, inputs
    if not symbols.shape[1]:
        return torch.addmm(bias, numbers, matrix)
    starts = torch.arange(
        0, symbols.numel(), symbols.shape[1], dtype=torch.int32, device=bias.device
    )
    total = torch.embedding_bag(matrix, symbols.view(-1), starts)[0].add_(bias)
    return total.addmm_(numbers, matrix[: numbers.shape[1]]) if numbers.shape[1] else total
