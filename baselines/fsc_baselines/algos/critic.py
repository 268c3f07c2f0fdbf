"""The values of a state under several discounts, given also the steps that remain."""

from __future__ import annotations

import numpy as np
import torch

from fsc_baselines.algos.adam import Adam
from fsc_baselines.algos.estimators import HEADS
from fsc_baselines.compiled import compiled
from fsc_baselines.networks.design import Design, Encoder
from fsc_baselines.networks.inputs import Inputs
from fsc_baselines.networks.mlp import load_weights, save_weights
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_baselines.tensors import as_tensor


class Critic:
    """Each head has an output for each of three functions of the time left, and V is their mix.

    So the network runs once for each distinct state, whatever the step. A head learns in units of
    its targets' spread about their mean, which change without changing its values.
    """

    def __init__(
        self,
        encoder: Encoder,
        design: Design,
        horizon: int | None,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self.encoder = encoder
        self._horizon = horizon
        self._rate = rate
        self.network = design.network(encoder, 3 * HEADS, rng)
        self._optimiser = Adam(self.network, (0.8, 0.99))
        self._centres, self._spreads = np.zeros(HEADS), np.ones(HEADS)
        # A short rollout sees little of a long episode, and cannot tell the three functions apart.
        # Smaller ones are learned more slowly, which leaves most of the value to the constant.
        self._time_weight = min(max(10 / (horizon or 1), 0.2), 1.0)

    def ignore_time(self) -> None:
        """Give a state one value at every step, from now on."""
        self._time_weight = 0.0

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
        """Shape (heads, samples). Sample k is in row `states[k]` of `inputs`."""
        with torch.inference_mode():
            outputs = self.network(inputs).T.contiguous().cpu().numpy()
        return np.asarray(_mix(outputs, states, basis, self._centres, self._spreads))

    def fit(
        self,
        inputs: Inputs,
        states: np.ndarray,
        basis: np.ndarray,
        targets: np.ndarray,
        emphasis: np.ndarray,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        """Take Adam steps on the squared error from `targets`, of shape (heads, samples).

        `emphasis` weighs each head's error, and `shape` is (steps, minibatch).
        """
        picks = rng.integers(len(states), size=shape)
        wanted = targets.take(picks, axis=1)
        spreads = wanted.std(axis=(1, 2))
        self._rescale(wanted.mean(axis=(1, 2)), np.where(spreads > 0, spreads, self._spreads))
        scaled = (wanted.swapaxes(0, 1) - self._centres[:, None]) / self._spreads[:, None]
        mixes = np.ascontiguousarray(basis.take(picks, axis=0).swapaxes(1, 2))
        batches = states[picks], mixes, scaled.astype(np.float32, order="C")
        device = self.encoder.device
        weights = as_tensor(np.float32(emphasis / emphasis.sum() / shape[1]), device)
        for rows, mix, own in zip(*(as_tensor(x, device) for x in batches)):
            outputs = self.network(inputs.take(rows)).T.view(HEADS, 3, -1)
            errors = (outputs * mix).sum(1) - own
            self._optimiser.step((weights @ errors.square()).sum(), self._rate)

    def _rescale(self, centres: np.ndarray, spreads: np.ndarray) -> None:
        if self._optimiser.updates:
            matrix, bias = (x.detach() for x in self.network.last.parameters())
            changes = np.array([self._spreads, self._centres - centres]) / spreads
            stretch, shift = as_tensor(changes.astype(np.float32), bias.device)
            matrix *= stretch.repeat_interleave(3)[:, None]
            bias *= stretch.repeat_interleave(3)
            bias[::3] += shift
        self._centres, self._spreads = centres, spreads

    def snapshot(self) -> Snapshot:
        return {
            "units": np.array([self._centres, self._spreads]),
            "time_weight": np.array(self._time_weight),
            **under("network", save_weights(self.network)),
            **self._optimiser.snapshot(),
        }

    def restore(self, arrays: Snapshot) -> None:
        load_weights(self.network, within("network", arrays))
        self._optimiser.restore(arrays)
        self._centres, self._spreads = arrays["units"].reshape(2, HEADS).copy()
        self._time_weight = arrays["time_weight"].item()


@compiled("f8[:, ::1](f4[:, ::1], i8[::1], f4[:, ::1], f8[::1], f8[::1])", fastmath=True)
def _mix(
    outputs: np.ndarray,
    states: np.ndarray,
    basis: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
) -> np.ndarray:
    values = np.empty((len(centres), len(states)))
    for head in range(len(centres)):
        first, second, third = outputs[3 * head], outputs[3 * head + 1], outputs[3 * head + 2]
        for k, row in enumerate(states):
            total = first[row] * basis[k, 0] + second[row] * basis[k, 1] + third[row] * basis[k, 2]
            values[head, k] = total * spreads[head] + centres[head]
    return values
