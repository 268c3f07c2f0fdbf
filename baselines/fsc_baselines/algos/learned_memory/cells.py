"""The recurrent networks that are fitted, each of which becomes a memory that needs no torch.

A cell maps some rows of a trace, in whole episodes, to its state *before* each of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

import fsc_wrappers as fsc
from fsc_baselines.algos.learned_memory.traces import Reading
from fsc_baselines.algos.learned_memory.whitening import Whitening
from fsc_baselines.compiled import compiled
from fsc_baselines.numbering import distinct
from fsc_wrappers.spaces import to_integers

HIDDEN = 64
_STAY = 2.0, 7.0  # the least and the most that a register's logit of keeping its value starts with


class Cell(nn.Module):
    """Reads each distinct vector of `reading` through one ReLU layer. `width` is its state's."""

    width: int

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        firsts, numbers = distinct(to_integers([reading.vectors]))
        self.numbers = np.where(reading.present, numbers, -1)  # of each row's vector
        self._whitening = Whitening(vectors := reading.vectors[firsts])
        self.inputs = torch.from_numpy(self._whitening(vectors))
        self.reader = nn.Linear(vectors.shape[1], HIDDEN)
        nn.init.normal_(self.reader.weight)

    def read(self, rows: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """The hidden layer for each distinct vector of some rows, and each row's; -1 for none."""
        used, numbers = np.unique(np.append(self.numbers[rows], -1), return_inverse=True)
        return self.reader(self.inputs[used[1:]]).relu(), numbers[:-1] - 1

    def _weights(self, **more: torch.Tensor) -> dict[str, np.ndarray]:
        own = {"reader": self.reader.weight.T, "reader_bias": self.reader.bias, **more}
        arrays = {name: x.detach().numpy() for name, x in own.items()}
        reader = self._whitening.folded(arrays["reader"])
        return arrays | {"mean": self._whitening.mean, "reader": reader}


class RegisterCell(Cell):
    """Registers whose moves are random, so that their states are distributions with a gradient.

    Noise with each distribution's own spread is added to what is read from it. As that grows, only
    a register whose value is certain can tell anything, and the moves become deterministic.
    """

    def __init__(self, reading: Reading, registers: int, values: int) -> None:
        super().__init__(reading)
        self.shape, self.width = (registers, values), registers * values
        # A move's logit has a part for the value written, one for staying, and one of its own.
        self.writes = nn.Linear(HIDDEN, self.width)
        self.stays = nn.Linear(HIDDEN, registers)
        self.moves = nn.Linear(HIDDEN, self.width * values)
        nn.init.normal_(self.writes.weight, std=1.5 / HIDDEN**0.5)
        self.stays.bias.data = torch.linspace(*_STAY, registers + 2)[1:-1].clone()

    def _logits(self, hidden: torch.Tensor) -> torch.Tensor:
        """Shape (vectors, registers, value now, next value)."""
        registers, values = self.shape
        logits = self.moves(hidden).view(-1, registers, values, values) / 2
        logits = logits + self.writes(hidden).view(-1, registers, 1, values)
        return logits + self.stays(hidden)[..., None, None] * torch.eye(values)

    def distributions(self, rows: np.ndarray, starts: np.ndarray) -> torch.Tensor:
        """The chance of each value of each register: (rows, width)."""
        hidden, numbers = self.read(rows)
        # torch's softmax is slow over a short last axis.
        weights = self._logits(hidden).permute(3, 0, 1, 2).contiguous().softmax(0)
        return torch.flatten(_Scan.apply(weights.permute(1, 2, 3, 0), numbers, starts), 1)

    def forward(self, rows: np.ndarray, starts: np.ndarray, hardness: float) -> torch.Tensor:
        noisy = states = self.distributions(rows, starts)
        if hardness:
            spreads = (states * (1 - states)).clamp(min=1e-6).sqrt()
            noisy = torch.addcmul(states, spreads, torch.randn_like(states), value=hardness)
        # At first a cue leaves only a faint trace, which the readout must be able to see.
        self._centres, self._spreads = noisy.detach().mean(0), noisy.detach().std(0) + 0.05
        return (noisy - self._centres) / self._spreads

    def tables(self) -> np.ndarray:
        """The likeliest moves: [register, value, distinct vector]."""
        with torch.no_grad():
            parts = [
                self._logits(self.reader(x).relu()).argmax(-1) for x in self.inputs.split(4096)
            ]
        return np.ascontiguousarray(torch.cat(parts).permute(1, 2, 0).numpy())

    def features(self, values: np.ndarray) -> torch.Tensor:
        """What `forward` last would have given for registers that surely hold `values`."""
        flags = torch.eye(self.shape[1])[values].flatten(1)
        return (flags - self._centres) / self._spreads

    def memory(self, hears_self: bool, kept: Any = slice(None)) -> fsc.Registers:
        """The registers `kept`, with their likeliest moves."""
        with torch.no_grad():
            bias = self._logits(torch.zeros(1, HIDDEN))
            moves = self._logits(torch.eye(HIDDEN)) - bias
        weights = self._weights(moves=moves[:, kept], moves_bias=bias[0, kept])
        return fsc.Registers(weights, hears_self=hears_self)


class GRUCell(Cell):
    """torch's GRU. Its update gates start with time scales of up to `longest` steps."""

    def __init__(self, reading: Reading, units: int, longest: int) -> None:
        super().__init__(reading)
        self.width = units
        self.gru = nn.GRU(HIDDEN, units)
        self.gru.get_parameter("bias_hh_l0").data[units : 2 * units] = torch.linspace(
            -1, np.log(longest + 1), units
        )

    def forward(self, rows: np.ndarray, starts: np.ndarray, hardness: float) -> torch.Tensor:
        hidden, numbers = self.read(rows)
        episodes, is_read = np.cumsum(starts) - 1, numbers >= 0
        before: np.ndarray = np.cumsum(is_read) - is_read
        before -= before[starts][episodes]  # the records that the episode has had
        inputs = torch.zeros(before.max() + 1, episodes[-1] + 1, HIDDEN)
        inputs[before[is_read], episodes[is_read]] = hidden[numbers[is_read]]
        states = nn.functional.pad(self.gru(inputs)[0], (0, 0, 0, 0, 1, 0))
        return states[before, episodes]

    def memory(self, hears_self: bool) -> fsc.GRU:
        """The same function as a memory."""
        parts = {}
        for name, own in (("inputs", "ih"), ("states", "hh")):
            parts[name] = getattr(self.gru, f"weight_{own}_l0").T.reshape(-1, 3, self.width)
            parts[f"{name}_bias"] = getattr(self.gru, f"bias_{own}_l0").view(3, -1)
        return fsc.GRU(self._weights(**parts), hears_self=hears_self)


class _Scan(torch.autograd.Function):
    """Each register's distribution before each row, given moves (vectors, registers, from, to)."""

    @staticmethod
    def forward(ctx: Any, moves: torch.Tensor, numbers: np.ndarray, starts: np.ndarray) -> Any:
        given = moves.detach().contiguous().numpy(), numbers, starts
        ctx.arrays = (*given, _forwards(*given))
        return torch.from_numpy(ctx.arrays[-1])

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return torch.from_numpy(_backwards(*ctx.arrays, gradient.contiguous().numpy())), None, None


@compiled("f4[:, :, ::1](f4[:, :, :, ::1], i8[::1], b1[::1])", fastmath=True)
def _forwards(moves: np.ndarray, numbers: np.ndarray, starts: np.ndarray) -> np.ndarray:
    _, registers, values, _ = moves.shape
    states = np.zeros((len(numbers), registers, values), np.float32)
    for t in range(len(numbers)):
        if starts[t]:
            states[t, :, 0] = 1
        elif numbers[t - 1] < 0:
            states[t] = states[t - 1]
        else:
            for k in range(registers):
                for i in range(values):
                    chance = states[t - 1, k, i]
                    if chance > 1e-7:
                        for j in range(values):
                            states[t, k, j] += chance * moves[numbers[t - 1], k, i, j]
    return states


@compiled(
    "f4[:, :, :, ::1](f4[:, :, :, ::1], i8[::1], b1[::1], f4[:, :, ::1], f4[:, :, ::1])",
    fastmath=True,
)
def _backwards(
    moves: np.ndarray,
    numbers: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    _, registers, values, _ = moves.shape
    slopes, ahead = np.zeros_like(moves), gradient.copy()
    for t in range(len(numbers) - 1, 0, -1):
        if starts[t]:
            continue
        x = numbers[t - 1]
        if x < 0:
            ahead[t - 1] += ahead[t]
            continue
        for k in range(registers):
            for i in range(values):
                chance, total = states[t - 1, k, i], np.float32(0)
                for j in range(values):
                    slopes[x, k, i, j] += chance * ahead[t, k, j]
                    total += moves[x, k, i, j] * ahead[t, k, j]
                ahead[t - 1, k, i] += total
    return slopes
