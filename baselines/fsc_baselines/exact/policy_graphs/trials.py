"""New nodes for the beliefs along trajectories, as in forward search value iteration.

The trajectories follow what would be best if the hidden state were known, and so find rewards that
are too distant for one backup.
"""

from __future__ import annotations

import numpy as np

from fsc_baselines.exact.policy_graphs.backups import View
from fsc_baselines.exact.policy_graphs.model import Layer, Model, widths
from fsc_baselines.numbering import distinct
from fsc_baselines.sampling import draw

_TRIALS = 8
_LONGEST = 60
_LEAST_GAIN = 1e-4  # of the rewards' range
_NEGLIGIBLE = 1e-3  # an entry of a belief, over its largest


def add_trial_nodes(
    model: Model,
    layer: Layer,
    values: np.ndarray,
    mass: np.ndarray,
    agent: int,
    rng: np.random.Generator,
) -> tuple[Layer, np.ndarray]:
    """An endless layer and its values, with more nodes of one agent. No old node leads to them."""
    view, trials = View(model, layer, widths(layer), agent), np.arange(_TRIALS)
    greedy, beliefs = view.observed_actions(), view.beliefs(mass, 1e-10)
    beliefs = beliefs.take(draw(np.tile(beliefs.totals, (_TRIALS, 1)), rng))
    steps, noise = [], rng.uniform(0, 0.5, _TRIALS)
    for _ in range(1 + int(rng.uniform(0, min(2 / (1 - model.discount), _LONGEST)))):
        beliefs = beliefs.normalised()
        steps.append((beliefs, outlook := view.outlook(beliefs, _NEGLIGIBLE)))
        others = rng.integers(outlook.rewards.shape[1], size=_TRIALS)
        actions = np.where(rng.random(_TRIALS) < noise, others, greedy[beliefs.sample(rng)])
        rows = outlook.rows(actions)
        beliefs = outlook.beliefs.take(rows[trials, draw(outlook.beliefs.totals[rows], rng)])
    layer = [*layer]
    for beliefs, outlook in reversed(steps):
        nodes, own = layer[agent], view.own_last(values)
        (new, worth), (old, before) = view.back_up(outlook, own, 0.0), view.best_nodes(beliefs, own)
        new = new.filled(nodes.edges[old]).take(worth > before + _LEAST_GAIN * model.scale)
        if len(new.actions):
            layer[agent] = new = new.take(distinct(*new)[0])
            values = np.concatenate([values, model.values(layer, values)], agent + 1)
            layer[agent] = nodes.extended(new)
    return layer, values
