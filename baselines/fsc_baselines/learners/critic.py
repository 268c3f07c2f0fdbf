"""The value of an information state, given also the steps that remain."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from fsc_baselines.learners.derivatives import Linearised
from fsc_baselines.policies.inputs import Inputs, Reader
from fsc_baselines.policies.network import Network

_MINIBATCH = 512


class Critic:
    """A network with one output for each of a few functions of the time left; V is their mix.

    So the network runs once for each distinct information state, whatever the step. It learns in
    units of `spread` about `centre`, which follow the targets without changing its values.
    """

    def __init__(
        self,
        reader: Reader,
        hidden: Sequence[int],
        horizon: int | None,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self._horizon = horizon
        self._rate = rate
        self._device = reader.device
        self.network = Network(reader, hidden, len(self.time_basis(np.zeros(1))))
        self.weights = self.network.initial(rng)
        self._moments = torch.zeros((2, self.network.size), device=reader.device)
        self._updates, self._centre, self._spread = 0, 0.0, 1.0

    def time_basis(self, steps: np.ndarray) -> np.ndarray:
        """Shape (functions, samples): a constant, the time left, and the end's nearness."""
        if self._horizon is None:
            return np.ones((1, len(steps)), np.float32)
        left = (self._horizon - steps).astype(np.float32)
        nearness = np.exp2(np.maximum(1 - left, -30))
        return np.stack([np.ones_like(left), 2 * left / self._horizon - 1, nearness])

    def values(self, inputs: Inputs, states: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The value of each sample, which is in state number `states[k]` of `inputs`."""
        outputs = self.network.forward(self.weights, inputs)[0].cpu().numpy()
        mixed = np.einsum("fk,fk->k", outputs.take(states, axis=1), basis)
        return np.asarray(mixed * np.float32(self._spread) + np.float32(self._centre))

    def fit(
        self,
        inputs: Inputs,
        states: np.ndarray,
        basis: np.ndarray,
        targets: np.ndarray,
        updates: int,
        rng: np.random.Generator,
    ) -> None:
        """Take some Adam steps on the squared error."""
        self._rescale(float(targets.mean()), float(targets.std()) or self._spread)
        picks = rng.integers(len(states), size=(updates, min(_MINIBATCH, len(states))))
        scaled = (targets[picks] - np.float32(self._centre)) / np.float32(self._spread)
        batches = (states[picks], basis[:, picks].swapaxes(0, 1), scaled)
        for rows, mix, wanted in zip(*(torch.from_numpy(x).to(self._device) for x in batches)):
            network = Linearised(self.network, self.weights, inputs.take(rows))
            errors = (network.outputs * mix).sum(0).sub_(wanted).div_(len(rows))
            self._descend(network.pull(errors * mix))
        # The moments of idle weights would decay into subnormal numbers, which are slow.
        self._moments = self._moments.hardshrink(1e-25)

    def _rescale(self, centre: float, spread: float) -> None:
        matrix, bias = self.network.layers(self.weights)[-1]
        if self._updates:
            matrix *= self._spread / spread
            bias *= self._spread / spread
            bias[0] += (self._centre - centre) / spread
        self._centre, self._spread = centre, spread

    def _descend(self, gradient: torch.Tensor) -> None:
        """Adam. torch.optim's takes a second to import and longer per step than the network."""
        self._updates += 1
        mean, square = self._moments
        mean.lerp_(gradient, 0.2)
        square.lerp_(gradient.square_(), 0.01)
        rate = self._rate * (1 - 0.99**self._updates) ** 0.5 / (1 - 0.8**self._updates)
        self.weights.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "weights": self.weights.cpu().numpy().copy(),
            "moments": self._moments.cpu().numpy().copy(),
            "scalars": np.array([self._updates, self._centre, self._spread]),
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.weights = torch.tensor(arrays["weights"], device=self._device)
        self._moments = torch.tensor(arrays["moments"], device=self._device)
        updates, self._centre, self._spread = arrays["scalars"].tolist()
        self._updates = int(updates)
