"""New nodes for the beliefs along trajectories, as in forward search value iteration.

The trajectories follow what would be best if the hidden state were known, and so find rewards that
are too distant for one backup.
"""

from __future__ import annotations

import numpy as np

from fsc_baselines.exact.policy_graphs.backups import NEGLIGIBLE, Beliefs, Outlook, View
from fsc_baselines.exact.policy_graphs.model import Layer, Model, widths
from fsc_baselines.numbering import distinct
from fsc_baselines.sampling import draw

_TRIALS = 8
_LONGEST = 60
_LEAST_GAIN = 1e-4  # of the rewards' range


class Trials:
    """For an endless game of one agent."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._greedy: np.ndarray | None = None

    def extended(
        self, layer: Layer, values: np.ndarray, mass: np.ndarray
    ) -> tuple[Layer, np.ndarray]:
        """A layer and its values, with more nodes. No old node leads to them."""
        model, (nodes,) = self._model, layer
        view = View(model, layer, widths(layer), 0)
        for beliefs, outlook in reversed(self._walk(view, view.beliefs(mass, 1e-10))):
            own = view.own_last(values)
            new, worth = view.back_up(outlook, own, 0.0)
            old, before = view.best_nodes(beliefs, own)
            new = new.filled(nodes.edges[old]).take(worth > before + _LEAST_GAIN * model.scale)
            if len(new.actions):
                new = new.take(distinct(*new)[0])
                values = np.concatenate([values, model.values([new], values)], 1)
                nodes = nodes.extended(new)
        return [nodes], values

    def _walk(self, view: View, beliefs: Beliefs) -> list[tuple[Beliefs, Outlook]]:
        """The beliefs of all trials at each step, which begin at some of `beliefs`."""
        model, rng, trials = self._model, self._rng, np.arange(_TRIALS)
        if self._greedy is None:
            self._greedy = view.observed_actions()
        greedy = self._greedy
        beliefs = beliefs.take(draw(np.tile(beliefs.totals, (_TRIALS, 1)), rng))
        steps, noise = [], rng.uniform(0, 0.5, _TRIALS)
        for _ in range(1 + int(rng.uniform(0, min(2 / (1 - model.discount), _LONGEST)))):
            beliefs = beliefs.normalised()
            steps.append((beliefs, outlook := view.outlook(beliefs, NEGLIGIBLE)))
            others = rng.integers(outlook.rewards.shape[1], size=_TRIALS)
            actions = np.where(rng.random(_TRIALS) < noise, others, greedy[beliefs.sample(rng)])
            rows = outlook.rows(actions)
            beliefs = outlook.beliefs.take(rows[trials, draw(outlook.beliefs.totals[rows], rng)])
        return steps
