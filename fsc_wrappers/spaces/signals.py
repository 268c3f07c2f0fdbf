"""A signal as the last part of an action: in spaces, values, arrays and masks."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import Array, namespace


class Signals:
    """Adds a choice among `count` symbols to the actions of `bare`. With 0, nothing changes.

    A Discrete, or a MultiDiscrete with one axis, becomes a MultiDiscrete. Any other space becomes
    the Tuple of itself and a Discrete. Either way the signal is the last discrete column.

    Args:
        bare: The codec of the environment's own actions.
        count: The number of symbols.

    >>> Signals(Codec(spaces.Discrete(3), "action"), 2).action.space
    MultiDiscrete([3 2])
    """

    def __init__(self, bare: Codec, count: int) -> None:
        self.bare = self.action = bare
        self.count = count
        first = bare.leaves[0]
        self._is_joined = not first.path and first.is_discrete and len(first.shape) <= 1
        if count and self._is_joined:
            joined = spaces.MultiDiscrete([*bare.sizes, count], start=[*bare.starts, 0])
            self.action = Codec(joined, "action")
        elif count:
            self.action = Codec(spaces.Tuple([bare.space, spaces.Discrete(count)]), "action")
        self.allowed = np.ones(count, np.int8)  # the signal's part of every mask

    def bare_value(self, action: Any) -> Any:
        """What the environment gets of an action, or of a batch of them in any array library."""
        if not self.count:
            return action
        if not self._is_joined:
            return action[0]
        action = action if hasattr(action, "shape") else np.asarray(action)
        return action[..., :-1] if self.bare.leaves[0].shape else action[..., 0][()]

    def split(self, action: Arrays) -> tuple[Arrays, Arrays]:
        """An action's arrays as those of the bare action, and the signal's one or none."""
        if not self.count:
            return action, ()
        discrete, *numeric = action
        return (*[discrete[..., :-1]] * bool(self.bare.discrete), *numeric), (discrete[..., -1:],)

    def join(self, bare: Arrays, signal: Arrays) -> Arrays:
        """Undo `split`. A missing signal is symbol 0, and one past `count` wraps round."""
        if not self.count:
            return bare
        xp, has_discrete = namespace(bare[0]), bool(self.bare.discrete)
        symbol = signal[0] % self.count if signal else xp.zeros((*bare[0].shape[:-1], 1), np.int64)
        return xp.concat([*bare[:has_discrete], symbol], -1), *bare[has_discrete:]

    def flags(self, bare: Array | None) -> Array | None:
        """Flags of a `MaskCodec` of the bare action, with every symbol allowed."""
        if bare is None or not self.count:
            return bare
        return np.insert(bare, [self.bare.sizes.sum()] * self.count, True, axis=-1)

    def bare_flags(self, flags: np.ndarray, count: int) -> np.ndarray:
        """Undo `flags`, for an action with `count` symbols."""
        return np.delete(flags, self.bare.sizes.sum() + np.arange(count), axis=-1)

    def mask(self, bare: Any, allowed: Any) -> Any:
        """A bare action's mask, or its space, with the signal's as `sample(mask=)` takes it."""
        is_listed = self._is_joined and isinstance(bare, tuple | spaces.Tuple)
        return (*bare, allowed) if is_listed else (bare, allowed)
