"""The value of an information state, given also the steps that remain."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch.optim.adam import adam

from fsc_baselines.networks.inputs import InputEncoder, Inputs
from fsc_baselines.networks.mlp import MLP, load_weights, save_weights
from fsc_baselines.snapshots import Snapshot, under, within


class Critic:
    """A network with an output for each of three functions of the time left; V is their mix.

    So the network runs once for each distinct information state, whatever the step. It learns in
    units of the targets' spread about their mean, which change without changing its values.
    """

    def __init__(
        self,
        encoder: InputEncoder,
        hidden: Sequence[int],
        horizon: int | None,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self._horizon = horizon
        self._rate = rate
        self._device = encoder.device
        self.network = MLP(encoder, hidden, 3, rng)
        self._parameters: dict[str, torch.Tensor] = dict(self.network.named_parameters())
        self._means, self._squares = (
            [torch.zeros_like(x) for x in self._parameters.values()] for _ in range(2)
        )
        self._updates = [torch.zeros((), device=self._device) for _ in self._parameters]
        self._centre, self._spread = 0.0, 1.0
        # A short rollout sees little of a long episode, and cannot tell the three functions apart.
        # Smaller ones are learned more slowly, which leaves most of the value to the constant.
        self._time_weight = min(max(10 / (horizon or 1), 0.2), 1.0)

    def time_basis(self, times: np.ndarray) -> np.ndarray:
        """Shape (samples, 3): a constant, the time left, and the end's nearness."""
        table = np.zeros((times.max() + 1, 3), np.float32)
        table[:, 0] = 1
        if self._horizon is not None:
            left = np.maximum(self._horizon - np.arange(len(table)), 0)
            table[:, 1], table[:, 2] = 2 * left / self._horizon - 1, 2.0 ** (1 - left.clip(max=31))
        table[:, 1:] *= self._time_weight
        return table.take(times, axis=0)

    def values(self, inputs: Inputs, states: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The value of each sample, which is in row `states[k]` of `inputs`."""
        with torch.inference_mode():
            outputs = self.network(inputs).cpu().numpy()
        mixed = (outputs.take(states, axis=0) * basis) @ np.ones(3, np.float32)
        return np.asarray(mixed.astype(np.float64) * self._spread + self._centre)

    def fit(
        self,
        inputs: Inputs,
        states: np.ndarray,
        basis: np.ndarray,
        targets: np.ndarray,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        """Take Adam steps on the squared error from `targets`. `shape` is (steps, minibatch)."""
        self._rescale(float(targets.mean()), float(targets.std()) or self._spread)
        picks = rng.integers(len(states), size=shape)
        scaled = ((targets[picks] - self._centre) / self._spread).astype(np.float32)
        batches = (states[picks], basis.take(picks, axis=0), scaled)
        parameters = list(self._parameters.values())
        for rows, mix, wanted in zip(*(torch.from_numpy(x).to(self._device) for x in batches)):
            values = (self.network(inputs.take(rows)) * mix).sum(-1)
            gradients = torch.autograd.grad(
                torch.nn.functional.mse_loss(values, wanted), parameters
            )
            # The class `torch.optim.Adam` would import torch's compiler, which takes seconds.
            with torch.no_grad():
                adam(
                    parameters, [x.contiguous() for x in gradients], self._means, self._squares, [],
                    self._updates, fused=True, amsgrad=False, beta1=0.8, beta2=0.99, lr=self._rate,
                    weight_decay=0.0, eps=1e-8, maximize=False,
                )  # fmt: skip

    def _rescale(self, centre: float, spread: float) -> None:
        *_, matrix, bias = (x.detach() for x in self._parameters.values())
        if self._updates[0]:
            matrix *= self._spread / spread
            bias *= self._spread / spread
            bias[0] += (self._centre - centre) / spread
        self._centre, self._spread = centre, spread

    def snapshot(self) -> Snapshot:
        arrays = under("network", save_weights(self.network))
        for name, moments in (("means", self._means), ("squares", self._squares)):
            copies = (x.cpu().numpy().copy() for x in moments)
            arrays |= under(name, dict(zip(self._parameters, copies)))
        return {
            "scalars": np.array(
                [float(self._updates[0]), self._centre, self._spread, self._time_weight]
            ),
            **arrays,
        }

    def restore(self, arrays: Snapshot) -> None:
        load_weights(self.network, within("network", arrays))
        self._means, self._squares = (
            [
                torch.tensor(arrays[f"{kind}/{name}"].reshape(x.shape), dtype=x.dtype).to(x.device)
                for name, x in self._parameters.items()
            ]
            for kind in ("means", "squares")
        )
        updates, self._centre, self._spread, self._time_weight = arrays["scalars"].tolist()
        for count in self._updates:
            count.fill_(updates)
