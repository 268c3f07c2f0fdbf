"""Rewards and end flags, in every form that environments give them, as arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np


def read_scalars(
    copies: Sequence[Mapping[Any, Any]], agents: Sequence[Hashable], dtype: Any = np.float64
) -> np.ndarray:
    """Each copy's reward, or with `dtype=bool` its flag, for each agent.

    A value is a number, or an array that holds one. The result has shape (copies, agents), and
    is 0 where an agent is left out.
    """
    values = [by_agent.get(agent, 0) for by_agent in copies for agent in agents]
    with contextlib.suppress(ValueError, TypeError):
        array = np.array(values)
        if array.dtype.kind in "biuf":
            return array.astype(dtype, copy=False).reshape(len(copies), len(agents))
    numbers = []
    for number, value in enumerate(values):
        try:
            numbers.append(float(np.asarray(value).item()))
        except (ValueError, TypeError):
            agent, what = agents[number % len(agents)], "flag" if dtype is bool else "reward"
            raise ValueError(f"agent {agent!r}: a {what} is one number, got {value!r}") from None
    return np.array(numbers, dtype).reshape(len(copies), len(agents))
