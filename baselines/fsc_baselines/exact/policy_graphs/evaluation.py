"""The values and the discounted mass of an endless layer, by a Krylov method."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, bicgstab

from fsc_baselines.exact.policy_graphs.model import Layer, Model, widths

_ROUNDING = 1e-14  # of the solution's norm: a residual that cannot be made smaller


class Values(NamedTuple):
    """Approximate values, and their flat Bellman residual."""

    values: np.ndarray
    residual: np.ndarray

    def at_start(self, model: Model, mass: np.ndarray) -> float:
        """The value, corrected by the residual under `mass`. Its error is a product of two."""
        return float(self.values[-1].flat[0] / model.discount + self.residual @ mass.ravel())


def solve_values(model: Model, layer: Layer, guess: np.ndarray, tolerance: float) -> Values:
    """The values, with about that share of the error of `guess`."""
    joint, tolerance = model.joint(layer, widths(layer)), tolerance * (1 - model.discount)
    rewards = model.rewards[:, joint[0]]
    return Values(*_solve(lambda x: model.expect(joint, x, 0.0), rewards, guess, tolerance))


def solve_mass(model: Model, layer: Layer, guess: np.ndarray, tolerance: float) -> np.ndarray:
    """The discounted visits, with about that share of the error of `guess`."""
    own = widths(layer)
    joint, start, guess = model.joint(layer, own), model.start(own), guess.copy()
    guess[-1] = 0  # the start itself is left out, as a lone entry can stall the method
    first, tolerance = model.advance(joint, start, own), tolerance * (1 - model.discount)
    return _solve(lambda x: model.advance(joint, x, own), first, guess, tolerance)[0] + start


def _solve(
    step: Callable[[np.ndarray], np.ndarray], given: np.ndarray, guess: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The x for which x = given + step(x), and its flat residual, `share` of that of `guess`."""
    system = LinearOperator((guess.size,) * 2, lambda x: x - step(x).ravel(), dtype=float)
    x, given = guess.ravel(), given.ravel()
    residual = given - system @ x
    enough, sweeps = share * np.linalg.norm(residual), 1
    while (size := np.linalg.norm(residual)) > max(enough, _ROUNDING * np.linalg.norm(x)):
        with np.errstate(all="ignore"):
            change = bicgstab(system, residual / size, rtol=enough / size, maxiter=300)[0] * size
        left = given - system @ (x + change)
        if np.linalg.norm(left) < size / 2:
            x, residual = x + change, left
            continue
        for _ in range(sweeps := 2 * sweeps):  # it broke down, and plain sweeps always converge
            x = x + residual
            residual = given - system @ x
    return x.reshape(guess.shape), residual
