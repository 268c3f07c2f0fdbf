"""The network of actors and critics."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise

import numpy as np
import torch
from torch import nn

from fsc_baselines.networks.by_action import ActionKeys
from fsc_baselines.networks.images import ConvNet
from fsc_baselines.networks.inputs import InputEncoder, Inputs
from fsc_baselines.networks.one_hot import sum_rows
from fsc_baselines.sampling import LOG_STD_OFFSET
from fsc_baselines.snapshots import Snapshot


class InputLayer(nn.Module):
    """A linear layer over the flat encoding, plus a `ConvNet` for each stack of images.

    Its matrices have a row for each input.
    """

    def __init__(self, encoder: InputEncoder, units: int) -> None:
        super().__init__()
        self.one_hots, self.values = (
            nn.Parameter(torch.zeros(count, units)) if count else None
            for count in (encoder.one_hots, encoder.values)
        )
        self.bias = nn.Parameter(torch.zeros(units))
        self.images = nn.ModuleList(ConvNet(stack, units) for stack in encoder.stacks)
        self._moving: tuple[torch.Tensor, torch.Tensor] | None = None

    @contextmanager
    def moving_in(self, basis: torch.Tensor) -> Iterator[None]:
        """Within this, `values` holds the change of those weights, in the square `basis`."""
        assert self.values is not None
        self._moving = self.values.data.clone(), basis
        self.values.data.zero_()
        try:
            yield
        finally:
            self.values.data.copy_(torch.addmm(*self._moving, self.values.data))
            self._moving = None

    def forward(self, inputs: Inputs) -> torch.Tensor:
        total: torch.Tensor = self.bias
        if self.one_hots is not None:
            total = sum_rows(self.one_hots, inputs.indices).add_(total)
        if inputs.images:
            total = sum((net(x) for net, x in zip(self.images, inputs.images)), total)
        if self.values is None:
            return total
        weights = torch.addmm(*self._moving, self.values) if self._moving else self.values
        return torch.addmm(total, inputs.values, weights)


class Head(nn.Linear):
    """A last layer, which starts at zero.

    Its last `spreads` outputs are the same in every state. They stand for the log standard
    deviations of Gaussians, which start at 0.
    """

    def __init__(self, features: int, outputs: int, spreads: int) -> None:
        super().__init__(features, outputs - spreads)
        self.spreads = nn.Parameter(torch.full((spreads,), -LOG_STD_OFFSET)) if spreads else None

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        # A few outputs are computed, and later reduced, faster with the states side by side.
        outputs = torch.addmm(self.bias[:, None], self.weight, features.T)
        if self.spreads is not None:
            outputs = torch.cat([outputs, self.spreads[:, None].expand(-1, len(features))])
        return outputs.T


class MLP(nn.Module):
    """ReLU layers from `Inputs` to outputs of shape (states, outputs).

    The hidden weights are drawn from `rng`, or are zero without one. `spreads` is as for `Head`.
    The first outputs may be the logits of `actions` that have inputs of their own.
    """

    def __init__(
        self,
        encoder: InputEncoder,
        hidden: Sequence[int],
        outputs: int,
        spreads: int,
        rng: np.random.Generator | None = None,
        actions: int = 0,
    ) -> None:
        super().__init__()
        keys = ActionKeys(encoder, actions) if actions else None
        self._keys = keys if keys and keys.size else None
        self._actions = actions
        self.hidden = tuple(hidden)
        with torch.random.fork_rng(devices=[]):  # leaves the caller's global stream as it was
            self.first = InputLayer(encoder, hidden[0])
            self.layers = nn.ModuleList(nn.Linear(*x) for x in pairwise(hidden))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        # A stack of images weighs as much at first as all the other inputs do.
        others = encoder.active * (1 + len(encoder.stacks))
        fans = [(x, others) for x in (self.first.one_hots, self.first.values) if x is not None]
        fans += [pair for net in self.first.images for pair in net.fans()]  # type: ignore[operator]
        fans += [(x.weight, fan) for x, fan in zip(self.layers, hidden[:-1])]  # type: ignore[misc]
        if rng is not None:
            for matrix, fan in fans:
                weights = rng.normal(0, math.sqrt(2 / fan), matrix.shape)
                matrix.data.copy_(torch.from_numpy(weights))
        self.layers.append(Head(hidden[-1], outputs + (keys.size if keys else 0), spreads))
        self.to(encoder.device)

    @property
    def last(self) -> nn.Module:
        """The linear layer that gives the outputs."""
        return self.layers[-1]

    def features(self, inputs: Inputs) -> torch.Tensor:
        """What the last layer reads: (states, features)."""
        activations: torch.Tensor = self.first(inputs).relu_()
        for layer in islice(self.layers, len(self.hidden) - 1):
            activations = layer(activations).relu_()
        return activations

    def forward(self, inputs: Inputs) -> torch.Tensor:
        return self.finish(self.last(self.features(inputs)), inputs)

    def finish(self, last: torch.Tensor, inputs: Inputs) -> torch.Tensor:
        """The outputs, given those of the last layer."""
        if self._keys is None:
            return last
        size = self._keys.size
        query, logits, rest = last.tensor_split([size, size + self._actions], dim=1)
        logits = logits + self._keys.scores(query, inputs.indices, inputs.values)
        return torch.cat([logits, rest], dim=1) if rest.numel() else logits


def save_weights(module: nn.Module) -> Snapshot:
    """A copy of a module's state, as NumPy arrays."""
    return {name: x.cpu().numpy().copy() for name, x in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Snapshot) -> None:
    """Undo `save_weights`. Arrays that do not fit raise ValueError."""
    try:
        module.load_state_dict({name: torch.tensor(x) for name, x in arrays.items()})
    except RuntimeError as error:
        raise ValueError(" ".join(str(error).split())) from None
