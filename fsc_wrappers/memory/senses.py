"""One agent's spaces as codecs, with any action mask set apart from what is remembered."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.codec import Codec, Planes
from fsc_wrappers.memory.options import Message, Options
from fsc_wrappers.memory.records import Form, repeat, spread

MASK = "action_mask"

# Finite, because the libraries' checkers warn of infinite bounds.
_REWARDS = spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, ())


class Senses:
    """What an agent sees, does, remembers and sends.

    A *sight* is an observation as planes: those that are remembered, then those of the mask.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        options: Options,
        owner: Hashable,
    ) -> None:
        self.mask: Codec | None = None
        self._inner_key: str | None = None
        self._owner = owner
        if isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces:
            self.mask = Codec(observation_space[MASK], MASK, owner)
            rest = [item for item in observation_space.spaces.items() if item[0] != MASK]
            if [key for key, _ in rest] == ["observation"]:
                self._inner_key, observation_space = rest[0]
            else:
                observation_space = spaces.Dict(rest)
        self.observation = Codec(observation_space, "observation", owner)
        self.action = Codec(action_space, "action", owner)
        self.seen = len(self.observation.blank)
        # Stands in for an absent agent's sight. It is never recorded, but must lie in the space.
        self.blank_sight = self.observation.nearest(0) + (self.mask.nearest(1) if self.mask else ())
        codecs = (self.observation, self.action, self.mask)
        self.signature = (self._inner_key, *(codec and codec.signature for codec in codecs))
        fields = {"observation": self.observation, "action": self.action}
        rewards = {"reward": Codec(_REWARDS, "reward")} if options.remember_rewards else {}
        self.own = Form(fields | rewards)
        self._share = share = options.share
        if isinstance(share, Message):
            fields = {"message": Codec(share.space, "message", owner)}
        elif share != "both":
            del fields["observation" if share == "actions" else "action"]
        self.message = Form(fields)

    def read(self, observations: Sequence[Any], owners: Sequence[Hashable]) -> Planes:
        """Check and copy a list of observations."""
        if self.mask is None:
            return self.observation.read(observations, owners)
        parts = [self._take_apart(x, owners[i % len(owners)]) for i, x in enumerate(observations)]
        remembered, masks = zip(*parts)
        return self.observation.read(remembered, owners) + self.mask.read(masks, owners)

    def read_batch(self, batch: Any, rows: int) -> Planes:
        """Check and copy a nest of arrays of observations."""
        if self.mask is None:
            return self.observation.read_batch(batch, rows)
        remembered, masks = self._take_apart(batch, self._owner)
        return self.observation.read_batch(remembered, rows) + self.mask.read_batch(masks, rows)

    def _take_apart(self, observation: Any, owner: Hashable) -> tuple[Any, Any]:
        for key in (MASK, self._inner_key or MASK):
            if not hasattr(observation, "keys") or key not in observation:
                raise ValueError(f"agent {owner!r}: observation needs the key {key!r}")
        return observation[self._inner_key] if self._inner_key else observation, observation[MASK]

    def send(self, observation: Planes, action: Planes, acted: np.ndarray | None) -> Planes:
        """The record that the others will hear."""
        if self._share == "observations":
            return self.message.record(observation, acted)
        if not isinstance(self._share, Message):
            sent = action if self._share == "actions" else observation + action
            return self.message.record(sent, acted)
        codec, lead = self.message.fields["message"], action[0].shape[:-1]
        rows = np.ones(lead, bool) if acted is None else acted
        sent = repeat(codec.blank, lead)
        if rows.any():  # the user's function sees only real values
            values = self._share.function(
                self.observation.write(tuple(plane[rows] for plane in observation)),
                self.action.write(tuple(plane[rows] for plane in action)),
            )
            sent = spread(codec.read_batch(values, int(rows.sum()), self._owner), rows, sent)
        return self.message.record(sent, acted)
