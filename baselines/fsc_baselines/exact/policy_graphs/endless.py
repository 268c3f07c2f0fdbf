"""Point-based policy iteration on the policy graphs of an endless game.

One agent at a time, each node is backed up at the belief that arrives there, and the edges with the
most to gain get new nodes of their own. A set of changes is kept only if the value rises.
"""

from __future__ import annotations

import math

import numpy as np

from fsc_baselines.exact.policy_graphs.backups import NEGLIGIBLE, View, draw_heavy
from fsc_baselines.exact.policy_graphs.evaluation import solve_mass, solve_values
from fsc_baselines.exact.policy_graphs.model import Layer, Model, Nodes, of_nodes, widths
from fsc_baselines.exact.policy_graphs.trials import Trials

# What one step of the values may cost. It grows with the work done, so no round outlasts the rest.
_FIRST_OPERATIONS, _OPERATIONS_PER_SECOND, _OPERATIONS = 1e6, 2e6, 2e7
_MOST_NODES = 2000
_FIRST_MARGIN, _LEAST_MARGIN = 1e-4, 1e-8  # the gain that is worth a change, of the rewards' range
_TRIAL_SHARE = 0.5  # of the rounds
_TOLERANCE = 1e-3


class EndlessGraphs:
    """One layer that leads into itself. `value` is close to exact."""

    def __init__(self, model: Model, layer: Layer, rng: np.random.Generator) -> None:
        self._model = model
        self._rng = rng
        self._trials = Trials(model, rng)
        self._operations = _FIRST_OPERATIONS
        self._margin = _FIRST_MARGIN * model.scale
        self._turn = int(rng.integers(len(layer)))
        # The share of the changes on offer that is tried. In a team, small steps lead further.
        self._share = 1.0 if len(layer) == 1 else 0.01
        self._layer = layer
        self._mass = self._values = np.zeros((len(model.rewards), *widths(layer)))
        self._settle()

    @staticmethod
    def fits(model: Model, layer: Layer) -> bool:
        """Whether a layer is small enough to improve."""
        return math.prod(widths(layer)) * model.node_cost <= _OPERATIONS

    @property
    def layers(self) -> list[Layer]:
        return [self._layer]

    @property
    def estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and the discounted mass, from which exact ones are soon found."""
        return self._values, self._mass

    def improve(self) -> bool:
        """Make one round of changes for the next agent. Returns whether the value rose."""
        self._turn += 1
        self._margin = max(0.8 * self._margin, _LEAST_MARGIN * self._model.scale)
        agent, rng = self._turn % len(self._layer), self._rng
        before, began = (self._layer, self._values, self._mass), self._model.work
        if len(self._layer) == 1 and rng.random() < _TRIAL_SHARE and self._room(agent):
            self._layer, self._values = self._trials.extended(*before)
            self._mass = np.zeros_like(self._values)
            self._mass[tuple(map(slice, before[2].shape))] = before[2]
        gained = self._change(agent)
        self._operations += _OPERATIONS_PER_SECOND * (self._model.work - began)
        if gained:
            return True
        self._layer, self._values, self._mass = before
        self._settle()
        return False

    def _room(self, agent: int) -> int:
        """How many more nodes an agent may have."""
        own = widths(self._layer)
        each = math.prod(own) / own[agent] * self._model.node_cost
        return max(int(min(min(self._operations, _OPERATIONS) / each, _MOST_NODES)) - own[agent], 0)

    def _settle(self) -> None:
        """Bring the mass and the values closer to exact."""
        model, layer = self._model, self._layer
        self._mass = solve_mass(model, layer, self._mass, _TOLERANCE)
        found = solve_values(model, layer, self._values, _TOLERANCE)
        self._values, self.value = found.values, found.at_start(model, self._mass)

    def _change(self, agent: int) -> bool:
        nodes, margin = self._layer[agent], self._margin
        count, view = len(nodes.actions), View(self._model, self._layer, widths(self._layer), agent)
        values = view.own_last(self._values)
        outlook = view.outlook(view.beliefs(self._mass, 1e-10), NEGLIGIBLE)
        fitted, worth = view.back_up(outlook, values, margin)
        fitted, gains = fitted.filled(nodes.edges), worth - view.worth(outlook, nodes, values)
        refits = gains.argsort()[::-1][: np.count_nonzero(gains > margin)]

        # The heavier edges of the fitted nodes are backed up too.
        rows = outlook.rows(fitted.actions).ravel()
        edges = draw_heavy(outlook.beliefs.totals[rows], 32 + count, self._rng)
        beliefs = outlook.beliefs.take(rows[edges])
        outlook, (old, _) = view.outlook(beliefs, NEGLIGIBLE), view.best_nodes(beliefs, values)
        new, worth = view.back_up(outlook, values, margin)
        new, gains = (
            new.filled(nodes.edges[old]),
            worth - view.worth(outlook, nodes.take(old), values),
        )
        room = min(self._room(agent), 2 + count // 2)
        splits = gains.argsort()[::-1][: min(room, np.count_nonzero(gains > 10 * margin))]

        # Each gain is first-order, so together they may lose. Then only the largest are tried.
        share = min(2 * self._share, 1.0)
        while most := max(len(refits), len(splits)):
            changed, added = (x[: math.ceil(share * len(x))] for x in (refits, splits))
            owners, seen = np.divmod(edges[added], nodes.edges.shape[1])
            trial, changed = nodes.extended(new.take(added)), np.append(changed, owners)
            trial.actions[changed], trial.edges[changed] = fitted.take(changed)
            trial.edges[owners, seen] = count + np.arange(len(added))
            if self._accept(agent, trial, np.append(np.arange(count), old[added])):
                self._share = max(share, 1 / most)
                return True
            if share * most <= 1:
                break
            share /= 4
        return False

    def _accept(self, agent: int, nodes: Nodes, like: np.ndarray) -> bool:
        """Keep an agent's new `nodes` if they are better. Each resembles the old one of `like`."""
        model, axis = self._model, agent + 1
        weights = np.zeros(len(like))
        weights[: self._mass.shape[axis]] = of_nodes(self._mass, agent)
        weights[0] = np.inf
        is_kept = np.arange(len(like)) == 0
        while not is_kept[reached := nodes.edges[is_kept]].all():
            is_kept[reached] = True
        kept = np.argsort(-weights, kind="stable")  # near ties then go to the heavier node
        kept = kept[is_kept[kept]]
        layer = [
            *self._layer[:agent],
            nodes.take(kept).led_to(kept, len(like)),
            *self._layer[axis:],
        ]
        values, mass = (x.take(like[kept], axis) for x in (self._values, self._mass))
        np.moveaxis(mass, axis, 0)[kept >= self._mass.shape[axis]] = 0
        found = solve_values(model, layer, values, _TOLERANCE)
        least = self.value + _LEAST_MARGIN * model.scale
        if found.at_start(model, mass) <= least:
            return False
        mass = solve_mass(model, layer, mass, 30 * _TOLERANCE)
        if (value := found.at_start(model, mass)) <= least:
            return False
        self._layer, self._values, self._mass, self.value = layer, found.values, mass, value
        return True
