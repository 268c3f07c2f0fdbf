"""What an actor's or a critic's network is made of."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fsc_baselines.networks.custom import BuildNetwork, CustomNetwork, ObservationEncoder
from fsc_baselines.networks.inputs import InputEncoder
from fsc_baselines.networks.mlp import MLP
from fsc_baselines.sampling import ActionParts
from fsc_wrappers import Encoding, JointMemory
from fsc_wrappers.encodings import encodings_for
from fsc_wrappers.memory import Layout

Encoder = InputEncoder | ObservationEncoder
Network = MLP | CustomNetwork


class Design(NamedTuple):
    """Our own network of the widths `hidden`, or a user's `custom` one over an `encoding`."""

    hidden: tuple[int, ...]
    convolves: bool = True  # otherwise pictures and grids are read as vectors
    joins_actions: bool = True  # a small MultiDiscrete is one categorical
    shares_spreads: bool = True  # a Gaussian has one standard deviation for every state
    keys_actions: bool = True  # inputs that belong to one action also score it directly
    custom: BuildNetwork | None = None
    encoding: Encoding | None = None

    def encoder(self, layout: Layout, device: str) -> Encoder:
        """What turns information states into the network's inputs."""
        if self.custom is None or self.encoding is None:
            return InputEncoder(layout, device, self.convolves)
        return ObservationEncoder(self.encoding, device)

    def network(
        self,
        encoder: Any,
        outputs: int,
        rng: np.random.Generator | None,
        parts: ActionParts | None = None,
    ) -> Network:
        """A network with that many outputs: a policy's over `parts`, or a critic's."""
        spreads = parts.gaussians * self.shares_spreads if parts else 0
        if self.custom is not None:
            return CustomNetwork(encoder, self.custom, outputs, spreads, rng)
        actions = parts.logits * self.keys_actions if parts else 0
        return MLP(encoder, self.hidden, outputs, spreads, rng, actions)


def given_design(
    memory: JointMemory, agent: Hashable, hidden: tuple[int, ...], network: BuildNetwork | None
) -> Design:
    """The design for `agent`: the user's `network` if there is one, or else ours."""
    if network is None:
        return Design(hidden)
    group = memory.spaces.group_numbers[memory.spaces.position(agent)]
    return Design((), custom=network, encoding=encodings_for(memory)[group])
