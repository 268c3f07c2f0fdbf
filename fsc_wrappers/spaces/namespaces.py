"""The few functions of the Python array API that a memory's step uses, for each array library.

They keep the standard's names, with three liberties: dtypes are given as NumPy's, `take` accepts
indices of any shape, and `asarray` is for NumPy constants, which go to a device only once.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch, JAX or any library that follows the standard


class Namespace:
    """Calls a library that follows the standard, such as `jax.numpy`."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self.where, self.reshape = library.where, library.reshape
        self.broadcast_to, self.clip, self.tanh = library.broadcast_to, library.clip, library.tanh

    def asarray(self, constant: Any) -> Array:
        return self._library.asarray(constant)

    def astype(self, x: Array, dtype: Any) -> Array:
        # JAX narrows 64-bit types unless told otherwise, and warns if asked for one by name.
        return self._library.astype(x, self.asarray(np.zeros((), dtype)).dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.broadcast_to(self.asarray(_zero(dtype)), shape)

    def concat(self, arrays: Sequence[Array], axis: int, dtype: Any = None) -> Array:
        arrays = [x if dtype is None else self.astype(x, dtype) for x in arrays]
        return self._library.concat(arrays, axis=axis)

    def stack(self, arrays: Sequence[Array], axis: int) -> Array:
        return self._library.stack(arrays, axis=axis)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        axis %= x.ndim
        taken = self._library.take(x, self.reshape(indices, (-1,)), axis=axis)
        return self.reshape(taken, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def take_along_axis(self, x: Array, indices: Array, axis: int) -> Array:
        return self._library.take_along_axis(x, indices, axis=axis)

    def argsort(self, x: Array) -> Array:
        """Along the last axis, with ties in their order."""
        return self._library.argsort(x, axis=-1, stable=True)

    def sum(self, x: Array, axis: int) -> Array:
        return self._library.sum(x, axis=axis)

    def dot(self, x: Array, weights: Array) -> Array:
        """The weighted sum over the last axis. Not every device multiplies integer matrices."""
        return self.sum(x * weights, -1)

    def cumulative_sum(self, x: Array, axis: int) -> Array:
        return self._library.cumulative_sum(x, axis=axis)

    def flip(self, x: Array, axis: int) -> Array:
        return self._library.flip(x, axis=axis)


class _Torch(Namespace):
    """torch spells some of them differently, and keeps its arrays on a device."""

    def __init__(self, device: Any) -> None:
        super().__init__(sys.modules["torch"])
        self._device = device
        self._constants: dict[int, Array] = {}

    def asarray(self, constant: Any) -> Array:
        key = id(constant)
        if key not in self._constants:
            if self._library.compiler.is_compiling():  # a tracer's stand-in must not be kept
                return self._library.tensor(constant.copy(), device=self._device)
            with self._library.inference_mode(False):  # or autograd could not use it later
                self._constants[key] = self._library.tensor(constant.copy(), device=self._device)
            weakref.finalize(constant, self._constants.pop, key, None)
        return self._constants[key]

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.to(_torch_dtype(dtype), copy=True)

    def concat(self, arrays: Sequence[Array], axis: int, dtype: Any = None) -> Array:
        if dtype is not None:
            wanted = _torch_dtype(dtype)
            arrays = [x if x.dtype is wanted else x.to(wanted) for x in arrays]
        return self._library.cat(arrays, axis)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return x[(*[slice(None)] * (axis % x.ndim), indices)]

    def take_along_axis(self, x: Array, indices: Array, axis: int) -> Array:
        return x.take_along_dim(indices, axis)

    def argsort(self, x: Array) -> Array:
        if x.is_floating_point():
            return x.argsort(dim=-1, stable=True)
        # ONNX has no stable sort, so ties are broken by position.
        places = self._library.arange(x.shape[-1], device=x.device)
        return (x.long() * x.shape[-1] + places).argsort(dim=-1)

    def cumulative_sum(self, x: Array, axis: int) -> Array:
        return x.cumsum(axis)

    def flip(self, x: Array, axis: int) -> Array:
        return x.flip(axis)


class _NumPy(Namespace):
    """NumPy's C functions, without the Python layers that cost more than a small array's work."""

    def __init__(self) -> None:
        super().__init__(np)
        vars(self).update(
            asarray=np.asarray,
            astype=np.ndarray.astype,
            zeros=np.zeros,
            concat=inspect.unwrap(np.concatenate),
            dot=np.ndarray.dot,
            argsort=lambda x: x.argsort(kind="stable"),
            take=np.ndarray.take,
            reshape=np.ndarray.reshape,
            cumulative_sum=np.ndarray.cumsum,
            clip=lambda x, low, high: np.minimum(np.maximum(x, low), high),
        )

    def sum(self, x: Array, axis: int) -> Array:
        # NumPy's own `sum` is slow over the short axes at an array's end.
        return np.einsum({-1: "...k->...", -2: "...kw->...w"}[axis], x)


NUMPY: Namespace = _NumPy()
_standard, _torch = cache(Namespace), cache(_Torch)


def namespace(x: Array) -> Namespace:
    """The array functions of a library, which is not imported for it.

    Args:
        x: An array of NumPy, torch or JAX.

    >>> namespace(np.ones(1)).concat([np.ones(1), np.zeros(1)], -1)
    array([1., 0.])
    """
    if isinstance(x, np.ndarray):
        return NUMPY
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        return _torch(x.device)
    if not hasattr(x, "__array_namespace__"):
        raise TypeError(f"expected an array of NumPy, torch or JAX, got {type(x).__name__}")
    return NUMPY if isinstance(x, np.generic) else _standard(x.__array_namespace__())


@cache
def _zero(dtype: Any) -> np.ndarray:
    return np.zeros((), dtype)


@cache
def _torch_dtype(dtype: Any) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)
