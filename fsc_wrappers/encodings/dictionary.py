"""The dict encoding."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.encodings.parts import Part, assemble, channel_axis, find_parts, last_channels
from fsc_wrappers.memory.recorder import GOALS, has_goals
from fsc_wrappers.spaces.arrays import EMPTY, Arrays
from fsc_wrappers.spaces.namespaces import namespace


class DictEncoding(Encoding):
    """A one-level Dict with a key for each part.

    A window is the first axis of its keys, except that a window of images is stacked as channels.
    Discrete parts count from 0 and are one-dimensional, which is what SB3 accepts. In a window, a
    part with n values shows an empty slot as n.
    """

    def _build(self) -> spaces.Space[Any]:
        # Each key's part, shape, axis of channels if it stacks images, and symbols for "empty".
        self._entries: dict[str, tuple[Part, tuple[int, ...], int | None, Any]] = {}
        keyed = []
        for part in find_parts(self.layout):
            key, is_window = self._key(part), part.block.spec.may_be_empty
            while key in self._entries:  # two of the user's keys differ only in punctuation
                key += "_"
            axis = channel_axis(part.leaf) if is_window else None
            space = _space(part, axis)
            moduli = getattr(space, "nvec", None) if is_window else None
            self._entries[key] = part, space.shape or (), axis, moduli
            keyed.append((key, space))
        return spaces.Dict(keyed)

    def _key(self, part: Part) -> str:
        block, path = part.block, part.leaf.path
        is_current = block.section == "observation"
        if is_current and has_goals(self.memory.spaces.observation.space) and path[0] in GOALS:
            return "/".join(map(str, path))  # where hindsight replay looks for them
        words = [block.section, *filter(None, [block.memory])]
        if block.section == "shared" and block.first_slot is not None:
            words.append(str(block.first_slot + part.slot + 1))
        if part.field != block.section and not (block.memory and part.field == "state"):
            words.append(part.field)
        return "/".join([*words, *map(str, path)]).replace(".", "_")

    def encode_information(self, arrays: Arrays) -> Any:
        xp, batch = namespace(arrays[0]), tuple(arrays[0].shape[:-1])
        encoded = {}
        for key, (part, shape, axis, moduli) in self._entries.items():
            steps = part.steps(arrays)
            if axis == -1:
                frames = [xp.reshape(step, batch + part.leaf.shape) for step in steps]
                steps = [channel for frame in frames for channel in last_channels(frame)]
            joined = xp.concat(steps, -1, dtype=part.leaf.dtype)
            is_shaped = moduli is not None
            encoded[key] = (
                joined % xp.asarray(moduli) if is_shaped else xp.reshape(joined, batch + shape)
            )
        return encoded

    def _decode(self, encoded: Any) -> Arrays:
        values = []
        for key, (part, _, axis, moduli) in self._entries.items():
            joined = encoded[key] if axis == -1 else encoded[key].reshape(len(encoded[key]), -1)
            if moduli is not None:
                joined = np.where(joined == moduli - 1, EMPTY, joined)
            steps = np.split(joined, len(part.places), axis=-1)
            values.append((part, [step.reshape(len(step), -1) for step in steps]))
        return assemble(self.layout, values)


def _space(part: Part, axis: int | None) -> spaces.Space[Any]:
    leaf, steps, is_window = part.leaf, len(part.places), part.block.spec.may_be_empty
    if leaf.is_discrete:
        sizes = leaf.high - leaf.low + 1
        if is_window:
            return spaces.MultiDiscrete(np.tile(sizes + 1, steps))
        return spaces.MultiDiscrete(sizes) if leaf.shape else spaces.Discrete(int(sizes[0]))
    if not is_window:
        return leaf.space
    if axis is not None:
        stacked = list(leaf.shape)
        stacked[axis] *= steps
        return spaces.Box(0, 255, stacked, np.uint8)
    shape, zero = (steps, *leaf.shape), leaf.dtype.type(0)
    if leaf.is_binary:
        return spaces.MultiBinary(list(shape))
    bounds = np.minimum(leaf.low, zero), np.maximum(leaf.high, zero)
    low, high = (np.tile(end, steps).reshape(shape) for end in bounds)
    return spaces.Box(low, high, dtype=leaf.dtype.type)
