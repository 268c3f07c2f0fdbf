"""The whole search, which shares its time among annealing, policy graphs and an endless stand-in.

Time is counted by a model of each step's cost, so one seed gives the same steps in the same order,
until the time runs short.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import numpy as np

from fsc_baselines.exact.model.memories import reactive
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.search.candidates import Candidate
from fsc_baselines.exact.search.controllers import ControllerTables
from fsc_baselines.exact.search.conversion import layer_of
from fsc_baselines.exact.search.graph_search import GraphSearch
from fsc_baselines.exact.search.restarts import Restarts
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import Options
from fsc_wrappers.games import TooLarge

_LONG_HORIZON = 10  # from here on, an endless game's controllers are tried as starts
_STAND_IN_DISCOUNTS = (0.9, 0.95)
_STAND_IN_SECONDS = 3.0  # modelled
_MOST_TRIPLES = 100_000_000  # of a state, a joint action and one agent's observation
_LAYER_SECONDS = 0.003  # of the budget, without which a step's graphs cannot be swept enough


class OutOfTime(Exception):
    """Ends a step that has run past the budget. What was kept before it stands."""


class Search:
    """With `choose_memory`, it picks the window and clock or learns a memory.

    Otherwise the memory is that of `options`. `steps` counts runs and rounds.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        choose_memory: bool,
        rng: np.random.Generator,
        seconds_left: Callable[[], float],
    ) -> None:
        self._problem = problem
        self._options = options
        self._rng = rng
        self._seconds_left = seconds_left
        self._graphs: GraphSearch | None = None
        self._endless: Search | None = None
        self._restarts = Restarts(
            problem, options, choose_memory, rng, self._usable, self._check_time, self._offer
        )
        self._activities = {"anneal": self._restarts.step}
        if choose_memory and self._suits_graphs():
            self._graphs = GraphSearch(problem, options, rng, self._check_time)
            self._activities["graphs"] = self._graphs.step
            if (problem.horizon or 0) >= _LONG_HORIZON:
                self._activities["endless"] = self._solve_endless
        self._turns = dict.fromkeys(self._activities, 0.0)  # work over share
        if self._graphs and (share := self._share("anneal")) < 1:
            self._turns["anneal"] = self._restarts.first_work / share  # it may be long, so it waits
        self._discounts = cycle(_STAND_IN_DISCOUNTS)
        self._endless_work, self._endless_limit = 0.0, _STAND_IN_SECONDS
        self._offered: dict[float, float] = {}  # the best value at each discount
        self.steps = 0

    @property
    def best(self) -> Candidate | GraphSearch:
        """Whichever holds the best policy. Graphs are larger, so they must be clearly better."""
        annealed, graphs = self._restarts.best, self._graphs
        is_better = graphs and graphs.score > annealed.score + 1e-7 * abs(annealed.score)
        return graphs if graphs and is_better else annealed

    def start_from(self, policy: Policy) -> None:
        """Polish a policy that has the memory of the options, and keep it as one to perturb."""
        self._restarts.start_from(policy)

    def step(self) -> bool:
        """Make one run or round, unless the time is up."""
        try:
            return self._usable() > 0 and self._step() > 0
        except OutOfTime:
            return False

    def _suits_graphs(self) -> bool:
        problem, tables = self._problem, self._problem.game.tables
        return (
            self._restarts.best.chain.is_common
            and not self._options.signals  # graphs would send none
            and problem.discount > 0
            and tables.start_row * max(tables.observation_counts) <= _MOST_TRIPLES
            and (problem.horizon or 0) * _LAYER_SECONDS <= self._seconds_left()
        )

    def _step(self) -> float:
        for name in sorted(self._turns, key=self._turns.__getitem__):
            if work := self._activities[name]():
                # One that had nothing to do keeps no claim on the time that it missed.
                self._turns = {k: max(x, self._turns[name]) for k, x in self._turns.items()}
                self._turns[name] += work / self._share(name)
                self.steps += 1
                return work
        return 0.0

    def _share(self, name: str) -> float:
        """An activity's weight in sharing the time."""
        if name != "anneal":
            return 3 * _STAND_IN_SECONDS / self._endless_limit if name == "endless" else 1.0
        # Annealing is what finds a team's conventions, and all that can use messages.
        is_alone = len(self._problem.game.possible_agents) == 1
        if is_alone or ("endless" in self._activities and self._options.share == "none"):
            return 0.1
        return 0.5 if self._endless and self.best is self._graphs else 3.0

    def _usable(self) -> float:
        """The seconds left, less those to save the best policy."""
        return self._seconds_left() - (self._graphs.saving_seconds if self._graphs else 0.0)

    def _check_time(self) -> None:
        if self.steps and self._usable() < 0:
            raise OutOfTime

    def _offer(self, controllers: list[ControllerTables]) -> None:
        if self._graphs:
            self._graphs.offer(layer_of(controllers))

    def _solve_endless(self) -> float:
        """Search the game with no horizon. A good plan for a long one is nearly periodic."""
        if self._endless is None or self._endless_work > self._endless_limit:
            # Some searches stall, so each is replaced by a longer one, at the other discount.
            discount = min(self._problem.discount, next(self._discounts))
            problem = replace(self._problem, horizon=None, discount=discount)
            options = replace(reactive(self._options), share="none")
            try:
                self._endless = Search(problem, options, True, self._rng, self._usable)
            except TooLarge:  # it reaches more than the horizon does
                self._activities["endless"] = lambda: 0.0
                return 0.0
            self._endless_work, self._endless_limit = 0.0, 1.3 * self._endless_limit
        work, graphs = self._endless._step(), self._endless._graphs
        self._endless_work += work
        discount = self._endless._problem.discount
        score, last = graphs.score if graphs else -math.inf, self._offered.get(discount, -math.inf)
        if self._graphs and graphs and score - 1e-3 * abs(score) > last:  # sweeps make small gains
            self._offered[discount] = score
            self._graphs.offer(graphs.layers[0], replaces=True)
        return work
