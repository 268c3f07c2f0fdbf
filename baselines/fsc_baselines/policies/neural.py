"""A policy as a network over information states."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import torch

from fsc_baselines.networks.design import Design
from fsc_baselines.networks.distribution import ActionDistribution, sample
from fsc_baselines.networks.features import Rows
from fsc_baselines.networks.mlp import load_weights, save_weights
from fsc_baselines.policies.descriptions import MissingCodeError
from fsc_baselines.sampling import ActionParts, Draws
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_baselines.tensors import as_tensor
from fsc_wrappers import AgentMemory
from fsc_wrappers.spaces import Arrays


class NeuralActor:
    """A network with the scaling of its inputs. It starts as the uniform policy."""

    kind: ClassVar[str] = "neural"

    def __init__(
        self,
        memory: AgentMemory,
        design: Design,
        device: str = "cpu",
        rng: np.random.Generator | None = None,
    ) -> None:
        self.design = design
        self.parts = ActionParts(memory, design.joins_actions)
        self.encoder = design.encoder(memory.layout, device)
        self.network = design.network(self.encoder, self.parts.outputs, rng, self.parts)

    def draw(
        self, rows: Rows, masks: np.ndarray | None, rng: np.random.Generator | None, like: Any
    ) -> Draws:
        """Sample in the states that `encoder.join` gave. Without `rng`, take the mode.

        `masks` has a flag for each logit. The draws are NumPy's if the array `like` is.
        """
        with torch.inference_mode(isinstance(like, np.ndarray)), torch.no_grad():
            outputs = self.network(self.encoder(*rows))
            flags = None if masks is None else as_tensor(masks, outputs.device)
            draws = sample(self.parts, outputs, flags, rng)
        return (
            Draws._make([x.cpu().numpy() for x in draws]) if isinstance(like, np.ndarray) else draws
        )

    def act(
        self, states: Arrays, masks: np.ndarray | None, rng: np.random.Generator | None
    ) -> Arrays:
        rows = self.encoder.join(states)
        return self.parts.actions(self.draw(rows, self.parts.masks(masks), rng, states[0]))

    def probabilities(self, states: Arrays) -> np.ndarray:
        with torch.inference_mode():
            outputs = self.network(self.encoder(*self.encoder.join(states))).cpu().double()
            parts = ActionDistribution(self.parts, outputs, None).categoricals
        return self.parts.joint([x.logits.exp().numpy() for x in parts])

    def snapshot(self) -> Snapshot:
        scaling = {"mean": self.encoder.mean, "scale": self.encoder.scale}
        weights = under("network", save_weights(self.network))
        design = self.design
        flags = np.array([*design[1:5], design.custom is not None])
        return {"hidden": np.array(design.hidden, int), "design": flags, **scaling, **weights}

    def restore(self, arrays: Snapshot) -> None:
        """Take the weights and the scaling of a `snapshot`."""
        load_weights(self.network, within("network", arrays))
        self.encoder.restore(arrays)


def stored_design(arrays: Snapshot, given: Design) -> Design:
    """The design of an actor's `snapshot`. Only a user's own network is taken from `given`."""
    *flags, is_custom = arrays["design"].tolist()
    if is_custom != (given.custom is not None):
        raise MissingCodeError(
            "this run has a network of your own, whose code is never stored: pass network=... again"
            if is_custom
            else "this run stores its whole network, so it takes no network"
        )
    return Design._make([tuple(arrays["hidden"].tolist()), *flags, *given[5:]])
