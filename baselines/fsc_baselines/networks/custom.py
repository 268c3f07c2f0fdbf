"""A user's own module, between the wrapped observations and the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from fsc_baselines.networks.features import Rows
from fsc_baselines.networks.inputs import Inputs
from fsc_baselines.networks.mlp import Head
from fsc_baselines.tensors import as_tensor
from fsc_wrappers import Encoding
from fsc_wrappers.spaces import Arrays

BuildNetwork = Callable[[spaces.Space[Any]], nn.Module]


class ObservationEncoder:
    """Has the methods of `InputEncoder`, and puts the wrapped observation into `Inputs.images`."""

    values = 0
    fits_float32 = True

    def __init__(self, encoding: Encoding, device: str = "cpu") -> None:
        self.device = torch.device(device)
        self._encoding = encoding
        self.space = encoding.state_space
        self.keys = list(self.space.keys()) if isinstance(self.space, spaces.Dict) else None
        self._parts = [self.space] if self.keys is None else [self.space[x] for x in self.keys]  # type: ignore[index]
        self.numbers = sum(math.prod(part.shape or ()) for part in self._parts)
        self.dtype = np.dtype(np.float32)
        self.mean = self.scale = np.zeros(0, self.dtype)

    def restore(self, arrays: Any) -> None:
        """Nothing is scaled, so nothing is stored."""

    def join(self, arrays: Arrays) -> Rows:
        encoded = self._encoding.encode_information(
            tuple([x.reshape(-1, x.shape[-1]) for x in arrays])
        )
        parts = [as_tensor(x) for x in ([encoded] if self.keys is None else encoded.values())]
        nothing = np.empty((len(parts[0]), 0), np.int32)
        return nothing, nothing, *parts

    def __call__(self, discrete: Any, values: Any, *images: torch.Tensor) -> Inputs:
        nothing = as_tensor(discrete, self.device)
        return Inputs(nothing, nothing, tuple([x.to(self.device) for x in images]))

    def example(self) -> Inputs:
        """Two observations of zeros."""
        zeros = [as_tensor(np.zeros((2, *(x.shape or ())), x.dtype)) for x in self._parts]
        return self(np.empty((2, 0), np.int32), None, *zeros)


class CustomNetwork(nn.Module):
    """`build(space)` gives the features, and a `Head` the outputs."""

    hidden = ()

    def __init__(
        self,
        encoder: ObservationEncoder,
        build: BuildNetwork,
        outputs: int,
        spreads: int,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__()
        self._keys = encoder.keys
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0 if rng is None else int(rng.integers(2**63)))
            body = build(encoder.space)
            if not isinstance(body, nn.Module):
                raise TypeError(f"network must return a torch.nn.Module, got {type(body).__name__}")
            # An update compares two passes over one batch, which dropout would make differ.
            self.body = body.to(encoder.device).eval()
            with torch.no_grad():
                features = self.features(encoder.example())
            if not torch.is_tensor(features) or features.ndim != 2 or len(features) != 2:
                raise ValueError(
                    "network's module must map a batch of observations to a tensor of shape "
                    f"(batch, features), but for 2 it gave {getattr(features, 'shape', features)}"
                )
        self.last = Head(features.shape[1], outputs, spreads).to(encoder.device)

    def features(self, inputs: Inputs) -> torch.Tensor:
        """What the last layer reads: (states, features)."""
        parts = inputs.images
        result: torch.Tensor = self.body(
            parts[0] if self._keys is None else dict(zip(self._keys, parts))
        )
        return result

    def finish(self, last: torch.Tensor, inputs: Any) -> torch.Tensor:
        """The outputs, which are those of the last layer."""
        return last

    def forward(self, inputs: Inputs) -> torch.Tensor:
        outputs: torch.Tensor = self.last(self.features(inputs))
        return outputs
