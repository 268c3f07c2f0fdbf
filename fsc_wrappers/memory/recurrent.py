"""Memories given by the weights of a network, which run without torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fsc_wrappers.checks import check_flag
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.spaces.namespaces import Array, namespace
from fsc_wrappers.spaces.records import Record


def side_by_side(records: Sequence[Record]) -> Array:
    """What a recurrent memory reads at one step: each record's `vector()`, and 1 if it is present.

    Args:
        records: Batches of one size.

    Returns:
        float32, of shape (batch, features).

    >>> from fsc_wrappers.spaces import Codec, RecordSpec
    >>> spec = RecordSpec({"action": Codec(spaces.Discrete(2), "action")})
    >>> side_by_side([Record(spec, (np.array([[1], [-1]]),))]).tolist()
    [[0.0, 1.0, 1.0], [0.0, 0.0, 0.0]]
    """
    parts = [part for x in records for part in (x.vector(), x.present[:, None])]
    return namespace(parts[0]).concat(parts, -1, dtype=np.float32)


class Recurrent(Memory):
    """Reads a step as relu((`side_by_side(records)` - mean) @ reader + reader_bias).

    `SHAPES` names the axes of each of the `weights`. As a shared memory it has the slots that a
    window would have.
    """

    SHAPES: ClassVar[dict[str, str]] = {"mean": "f", "reader": "fh", "reader_bias": "h"}

    def __init__(self, weights: Mapping[str, ArrayLike], *, hears_self: bool = False) -> None:
        check_flag("hears_self", hears_self)
        self.hears_self = hears_self
        if weights.keys() != self.SHAPES.keys():
            raise ValueError(f"weights needs the keys {list(self.SHAPES)}, got {list(weights)}")
        self.weights = {name: np.array(weights[name], np.float32) for name in self.SHAPES}
        self._sizes = {"3": 3}
        for name, axes in self.SHAPES.items():
            shape = self.weights[name].shape
            wanted = tuple(self._sizes.setdefault(*pair) for pair in zip(axes, shape))
            if shape != wanted or len(shape) != len(axes) or not all(shape):
                raise ValueError(f"{name} has the shape {shape}, which does not fit {self.SHAPES}")
            if not np.isfinite(self.weights[name]).all():
                raise ValueError(f"{name} is not finite")

    def check(self, *records: Record) -> None:
        if records and (width := side_by_side(records).shape[-1]) != self._sizes["f"]:
            raise ValueError(f"it reads {self._sizes['f']} features, but a step has {width}")

    def _read(self, records: Sequence[Record]) -> Array:
        inputs = side_by_side(records)
        centred = inputs - namespace(inputs).asarray(self.weights["mean"])
        hidden = self._layer(centred, "reader")
        return hidden * (hidden > 0)

    def _layer(self, inputs: Array, name: str) -> Array:
        """Shape (batch, *the bias's shape)."""
        xp = namespace(inputs)
        matrix, bias = (xp.asarray(self.weights[x]) for x in (name, f"{name}_bias"))
        product = inputs @ xp.reshape(matrix, (len(matrix), -1))
        return xp.reshape(product, (len(inputs), *bias.shape)) + bias


class Registers(Recurrent):
    """Several small automata side by side, whose transitions a network reads off each step.

    Each register begins at 0, and moves from the value i to the j with the highest score
    [register, i, j], where the scores are hidden @ moves + moves_bias. So k registers of m values
    hold up to m^k states.

    Args:
        weights: `mean` (features), `reader` (features, hidden), `reader_bias` (hidden), `moves`
            (hidden, k, m, m) and `moves_bias` (k, m, m).
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> shapes = {"mean": 3, "reader": (3, 8), "reader_bias": 8}
    >>> shapes |= {"moves": (8, 2, 4, 4), "moves_bias": (2, 4, 4)}
    >>> print(Registers({name: np.zeros(shape) for name, shape in shapes.items()}))
    2 registers of 4 values
    """

    SHAPES: ClassVar[dict[str, str]] = Recurrent.SHAPES | {"moves": "hkmm", "moves_bias": "kmm"}

    def __init__(self, weights: Mapping[str, ArrayLike], *, hears_self: bool = False) -> None:
        super().__init__(weights, hears_self=hears_self)
        self.registers, self.values = self._sizes["k"], self._sizes["m"]
        self.space = spaces.MultiDiscrete([self.values] * self.registers)
        self._values = np.arange(self.values)

    def initial(self, batch: int) -> np.ndarray:
        return np.zeros((batch, self.registers), np.int64)

    def update(self, state: Array, *records: Record) -> Array:
        xp = namespace(state)
        is_now = (state[..., None] == xp.asarray(self._values))[..., None]
        return xp.sum(self._layer(self._read(records), "moves") * is_now, -2).argmax(-1)

    def __str__(self) -> str:
        return f"{self.registers} register{'s' * (self.registers > 1)} of {self.values} values"


class GRU(Recurrent):
    """A gated recurrent unit, with the equations of `torch.nn.GRU`. Its state is not finite.

    Args:
        weights: `mean` (features), `reader` (features, hidden), `reader_bias` (hidden), `inputs`
            (hidden, 3, units), `inputs_bias` (3, units), `states` (units, 3, units) and
            `states_bias` (3, units). The three are the reset gate, the update gate and the new
            value.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> sizes = {"f": 3, "h": 8, "3": 3, "u": 4}
    >>> print(GRU({name: np.zeros([*map(sizes.get, axes)]) for name, axes in GRU.SHAPES.items()}))
    GRU of 4 units
    """

    SHAPES: ClassVar[dict[str, str]] = Recurrent.SHAPES | {
        "inputs": "h3u",
        "inputs_bias": "3u",
        "states": "u3u",
        "states_bias": "3u",
    }

    def __init__(self, weights: Mapping[str, ArrayLike], *, hears_self: bool = False) -> None:
        super().__init__(weights, hears_self=hears_self)
        self.units = self._sizes["u"]
        self.space = spaces.Box(-1, 1, (self.units,))

    def initial(self, batch: int) -> np.ndarray:
        return np.zeros((batch, self.units), np.float32)

    def update(self, state: Array, *records: Record) -> Array:
        tanh = namespace(state).tanh
        read, kept = self._layer(self._read(records), "inputs"), self._layer(state, "states")
        gates = (1 + tanh((read[:, :2] + kept[:, :2]) / 2)) / 2  # a sigmoid that cannot overflow
        new = tanh(read[:, 2] + gates[:, 0] * kept[:, 2])
        return namespace(state).clip(new + gates[:, 1] * (state - new), -1, 1)

    def __str__(self) -> str:
        return f"GRU of {self.units} units"
