"""A policy as a network over information states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch

from fsc_baselines.policies.distribution import ActionDistribution
from fsc_baselines.policies.inputs import Inputs, Reader
from fsc_baselines.policies.network import Network
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import Group


class NeuralActor:
    """A network, its input scaling and its weights, which start at zero: the uniform policy."""

    kind: ClassVar[str] = "neural"

    def __init__(self, group: Group, hidden: Sequence[int], device: str = "cpu") -> None:
        self.group = group
        self.reader = Reader(group.layout, torch.device(device))
        self.distribution = ActionDistribution(group.senses.action)
        self.network = Network(self.reader, hidden, self.distribution.size)
        self.weights = torch.zeros(self.network.size, device=device)

    def parameters(self, inputs: Inputs, masks: np.ndarray | None) -> np.ndarray:
        """The distribution's parameters in each state."""
        outputs, _ = self.network.forward(self.weights, inputs)
        allowed = None if masks is None else torch.from_numpy(masks.T).to(outputs.device)
        return np.asarray(self.distribution.parameters(outputs, allowed).cpu().numpy())

    def act(
        self, planes: Planes, masks: np.ndarray | None, rng: np.random.Generator, greedy: bool
    ) -> Planes:
        parameters = self.parameters(self.reader.inputs(*self.reader.split(planes)), masks)
        return self.distribution.planes(self.distribution.sample(parameters, rng, greedy))

    def probabilities(self, planes: Planes) -> np.ndarray:
        codec = self.group.senses.action
        rows = codec.every_value()[0] + codec.sizes.cumsum() - codec.sizes
        logs = self.parameters(self.reader.inputs(*self.reader.split(planes)), None)
        weights = np.exp(logs[rows].sum(axis=1, dtype=np.float64)).T
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "hidden": np.array(self.network.hidden),
            "weights": self.weights.cpu().numpy(),
            "mean": self.reader.mean,
            "scale": self.reader.scale,
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take the weights and scaling of `arrays`."""
        for name, own in self.arrays().items():
            if arrays[name].shape != own.shape:
                raise ValueError(f"{name} has shape {arrays[name].shape}, not {own.shape}")
        self.weights = torch.tensor(arrays["weights"], device=self.reader.device)
        self.reader.mean, self.reader.scale = arrays["mean"], arrays["scale"]
