"""The image encoding."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.encodings.parts import Part, assemble, channel_axis, find_parts, last_channels
from fsc_wrappers.spaces.arrays import EMPTY, Arrays
from fsc_wrappers.spaces.namespaces import namespace

_MOST_CHANNELS = 1024  # for the parts that are no images


class ImageEncoding(Encoding):
    """One image of bytes: every frame as channels, and then a flat channel for each other number.

    Such a channel is 0 for an empty slot, and rises evenly to 255 over the values of a discrete
    part. A Box part spans 0 to 255 between its bounds. Each is in the order of the layout. A grey
    frame with two axes is one channel, which comes first.
    """

    def _build(self) -> spaces.Space[Any]:
        parts = find_parts(self.layout)
        first = next((part.leaf for part in parts if _is_frame(part)), None)
        if first is None:
            space = self.memory.spaces.observation.space
            raise ValueError(f"encoding='image' needs images of bytes from 0 to 255, got {space}")
        self._axis = channel_axis(first) or -3
        self._shape = first.shape if len(first.shape) == 3 else (1, *first.shape)
        self._frames = [x for x in parts if _is_frame(x) and x.leaf.shape == first.shape]
        self._others = [x for x in parts if not _is_frame(x) or x.leaf.shape != first.shape]
        ranges = [_range(part) for part in self._others for _ in part.places]
        low, span = (np.concatenate([np.zeros(0), *(x[end] for x in ranges)]) for end in (0, 1))
        if len(low) > _MOST_CHANNELS:
            raise ValueError(
                f"encoding='image' would need {len(low):,} channels for what is not an image of "
                f"shape {first.shape}; use encoding='dict'"
            )
        self._low, self._gain = low.astype(np.float32), (255 / span).astype(np.float32)
        shape = list(self._shape)
        shape[self._axis] *= sum(len(part.places) for part in self._frames)
        shape[self._axis] += len(low)
        return spaces.Box(0, 255, shape, np.uint8)

    def encode_information(self, arrays: Arrays) -> Any:
        xp, batch = namespace(arrays[0]), tuple(arrays[0].shape[:-1])
        frames = [step for part in self._frames for step in part.steps(arrays)]
        channels = [xp.reshape(frame, batch + self._shape) for frame in frames]
        if self._others:
            steps = [step for part in self._others for step in part.steps(arrays)]
            numbers = xp.concat(steps, -1, dtype=np.float32) - xp.asarray(self._low)
            levels = xp.astype(xp.clip(numbers * xp.asarray(self._gain) + 0.5, 0, 255), np.uint8)
            shape = list(self._shape)
            shape[self._axis] = len(self._low)
            flat = levels[..., None, None, :] if self._axis == -1 else levels[..., None, None]
            channels.append(xp.broadcast_to(flat, (*batch, *shape)))
        if self._axis == -1:
            channels = [channel for frame in channels for channel in last_channels(frame)]
        return xp.concat(channels, self._axis)

    def _decode(self, encoded: Any) -> Arrays:
        count = sum(len(part.places) for part in self._frames)
        stacked, flat = np.split(encoded, [count * self._shape[self._axis]], axis=self._axis)
        frames = (x.reshape(len(x), -1) for x in np.split(stacked, count, axis=self._axis))
        values = [(part, [next(frames) for _ in part.places]) for part in self._frames]
        numbers = np.moveaxis(flat, self._axis, 1)[:, :, 0, 0] / self._gain + self._low
        for part in self._others:
            own, numbers = np.split(numbers, [part.leaf.width * len(part.places)], axis=1)
            own = own.round() if part.leaf.is_integer else own
            values.append((part, np.split(own, len(part.places), axis=1)))
        return assemble(self.layout, values)


def _is_frame(part: Part) -> bool:
    leaf = part.leaf
    is_grey = len(leaf.shape) == 2 and leaf.dtype == np.uint8 and not leaf.is_bounded
    return is_grey or channel_axis(leaf) is not None


def _range(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """The value that is shown as 0 in each column, and the distance to the one shown as 255."""
    leaf = part.leaf
    low, high = np.minimum(leaf.low, 0.0), np.maximum(leaf.high, 0.0)
    if leaf.is_discrete:
        low, high = np.full(leaf.width, float(EMPTY)), leaf.high - leaf.low
    span = high.astype(np.float64) - low
    if span.max() > (255 if leaf.is_integer else 1e30):
        raise ValueError(
            f"encoding='image' cannot show the {part.field} in {leaf.space} as a byte; use "
            "encoding='dict'"
        )
    return low, np.where(span > 0, span, 1)
