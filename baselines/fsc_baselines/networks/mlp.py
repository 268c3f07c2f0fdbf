"""The network of actors and critics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fsc_baselines.networks.inputs import InputEncoder, Inputs
from fsc_baselines.networks.one_hot import sum_rows
from fsc_baselines.snapshots import Snapshot


class InputLayer(nn.Module):
    """A linear layer over the flat encoding. Its matrices have a row for each input."""

    def __init__(self, encoder: InputEncoder, units: int) -> None:
        super().__init__()
        self.one_hots, self.values = (
            nn.Parameter(torch.zeros(count, units)) if count else None
            for count in (encoder.one_hots, encoder.values)
        )
        self.bias = nn.Parameter(torch.zeros(units))

    def forward(self, inputs: Inputs) -> torch.Tensor:
        total: torch.Tensor = self.bias
        if self.one_hots is not None:
            total = sum_rows(self.one_hots, inputs.indices).add_(total)
        return total if self.values is None else torch.addmm(total, inputs.values, self.values)


class MLP(nn.Module):
    """ReLU layers from `Inputs` to outputs of shape (states, outputs).

    The hidden weights are drawn from `rng`, or are zero without one. The last layer starts at zero.
    """

    def __init__(
        self,
        encoder: InputEncoder,
        hidden: Sequence[int],
        outputs: int,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__()
        self.hidden = tuple(hidden)
        self.first = InputLayer(encoder, hidden[0])
        with torch.random.fork_rng(devices=[]):  # leaves the caller's global stream as it was
            self.layers = nn.ModuleList(nn.Linear(*x) for x in pairwise([*hidden, outputs]))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        fans = [(x, encoder.active) for x in self.first.parameters() if x.ndim == 2]
        fans += [(x.weight, fan) for x, fan in zip(self.layers, hidden[:-1])]  # type: ignore[misc]
        if rng is not None:
            for matrix, fan in fans:
                weights = rng.normal(0, math.sqrt(2 / fan), matrix.shape)
                matrix.data.copy_(torch.from_numpy(weights))
        self.to(encoder.device)

    def forward(self, inputs: Inputs) -> torch.Tensor:
        activations: torch.Tensor = self.first(inputs)
        for layer in self.layers:
            activations = layer(activations.relu_())
        return activations


def save_weights(module: nn.Module) -> Snapshot:
    """A copy of a module's state, as NumPy arrays."""
    return {name: x.cpu().numpy().copy() for name, x in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Snapshot) -> None:
    """Undo `save_weights`. Arrays that do not fit raise ValueError."""
    try:
        module.load_state_dict({name: torch.tensor(x) for name, x in arrays.items()})
    except RuntimeError as error:
        raise ValueError(" ".join(str(error).split())) from None
