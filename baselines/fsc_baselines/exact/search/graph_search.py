"""Improves controllers as policy graphs, for a game with a common reward."""

from __future__ import annotations

import copy
import math
import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import Solution
from fsc_baselines.exact.policy_graphs.endless import EndlessGraphs
from fsc_baselines.exact.policy_graphs.layered import LayeredGraphs
from fsc_baselines.exact.policy_graphs.model import Layer, Model, widths
from fsc_baselines.exact.policy_graphs.perturbations import random_layer
from fsc_baselines.exact.search.controllers import controllers_solution
from fsc_baselines.exact.search.conversion import controllers_of
from fsc_baselines.sampling import draw
from fsc_wrappers import Options

_WAITING = 4  # starts; the oldest give way
_MOST_ROUNDS = 30  # for a start that has not passed the best
_HOPE = 30  # such a start is dropped unless that many of its latest gains would pass the best
_KEPT = 3  # graphs of a horizon that are perturbed, the better ones more often
_PATIENCE = 30  # rounds of an endless game in which the best may fail to gain

Graphs = EndlessGraphs | LayeredGraphs


class GraphSearch:
    """Shares its time between the best graphs so far and a challenger from another start.

    `layers` are the best, and `score` is their value. `check_time` may raise, to end the search.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        rng: np.random.Generator,
        check_time: Callable[[], None],
    ) -> None:
        self._problem = problem
        self._options = options
        self._rng = rng
        self._model = Model(problem.game.tables, problem.rewards(options)[..., 0], problem.discount)
        self._untimed = copy.copy(self._model)  # for saving, which must not disturb the search
        self._model.check_time = check_time
        self._starts = deque([random_layer(self._model, 1, rng)], _WAITING)
        self._urgent = deque[Layer](maxlen=1)
        self._kept: list[Graphs] = []  # the best first
        self._challenger: Graphs | None = None
        self._lead = 0.0  # the work on the best, less that on challengers
        self._gains: list[float] = []  # the challenger's, by round
        self._failures = 0
        self._size = 0.0  # the modelled time of one step through all the best layers
        self._slowness = 10.0 if problem.horizon else 20 / math.sqrt(1 - problem.discount)
        self._estimates: tuple[np.ndarray, np.ndarray] | None = None
        self.layers: list[Layer] = []
        self.score = -math.inf

    @property
    def values(self) -> np.ndarray:
        """Each agent's value."""
        return np.full(len(self.layers[0]), self.score)

    @property
    def saving_seconds(self) -> float:
        """About how long `solution` takes, going by the last call."""
        return self._slowness * self._size

    def offer(self, layer: Layer, replaces: bool = False) -> None:
        """Queue a layer that leads into itself as a start, if it fits.

        One that `replaces` goes first, in place of the last that did.
        """
        model, horizon = self._model, self._problem.horizon
        if (
            LayeredGraphs.fits(model, layer, horizon)
            if horizon
            else EndlessGraphs.fits(model, layer)
        ):
            (self._urgent if replaces else self._starts).append(layer)

    def step(self) -> float:
        """Make one round of changes, and return its modelled time: 0 if there is nothing to try."""
        began = self._model.work
        has_hope = self._problem.horizon is not None or self._failures < _PATIENCE
        has_challenger = bool(self._challenger or self._urgent or self._starts)
        if self._kept and has_hope and (self._lead <= 0 or not has_challenger):
            weights = np.arange(1, len(self._kept) + 1) ** -2.0
            gained = self._kept[draw(weights[None], self._rng)[0]].improve()
            self._failures = 0 if gained else self._failures + 1
            self._lead = self._model.work - began
        elif has_challenger:
            self._challenge()
            self._lead -= self._model.work - began
        self._kept.sort(key=lambda graphs: -graphs.value)
        if self._kept and (best := self._kept[0]).value > self.score:
            self.layers, self.score = best.layers, best.value
            nodes = sum(math.prod(widths(layer)) for layer in self.layers)
            self._size = 1e-9 * nodes * self._model.node_cost + 1e-4 * len(self.layers)
            self._estimates = best.estimates if isinstance(best, EndlessGraphs) else None
        return self._model.work - began

    def _challenge(self) -> None:
        graphs, horizon = self._challenger, self._problem.horizon
        if graphs is None:
            layer, self._gains = (self._urgent or self._starts).pop(), [math.inf]
            graphs = self._challenger = (
                LayeredGraphs(self._model, [layer] * (horizon + 1), self._rng)
                if horizon
                else EndlessGraphs(self._model, layer, self._rng)
            )
        else:
            before = graphs.value
            if isinstance(graphs, LayeredGraphs):
                graphs.sweep()
            else:
                graphs.improve()
            self._gains.append(graphs.value - before)
        lately = max(self._gains[-1 if horizon else -1 - len(graphs.layers[0]) :])
        is_ahead = graphs.value > self.score + 1e-7 * self._model.scale
        may_pass = graphs.value + _HOPE * lately > self.score + 1e-4 * abs(self.score)
        if is_ahead or not may_pass or len(self._gains) > _MOST_ROUNDS:
            self._challenger, self._failures = None, 0 if is_ahead else self._failures
            self._keep(graphs)

    def _keep(self, graphs: Graphs) -> None:
        """Keep the best, and for a horizon those that are close but not so close as to be alike."""
        ranked = sorted([*self._kept, graphs], key=lambda x: -x.value)
        best, size = ranked[0].value, abs(ranked[0].value)
        others = [x for above, x in pairwise(ranked) if above.value - x.value > 0.002 * size]
        others = [x for x in others if best - x.value < 0.15 * size and self._problem.horizon]
        self._kept = [ranked[0], *others][:_KEPT]

    def solution(self) -> Solution:
        """The best graphs as automata, with their exact value."""
        began = time.process_time()
        controllers, value = controllers_of(self._untimed, self.layers, self._estimates)
        values = np.full(len(controllers), value)
        solution = controllers_solution(self._problem.game, self._options, controllers, values)
        self._slowness = (time.process_time() - began) / self._size
        return solution
