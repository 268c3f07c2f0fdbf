"""The interface of an encoding."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.agent import AgentMemory, AgentState
from fsc_wrappers.spaces.arrays import Arrays, broadcast
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.masks import MASK


class Encoding(ABC):
    """Shows an information state as an observation in `space`, beside what no memory holds.

    An action mask, and each part with no fixed size, stays current under its own key.

    Args:
        memory: The memory whose states it shows.
        keeps_unsized: Whether to show the parts with no fixed size.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("mabc", window=1, share="none")
    >>> encoding = env.encodings[0]
    >>> encoding.encode(encoding.memory.initial((np.array([1]),), np.array([0])))
    array([0., 1., 0., 0., 0., 0., 1., 0.], dtype=float32)
    """

    def __init__(self, memory: AgentMemory, keeps_unsized: bool = True) -> None:
        self.memory = memory
        self.layout = memory.layout
        self._mask, signals = memory.spaces.mask, memory.spaces.signals
        self._allowed: Arrays = ()  # the signal's part of the mask
        if self._mask and signals.count:
            parts = signals.mask(self._mask.space, spaces.MultiBinary(signals.count))
            self._mask, self._allowed = Codec(spaces.Tuple(parts), MASK), (signals.allowed,)
        self._unsized = memory.spaces.unsized if keeps_unsized else {}
        self.state_space = self._build()
        self._is_dict = isinstance(self.state_space, spaces.Dict)
        self._is_plain = not (self._mask or self._unsized)
        self.space = self._sized_space = self.state_space
        if not self._is_plain:
            sized = self.with_mask(self.space, self._mask and self._mask.space)
            for key in sized.keys() & self._unsized:
                raise ValueError(f"the part {key!r} has no fixed size, and needs another key")
            self._sized_space = spaces.Dict(list(sized.items()))
            self.space = spaces.Dict([*sized.items(), *self._unsized.items()])

    @abstractmethod
    def _build(self) -> spaces.Space[Any]:
        """Prepare for `layout`, and return the space of what `encode_information` gives."""

    @abstractmethod
    def encode_information(self, arrays: Arrays) -> Any:
        """The `arrays` of `layout` as new ones in `state_space`, in their batch and library."""

    @abstractmethod
    def _decode(self, encoded: Any) -> Arrays:
        """Undo `encode_information`, in NumPy."""

    def encode(self, state: AgentState) -> Any:
        """The observations for `state`: new arrays, with its batch axes and its library."""
        encoded = self.encode_information(self.memory.information_state(state))
        if self._is_plain:
            return encoded
        rest = state.observation[len(self.memory.spaces.observation.blank) :]
        if self._allowed:
            rest += broadcast(self._allowed, tuple(rest[-1].shape[:-1]), rest[-1])
        mask = self._mask and self._mask.write(rest[-len(self._mask.blank) :])
        unsized = {key: rest[0][..., column] for column, key in enumerate(self._unsized)}
        return self.with_mask(encoded, mask) | unsized

    def with_mask(self, encoded: Any, mask: Any) -> dict[str, Any]:
        """An encoded state and a mask, unless that is None, as the parts of one observation."""
        parts = dict(encoded) if self._is_dict else {"observation": encoded}
        return parts if mask is None else parts | {MASK: mask}

    def split(self, batch: Any) -> Any:
        """NumPy observations with one batch axis, as a sequence of single observations."""
        if type(batch) is np.ndarray:
            return batch
        parts = [self._split(self.space[key], part) for key, part in batch.items()]  # type: ignore[index]
        return [dict(zip(batch, row)) for row in zip(*parts)]

    def _split(self, space: Any, batch: Any) -> list[Any]:
        if isinstance(batch, dict | tuple):  # a nested mask
            assert self._mask is not None
            return self._mask.write_each(self._mask.flatten(batch, (-1,)))
        if isinstance(space, spaces.Box):  # a NumPy scalar lies in no Box
            return [batch[row, ...] for row in range(len(batch))]
        return [batch[row] for row in range(len(batch))]

    def decode(self, observations: list[Any], owners: list[Any]) -> Arrays:
        """Check some observations, and turn them back into information states.

        Args:
            observations: Single observations in `space`.
            owners: The agent of each, whom an error names.

        Returns:
            The arrays of `layout`, each of shape (len(observations), width).
        """
        return self._decoded(self._codec.read(observations, owners))

    def decode_batch(self, batch: Any, owner: Any) -> Arrays:
        """`decode` for one agent's observations with a leading axis of copies."""
        return self._decoded(self._codec.read_batch(batch, self.batch_shape(batch)[:1], owner))

    def batch_shape(self, observations: Any) -> tuple[int, ...]:
        """The batch axes of `observations`; () for a single one, or anything malformed."""
        leaf = self._codec.leaves[0]
        try:
            shape = tuple(np.shape(reduce(getitem, leaf.path, observations)))
        except (LookupError, TypeError, ValueError):
            return ()
        return shape[: max(len(shape) - len(leaf.shape), 0)]

    def _decoded(self, arrays: Arrays) -> Arrays:
        batch = self._codec.write(arrays)
        return self._decode(batch if self._is_plain or self._is_dict else batch["observation"])

    @cached_property
    def _codec(self) -> Codec:
        return Codec(self._sized_space, "wrapped observation")
