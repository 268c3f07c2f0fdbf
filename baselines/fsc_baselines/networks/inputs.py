"""Information states as the inputs of a network."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from fsc_baselines.networks.features import Features, Rows
from fsc_baselines.networks.images import ImageForm, ImageStack
from fsc_baselines.tensors import as_tensor
from fsc_wrappers.memory import Layout
from fsc_wrappers.spaces import Arrays


class Inputs(NamedTuple):
    """The flat encoding of some states, with each one-hot part given by its index."""

    indices: torch.Tensor  # (states, discrete columns), int32
    values: torch.Tensor  # (states, Box values), standardised
    images: tuple[torch.Tensor, ...] = ()  # the Boxes that are not among `values`

    def take(self, rows: torch.Tensor | slice) -> Inputs:
        indices, values, *images = (
            x[rows] if isinstance(rows, slice) else x.index_select(0, rows)
            for x in (self.indices, self.values, *self.images)
        )
        return Inputs(indices, values, tuple(images))


class InputEncoder(Features):
    """Turns information states into `Inputs`. If it `convolves`, images are apart, as `stacks`."""

    def __init__(self, layout: Layout, device: str = "cpu", convolves: bool = True) -> None:
        self.device = torch.device(device)
        self.stacks = _stacks(layout) if convolves else []
        super().__init__(layout, {at for stack in self.stacks for at in stack.arrays})
        self.numbers = self.active + sum(stack.numbers for stack in self.stacks)  # held for one

    def join(self, arrays: Arrays) -> Rows:
        rows = math.prod(arrays[0].shape[:-1])
        return *super().join(arrays), *[stack.join(arrays, rows) for stack in self.stacks]

    def __call__(self, discrete: Any, values: Any, *images: torch.Tensor) -> Inputs:
        """What `join` gave, as tensors on the device."""
        arrays = *self.standardise(discrete, values), *images
        indices, values, *moved = (as_tensor(x, self.device) for x in arrays)
        return Inputs(indices.contiguous(), values.float(), tuple(moved))


def _stacks(layout: Layout) -> list[ImageStack]:
    stacks: dict[Any, ImageStack] = {}
    for at, spec in enumerate(layout.arrays):
        if (form := ImageForm.of(spec.shape, spec.low, spec.high)) is not None:
            stack = stacks.setdefault((form.key, spec.low.dtype), ImageStack(form))
            stack.arrays.append(at)
            stack.channels += form.channels * spec.block.size
    return list(stacks.values())
