"""Fits recurrent cells so that their states predict what follows an action.

A state that predicts the reward and the next observation, for every action, is enough to act well
on (an approximate information state, in the sense of Subramanian et al., 2022). The return is
predicted too, for what pays only later.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from fsc_baselines.algos.adam import Adam
from fsc_baselines.algos.learned_memory.cells import HIDDEN, Cell
from fsc_baselines.algos.learned_memory.traces import Trace, lagged
from fsc_baselines.algos.learned_memory.whitening import Whitening, standard_scale
from fsc_baselines.numbering import distinct
from fsc_wrappers.spaces import to_integers

_BATCH = 1024  # rows, in at least `_LEAST_EPISODES` episodes
_LEAST_EPISODES = 16
_RATE = 0.006
_WEIGHTS = 1.0, 0.5, 0.5  # of the errors in the reward, the return and the observation
_SOFT, _HARD = 0.3, 0.8  # the shares of a fit between which the noise grows to its full size


class Predictor(nn.Module):
    """The `cells`, and a readout from their states, what else the policy sees, and the action.

    Args:
        trace: The steps to predict.
        cells: One for each of its readings.
        lags: The length of the windows that the policy will have beside the cells.
    """

    def __init__(self, trace: Trace, cells: Sequence[Cell], lags: int) -> None:
        super().__init__()
        self._trace, self._lags = trace, lags
        self.cells: Any = nn.ModuleList(cells)
        sample = np.arange(0, len(trace.times), max(len(trace.times) // 4096, 1))
        known = self._known(sample)
        self._whitening = Whitening(known[distinct(to_integers([known]))[0]])
        self._actions = torch.from_numpy(_standard(trace.actions))
        # A flag is predicted as it is, and a real number by its change.
        is_real = ((trace.observations[sample] % 1) != 0).any(axis=0)
        changes = _standard(trace.seen_next - trace.observations * is_real)
        self._changes = torch.from_numpy(changes / (float(changes.var(axis=0).sum()) or 1) ** 0.5)
        centred = trace.targets - trace.targets[trace.acted].mean(axis=0)
        spreads = centred[trace.acted].std(axis=0)
        self.targets = (centred / np.where(spreads > 0, spreads, 1)).astype(np.float32)

        actions, width = trace.actions.shape[1], sum(cell.width for cell in cells)
        self.known = nn.Linear(known.shape[1], 2 * HIDDEN)
        self.states = nn.Linear(width, 2 * HIDDEN, bias=False)
        self.by_action = nn.Linear(2 * HIDDEN, 2 * (actions + 1))
        self.joined = nn.Linear(2 * HIDDEN + actions, HIDDEN)
        self.outputs = nn.Linear(HIDDEN, 2 + changes.shape[1])
        nn.init.normal_(self.known.weight)

    def _known(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self._trace.known[rows], lagged(self._trace, rows, self._lags)])

    def errors(self, rows: np.ndarray, states: list[torch.Tensor]) -> torch.Tensor:
        """Squared errors of shape (rows, 3): of the reward, the return and the observation."""
        known = torch.from_numpy(self._whitening(self._known(rows)))
        hidden = (self.known(known) + self.states(torch.cat(states, 1))).relu()
        actions = self._actions[rows]
        outputs = self.outputs(self.joined(torch.cat([hidden, actions], 1)).relu())
        weights = nn.functional.pad(actions, (0, 1), value=1.0)[:, None]
        values = outputs[:, :2] + (self.by_action(hidden).view(len(rows), 2, -1) * weights).sum(-1)
        missed = (outputs[:, 2:] - self._changes[rows]).square().sum(1, keepdim=True)
        errors = torch.cat([(values - torch.from_numpy(self.targets[rows])).square(), missed], 1)
        return errors * torch.from_numpy(self._trace.acted[rows, None])

    def fit(self, steps: int, seconds: float, rng: np.random.Generator) -> None:
        """Take that many Adam steps, or as many as fit in those CPU `seconds`."""
        is_start = self._trace.times == 0
        firsts = np.flatnonzero(is_start)
        lengths = np.diff(firsts, append=len(is_start))
        count = max(int(_BATCH / lengths.mean()), _LEAST_EPISODES)
        optimiser, began = Adam(self, (0.9, 0.99)), time.process_time()
        for step in range(steps):
            done = max(step / steps, (time.process_time() - began) / seconds if step else 0)
            if done >= 1:
                break
            chosen = rng.integers(len(firsts), size=count)
            sizes = lengths[chosen]
            rows = np.arange(sizes.sum()) + (firsts[chosen] + sizes - sizes.cumsum()).repeat(sizes)
            hardness = float(np.clip((done - _SOFT) / (_HARD - _SOFT), 0, 1))
            states = [cell(rows, is_start[rows], hardness) for cell in self.cells]
            loss = self.errors(rows, states).mean(0) @ torch.tensor(_WEIGHTS)
            optimiser.step(loss, _RATE * min(1, 0.1 + 5 * (1 - done)))


def _standard(vectors: np.ndarray) -> np.ndarray:
    mean, scale = standard_scale(vectors)
    return np.asarray((vectors - mean) / scale)
