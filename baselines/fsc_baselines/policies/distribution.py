"""The distribution over an action space that a network's outputs stand for."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from fsc_baselines.policies.table import draw
from fsc_wrappers.memory.codec import Codec, Planes

_FORBIDDEN = -1e9  # finite, so that 0 * log 0 is 0
_LOG_STD = (-7.0, 2.0)
_FIRST_LOG_STD = -0.5


class Draws(NamedTuple):
    """Actions as they were sampled, before scaling and clipping. The last axis is the samples."""

    choices: np.ndarray  # one row for each categorical
    numbers: np.ndarray  # one row for each Gaussian


class ActionDistribution:
    """Independent parts: a categorical for each discrete value, a Gaussian for each Box value.

    *Parameters* have shape (size, states): the log-probabilities of each categorical in turn,
    then the means, then the log standard deviations. A Gaussian's -1..1 spans its Box.
    """

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        bits = sum(x.width for x in codec.numeric if isinstance(x.space, spaces.MultiBinary))
        self.counts = [*codec.sizes.tolist(), *[2] * bits]
        self._starts = np.cumsum([0, *self.counts])
        self._parts = [slice(*ends) for ends in zip(self._starts[:-1], self._starts[1:])]
        self._logits = int(self._starts[-1])
        self.gaussians = sum(leaf.width for leaf in codec.numeric) - bits
        self._means = slice(self._logits, self._logits + self.gaussians)
        self._log_stds = slice(self._logits + self.gaussians, None)
        self.size = self._logits + 2 * self.gaussians

    def parameters(self, outputs: torch.Tensor, masks: torch.Tensor | None) -> torch.Tensor:
        """Normalise a network's outputs. `masks` has a row for each of the first logits."""
        if masks is not None:
            masked = outputs[: len(masks)].masked_fill(~masks, _FORBIDDEN)
            outputs = torch.cat([masked, outputs[len(masks) :]])
        parts = [outputs[part].log_softmax(0) for part in self._parts]
        if self.gaussians:
            log_stds = (outputs[self._log_stds] + _FIRST_LOG_STD).clamp(*_LOG_STD)
            parts += [outputs[self._means], log_stds]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def sample(self, parameters: np.ndarray, rng: np.random.Generator, greedy: bool) -> Draws:
        """One action for each state."""
        choices = np.empty((len(self._parts), parameters.shape[1]), np.int64)
        for row, part in enumerate(self._parts):
            logs = parameters[part]
            choices[row] = logs.argmax(axis=0) if greedy else draw(np.exp(logs), rng)
        numbers = parameters[self._means]
        if self.gaussians and not greedy:
            noise = rng.standard_normal(numbers.shape, np.float32)
            numbers = numbers + noise * np.exp(parameters[self._log_stds])
        return Draws(choices, numbers)

    def planes(self, draws: Draws) -> Planes:
        """Draws as actions inside the space."""
        choices, numbers = draws.choices.T, draws.numbers.T
        symbols = len(self._codec.sizes)
        planes, choices = [choices[:, :symbols]] if symbols else [], choices[:, symbols:]
        for leaf in self._codec.numeric:
            if isinstance(leaf.space, spaces.MultiBinary):
                values, choices = choices[:, : leaf.width], choices[:, leaf.width :]
            else:
                values, numbers = numbers[:, : leaf.width], numbers[:, leaf.width :]
                is_bounded = (np.abs(leaf.low) < 1e30) & (np.abs(leaf.high) < 1e30)
                low, high = np.where(is_bounded, [leaf.low, leaf.high], [[-1.0], [1.0]])
                values = (low + high) / 2 + values * (high - low) / 2
                values = (values.round() if leaf.is_integer else values).clip(leaf.low, leaf.high)
            planes.append(values.astype(leaf.dtype))
        return tuple(planes)

    def log_probabilities(
        self,
        parameters: torch.Tensor,
        states: torch.Tensor,
        choices: torch.Tensor,
        numbers: torch.Tensor,
    ) -> torch.Tensor:
        """Of each draw in its state, up to a constant."""
        total = parameters.new_zeros(len(states))
        for part, chosen in zip(self._parts, choices):
            total = total + parameters[part].reshape(-1).index_select(
                0, chosen * parameters.shape[1] + states
            )
        if self.gaussians:
            means = parameters[self._means].index_select(1, states)
            log_stds = parameters[self._log_stds].index_select(1, states)
            total = total - (((numbers - means) / log_stds.exp()) ** 2 / 2 + log_stds).sum(0)
        return total

    def entropy(self, parameters: torch.Tensor) -> torch.Tensor:
        """In each state."""
        logs = parameters[: self._logits]
        total = -(_exp(logs) * logs).sum(0)
        if self.gaussians:
            total = total + (parameters[self._log_stds] + math.log(2 * math.pi * math.e) / 2).sum(0)
        return total

    def barrier(self, parameters: torch.Tensor) -> torch.Tensor:
        """The mean log-probability of the allowed discrete values, in each state."""
        logs = parameters[: self._logits]
        return (logs * (logs > _FORBIDDEN / 2)).sum(0) * (len(self._parts) / max(len(logs), 1))

    def kl(self, old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """KL(old || new) in each state."""
        logs = old[: self._logits]
        total = (_exp(logs) * (logs - new[: self._logits])).sum(0)
        if self.gaussians:
            widening = new[self._log_stds] - old[self._log_stds]
            shift = (old[self._means] - new[self._means]) / new[self._log_stds].exp()
            total = total + (widening + ((-2 * widening).exp() + shift**2 - 1) / 2).sum(0)
        return total

    def curvatures(self, parameters: torch.Tensor) -> torch.Tensor:
        """What `fisher_product` needs of the parameters."""
        precisions = (-2 * parameters[self._log_stds]).exp()
        return torch.cat(
            [_exp(parameters[: self._logits]), precisions, torch.full_like(precisions, 2)]
        )

    def fisher_product(self, curvatures: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        """The Fisher matrix of the outputs, state by state, times a change of the outputs."""
        product = curvatures * change
        for part in self._parts:
            product[part].addcmul_(curvatures[part], product[part].sum(0), value=-1)
        return product


def _exp(logs: torch.Tensor) -> torch.Tensor:
    """Smaller probabilities would soon turn subnormal, which slows a CPU many times over."""
    return logs.clamp(min=-30).exp() * (logs > _FORBIDDEN / 2)
