"""The decorator that compiles every kernel with Numba."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Kernel = Callable[..., Any]


def compiled(signature: str | None = None, **options: Any) -> Callable[[Kernel], Kernel]:
    """Compile a function, and cache it on disk if Numba has a folder that it can write.

    Args:
        signature: Numba's types for a kernel that Python calls. It is then compiled at import,
            before any clock starts. Leave it out for a helper that only kernels call.
        **options: Options of `numba.njit`, such as `fastmath`.
    """

    def decorate(function: Kernel) -> Kernel:
        if signature is None:
            return numba.njit(**options)(function)
        try:
            kernel = numba.njit(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # no folder for the cache, or a full disk
            kernel = numba.njit(signature, **options)(function)
        # NumPy 1 makes int32 arrays by default on Windows. Elsewhere nothing needs converting.
        return kernel if np.dtype(int) == np.int64 else accepting_int32(kernel)

    return decorate


def accepting_int32(kernel: Any) -> Kernel:
    """The kernel, with its int64 array arguments converted from any narrower integers.

    Conversion copies, so an int64 array that the kernel writes to must be made as int64.
    """
    (types,) = kernel.signatures
    is_int64 = [getattr(kind, "dtype", None) == numba.int64 for kind in types]

    @functools.wraps(kernel.py_func)
    def call(*arguments: Any) -> Any:
        pairs = zip(arguments, is_int64, strict=True)
        return kernel(*(np.asarray(x, np.int64) if convert else x for x, convert in pairs))

    return call
