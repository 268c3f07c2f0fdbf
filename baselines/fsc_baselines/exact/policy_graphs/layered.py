"""Iterated local search on policy graphs with one layer for each step of a horizon.

A *sweep* carries the mass forwards, and then backs up each layer from the last to the first, one
agent at a time. It stops at an equilibrium, so the last steps are also perturbed and swept again.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.policy_graphs.backups import Beliefs, View, draw_heavy
from fsc_baselines.exact.policy_graphs.model import Layer, Model, Nodes, of_nodes, widths
from fsc_baselines.exact.policy_graphs.perturbations import ended, perturbed
from fsc_baselines.numbering import Numbering

_OPERATIONS = 2e6  # in one step of the values
_MOST_NODES = 200
_MOST_KEPT = 30_000_000  # numbers in the masses of all layers
_MARGIN = 1e-8  # the gain that is worth a change, of the rewards' range
_SETTLED = 1e-6  # likewise, the gain that is worth one more sweep
_NEGLIGIBLE = 1e-9  # a share of a layer's mass
_FAINT = 1e-4  # an entry of a belief that is left out, over its largest
_OTHER_ACTIONS = 0.1  # the weight of a belief that follows an action which is not played
_MOST_SWEEPS = 8  # after a perturbation


class _Steps(NamedTuple):
    """Consecutive layers up to the horizon, each with its mass and its expected reward."""

    layers: list[Layer]
    masses: list[np.ndarray]
    rewards: list[float]

    @property
    def value(self) -> float:
        return math.fsum(self.rewards)


class LayeredGraphs:
    """A layer for the start, and then one for each step. `value` is exact."""

    def __init__(self, model: Model, layers: list[Layer], rng: np.random.Generator) -> None:
        self._model = model
        self._rng = rng
        self._most = min(model.widest(_operations(model, len(layers))), _MOST_NODES)
        self._margin = _MARGIN * model.scale
        self._steps = self._forward(ended(layers), model.start(widths(layers[0])), prune=False)
        self._is_settled = False
        self._lead = 0.0  # the work on whole sweeps, less that on perturbations

    @staticmethod
    def fits(model: Model, layer: Layer, horizon: int) -> bool:
        """Whether a layer is small enough to repeat for a horizon."""
        return math.prod(widths(layer)) * model.node_cost <= 2 * _operations(model, horizon + 1)

    @property
    def layers(self) -> list[Layer]:
        return self._steps.layers

    @property
    def value(self) -> float:
        return self._steps.value

    def sweep(self) -> None:
        """Sweep every layer."""
        before, swept = self.value, self._sweep(self._steps)
        self._steps = swept if swept.value >= before - self._margin else self._steps
        self._is_settled = self.value <= before + _SETTLED * self._model.scale

    def improve(self) -> bool:
        """Sweep, or perturb the last layers. Returns whether the value rose."""
        began, before = self._model.work, self.value
        if not self._is_settled and self._lead <= 0:
            self.sweep()
            is_slow = self.value - before < 1e-4 * abs(before)
            self._lead = (self._model.work - began) * (8 if is_slow else 1)
        else:
            self._perturb()
            self._is_settled &= self.value <= before + _SETTLED * self._model.scale
            self._lead -= self._model.work - began
        return self.value > before + self._margin

    def _perturb(self) -> None:
        steps, rng = self._steps, self._rng
        # Mostly a few steps, and now and then any number.
        length = 3 + int(4 * rng.random() / (1 - rng.random()) ** 0.6)
        first = len(steps.layers) - length - 1
        first = first if first >= 0 else int(rng.integers(min(len(steps.layers) - 1, 4)))
        target = math.fsum(steps.rewards[first:])
        layers = perturbed(self._model, steps.layers[first:], steps.masses[first], rng)
        tail = self._forward(layers, steps.masses[first], prune=False)
        for done in range(_MOST_SWEEPS):
            before, tail = tail.value, self._sweep(tail)
            gain, missing = tail.value - before, target - tail.value
            # It has settled, or is back where it began, or cannot catch up.
            if min(gain, abs(missing)) <= _SETTLED * self._model.scale or (
                done and 3 * gain < missing
            ):
                break
        if tail.value >= target:
            self._steps = _Steps(
                steps.layers[:first] + tail.layers,
                steps.masses[:first] + tail.masses,
                steps.rewards[:first] + tail.rewards,
            )

    def _forward(self, layers: list[Layer], mass: np.ndarray, prune: bool) -> _Steps:
        """Carry `mass` through. `prune` keeps only the later nodes with mass, heaviest first."""
        model, steps = self._model, _Steps([[*layer] for layer in layers], [], [])
        for t, layer in enumerate(steps.layers):
            for agent, nodes in enumerate(layer if prune and t else ()):
                weights = of_nodes(mass, agent)
                kept = np.argsort(-weights, kind="stable")[: max(np.count_nonzero(weights), 1)]
                layer[agent], mass = nodes.take(kept), mass.take(kept, agent + 1)
                steps.layers[t - 1][agent] = steps.layers[t - 1][agent].led_to(kept, len(weights))
            after = widths(layers[t + 1]) if t + 1 < len(layers) else (1,) * len(layer)
            joint = model.joint(layer, after)
            steps.masses.append(mass)
            steps.rewards.append(float(model.rewards[:, joint[0]].ravel() @ mass.ravel()))
            mass = model.advance(joint, mass, after)
        return steps

    def _sweep(self, steps: _Steps) -> _Steps:
        """No layer's backup changes its own mass, so the value cannot fall by more than margins."""
        model, layers = self._model, [[*layer] for layer in steps.layers]
        after = np.zeros((len(model.rewards), *(1 for _ in layers[0])))
        agents = self._rng.permutation(len(layers[0])).tolist()
        for t, layer in reversed([*enumerate(layers)]):
            total, extended = steps.masses[t].sum(), [*layer]
            for agent in agents:
                view, old = View(model, layer, after.shape[1:], agent), layer[agent]
                beliefs, count = (
                    view.beliefs(steps.masses[t], _NEGLIGIBLE * total),
                    len(old.actions),
                )
                if t and count < self._most:
                    arriving, targets = self._arriving(steps, t, agent, _NEGLIGIBLE * total)
                    beliefs, old = beliefs.extended(arriving), old.extended(old.take(targets))
                new, _ = view.back_up(
                    view.outlook(beliefs, _FAINT), view.own_last(after), self._margin * total
                )
                is_empty = beliefs.starts[1:] == beliefs.starts[:-1]
                new = Nodes(np.where(is_empty, old.actions, new.actions), new.edges)
                new = new.filled(old.edges)
                layer[agent] = new.take(np.arange(count))
                extended[agent] = _without_repeats(new, count, self._most)
            layers[t] = extended
            after = model.values(extended, after)
        return self._forward(layers, steps.masses[0], prune=True)

    def _arriving(
        self, steps: _Steps, t: int, agent: int, least: float
    ) -> tuple[Beliefs, np.ndarray]:
        """Some of the beliefs that single edges bring to layer `t`, and where those edges lead."""
        nodes, own = steps.layers[t - 1][agent], widths(steps.layers[t])
        view = View(self._model, steps.layers[t - 1], own, agent)
        outlook = view.outlook(view.beliefs(steps.masses[t - 1], least), _FAINT)
        weights = outlook.beliefs.totals * _OTHER_ACTIONS
        weights[outlook.rows(nodes.actions)] /= _OTHER_ACTIONS
        rows = draw_heavy(weights, min(8 + 2 * own[agent], 32), self._rng)
        node, _, seen = np.unravel_index(rows, (*outlook.rewards.shape, nodes.edges.shape[1]))
        return outlook.beliefs.take(rows), nodes.edges[node, seen]


def _operations(model: Model, layers: int) -> float:
    """What one step of the values may cost."""
    return min(_OPERATIONS, _MOST_KEPT / layers / len(model.rewards) * model.node_cost)


def _without_repeats(nodes: Nodes, count: int, most: int) -> Nodes:
    """The first `count` nodes, and then those unlike any before them, up to `most` in all."""
    numbers = Numbering(1 + nodes.edges.shape[1]).add(*nodes)
    is_kept = numbers > np.append(-1, np.maximum.accumulate(numbers)[:-1])
    is_kept[:count] = True
    return nodes.take(np.flatnonzero(is_kept)[: max(most, count)])
