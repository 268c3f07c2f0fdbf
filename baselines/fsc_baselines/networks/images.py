"""The parts of an information state that are pictures or grids, and their convolutional network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from fsc_baselines.networks.one_hot import sum_rows
from fsc_baselines.tensors import as_tensor

Kind = Literal["pixels", "categories", "planes"]

_LEAST_SIDE = 5  # a smaller board gains nothing from a convolution
_LEAST_PICTURE = 26 * 26  # bytes from 0 to 255 in fewer cells are categories, as MiniGrid's are
_MOST_PIXELS = 36 * 36  # a larger picture is scaled down to about this many
_MOST_CATEGORY_CHANNELS = 4  # more channels of whole numbers are counts, as Overcooked's are
_MOST_CELLS = 49  # in the last feature map
_CPU_ROWS = 256
_WIDTH = 16  # channels of the first layer; later ones have twice as many


class ImageForm:
    """How one Box is read: its `kind`, and its `size` as (height, width) once it is scaled."""

    def __init__(self, kind: Kind, shape: tuple[int, ...], low: int, count: int) -> None:
        self.kind = kind
        self._shape = shape
        self._is_channels_first = _is_channels_first(shape)
        height, width, self.channels = _last_channels(shape)
        factor = max(math.sqrt(height * width / _MOST_PIXELS), 1) if kind == "pixels" else 1
        self.size = tuple(max(round(x / factor), _LEAST_SIDE) for x in (height, width))
        self.low, self.count = low, count  # of the categories

    @classmethod
    def of(cls, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray) -> ImageForm | None:
        """The form of a Box with these bounds, or None if it is no picture and no grid."""
        if len(shape) not in (2, 3):
            return None
        *sides, channels = _last_channels(shape)
        is_whole = low.dtype.kind != "f"
        least, count = (
            (int(low.min()), int(high.max()) - int(low.min()) + 1) if is_whole else (0, 0)
        )
        kind: Kind = "planes"
        if low.dtype == np.uint8 and count == 256 and math.prod(sides) >= _LEAST_PICTURE:
            kind = "pixels"
        elif 2 < count <= 256 and channels <= _MOST_CATEGORY_CHANNELS:
            kind = "categories"
        elif (
            len(shape) == 2 and not 0 < count <= 2
        ):  # a table of features, with a row for each thing
            return None
        return cls(kind, shape, least, count) if min(sides) >= _LEAST_SIDE else None

    @property
    def key(self) -> Any:
        """Equal for Boxes that can be stacked as channels."""
        return self.kind, self._shape, self.low, self.count

    def frames(self, array: Any, rows: int) -> torch.Tensor:
        """An array of one or more Boxes side by side, as (rows, height, width, all channels)."""
        frames = as_tensor(array).reshape(-1, *self._shape, *[1] * (len(self._shape) == 2))
        frames = frames.permute(0, 2, 3, 1) if self._is_channels_first else frames
        if frames.shape[1:3] != self.size:
            whole = frames.permute(0, 3, 1, 2)
            scaled = nn.functional.interpolate(
                whole if whole.is_cpu else whole.float(), self.size, mode="bilinear", antialias=True
            )  # only the CPU scales bytes
            frames = (scaled if whole.is_cpu else scaled.round().byte()).permute(0, 2, 3, 1)
        return frames.reshape(rows, -1, *self.size, self.channels).movedim(1, 3).flatten(3)


class ImageStack:
    """The Boxes of one form in an information state, such as a window of frames, as channels."""

    def __init__(self, form: ImageForm) -> None:
        self.form = form
        self.arrays: list[int] = []  # their positions in the layout
        self.channels = 0
        self._last: list[tuple[Any, torch.Tensor]] = []

    def join(self, arrays: Sequence[Any], rows: int) -> torch.Tensor:
        """Shape (rows, height, width, channels), in the Boxes' own dtype."""
        # A window holds the very arrays of earlier steps, and scaling them is slow.
        known = {id(array): frames for array, frames in self._last}
        self._last = [
            (x, known[id(x)] if id(x) in known else self.form.frames(x, rows))
            for x in (arrays[at] for at in self.arrays)
        ]
        return torch.cat([frames for _, frames in self._last], dim=-1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": []}

    @property
    def numbers(self) -> int:
        """About how many floats a network holds for one state."""
        return math.prod(self.form.size) * (self.channels + _WIDTH * (self.form.kind != "pixels"))


class ConvNet(nn.Module):
    """ReLU convolutions over a stack, and then a linear layer to `units`.

    Each category of each channel has a learned vector. Planes of numbers are squashed, as their
    scale is not known. Each channel's mean goes round the convolutions, straight to the linear
    layer, so that a background does not drown the things on it.
    """

    def __init__(self, stack: ImageStack, units: int) -> None:
        super().__init__()
        self._form = form = stack.form
        channels, self.categories = stack.channels, None
        if form.kind == "categories":
            self.categories = nn.Parameter(torch.zeros(channels * form.count, _WIDTH))
            self.register_buffer("starts", torch.arange(channels).int() * form.count, False)
            channels = _WIDTH
        means = channels
        kernel, stride = (4, 4) if form.kind == "pixels" else (3, 1)
        padding: Any = tuple(
            [(-x % stride + 1) // 2 for x in form.size]
        )  # so that no edge is left out
        self.convolutions = nn.ModuleList([nn.Conv2d(channels, _WIDTH, kernel, stride, padding)])
        size, channels = (
            [(x + 2 * pad - kernel) // stride + 1 for x, pad in zip(form.size, padding)],
            _WIDTH,
        )
        while math.prod(size) > _MOST_CELLS:
            self.convolutions.append(nn.Conv2d(channels, 2 * _WIDTH, 3, 2, padding=1))
            size, channels = [(x + 1) // 2 for x in size], 2 * _WIDTH
        self.linear = nn.Linear(channels * math.prod(size) + means, units, bias=False)
        self._fan = stack.channels

    def fans(self) -> list[tuple[torch.Tensor, int]]:
        """Each weight matrix, with the number of inputs that add up in one of its outputs."""
        weights: list[Any] = [x.weight for x in (*self.convolutions, self.linear)]
        tables = [] if self.categories is None else [(self.categories, 2 * self._fan)]
        return [*tables, *((x, x[0].numel()) for x in weights)]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # A large batch of floats would leave a CPU's cache.
        pieces = images.split(_CPU_ROWS) if images.is_cpu else [images]
        return torch.cat([self._units(x) for x in pieces])

    def _units(self, images: torch.Tensor) -> torch.Tensor:
        if self.categories is not None:
            # An empty slot holds 0, which may lie below the first category.
            values = (images.int() - self._form.low).clamp(0, self._form.count - 1)
            indices = (values + self.get_buffer("starts")).flatten(0, 2).contiguous()
            maps = sum_rows(self.categories, indices).view(*images.shape[:3], -1)
        elif self._form.kind == "pixels":
            maps = images.float().div_(64)
        else:
            maps = images.float().asinh()
        means = maps.mean(dim=(1, 2), keepdim=True)
        maps = (maps - means).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            maps = convolution(maps).relu_()
        features = torch.cat([maps.permute(0, 2, 3, 1).flatten(1), means.flatten(1)], dim=1)
        units: torch.Tensor = self.linear(features)
        return units


def _is_channels_first(shape: tuple[int, ...]) -> bool:
    """A square is the picture. Otherwise the shorter of the two outer axes holds the channels."""
    if len(shape) == 2 or shape[0] == shape[1]:
        return False
    return shape[1] == shape[2] or shape[0] < shape[2]


def _last_channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[1:], shape[0]) if _is_channels_first(shape) else (*shape, 1)[:3]
