"""A policy as a network over information states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch

from fsc_baselines.networks.distribution import ActionDistribution, output_size, sample
from fsc_baselines.networks.inputs import InputEncoder
from fsc_baselines.networks.mlp import MLP, load_weights, save_weights
from fsc_baselines.sampling import ActionParts, Draws
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays


class NeuralActor:
    """A network with the scaling of its inputs. It starts as the uniform policy."""

    kind: ClassVar[str] = "neural"

    def __init__(
        self,
        memory: AgentMemory,
        hidden: Sequence[int],
        device: str = "cpu",
        rng: np.random.Generator | None = None,
    ) -> None:
        self._action = memory.spaces.action
        self.parts = ActionParts(memory)
        self.encoder = InputEncoder(memory.layout, device)
        self.network = MLP(self.encoder, hidden, output_size(self.parts), rng)

    def draw(
        self,
        discrete: np.ndarray,
        values: np.ndarray,
        masks: np.ndarray | None,
        rng: np.random.Generator | None,
    ) -> Draws:
        """Sample in the states that `encoder.join` gave. Without `rng`, take the mode."""
        with torch.inference_mode():
            outputs = self.network(self.encoder(discrete, values))
            return sample(self.parts, outputs, None if masks is None else torch.tensor(masks), rng)

    def act(
        self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator | None
    ) -> Arrays:
        return self.parts.actions(self.draw(*self.encoder.join(states), masks, rng))

    def probabilities(self, states: Arrays) -> np.ndarray:
        with torch.inference_mode():
            outputs = self.network(self.encoder(*self.encoder.join(states))).cpu().double()
            parts = ActionDistribution(self.parts, outputs, None).categoricals
            logs = [
                x.logits.numpy()[:, values] for x, values in zip(parts, self._action.all_values.T)
            ]
        return np.asarray(np.exp(sum(logs)))

    def snapshot(self) -> Snapshot:
        scaling = {"mean": self.encoder.mean, "scale": self.encoder.scale}
        weights = under("network", save_weights(self.network))
        return {"hidden": np.array(self.network.hidden), **scaling, **weights}

    def restore(self, arrays: Snapshot) -> None:
        """Take the weights and the scaling of a `snapshot`."""
        load_weights(self.network, within("network", arrays))
        self.encoder.mean, self.encoder.scale = (
            arrays[name].astype(self.encoder.dtype).reshape(self.encoder.values)
            for name in ("mean", "scale")
        )
