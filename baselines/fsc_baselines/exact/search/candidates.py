"""The memories that a search tries, each with its chain and its best policy so far."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fsc_baselines.exact.anneal import climb
from fsc_baselines.exact.model.chain import Chain, PolicyEvaluation, PolicyTables
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import Solution, wrapper_memory
from fsc_baselines.exact.npg import greedy, softmax
from fsc_baselines.exact.search.controllers import (
    ChosenNodes,
    ControllerTables,
    controllers_solution,
)
from fsc_wrappers import Options

_POLISH = 10  # steps
_OFFERED_RANKS = 4  # a run's result is offered if it ranks this high among its candidate's


class Candidate(ABC):
    """One memory that the search tries, with its chain and its best policy so far.

    `score` ranks policies. It is the potential's value where agents' rewards differ and the game
    has one, or else the agents' mean value.
    """

    def __init__(self, problem: Problem, options: Options, chain: Chain) -> None:
        self.problem = problem
        self.options = options
        self.chain = chain
        self.cost = chain.cost
        self.runs = 0
        self.score = -math.inf
        self.values = np.zeros(0)

    def _measure(self, policy: PolicyTables) -> tuple[float, PolicyEvaluation]:
        evaluation, potential = self.chain.evaluate(policy, ()), self.problem.game.tables.potential
        if potential is None or self.chain.is_common:
            return float(evaluation.values.mean()), evaluation
        return self.chain.total(policy, potential), evaluation

    @abstractmethod
    def finish(self, logits: list[np.ndarray], out_of_time: Callable[[], bool]) -> None:
        """Score a run's final policy, improve it if it ranks high, and keep it if it is best."""

    @abstractmethod
    def solution(self) -> Solution:
        """The best policy, in the form that the wrappers run."""


class FixedCandidate(Candidate):
    """A memory given by `Options`. Its best policy may be stochastic."""

    policy: PolicyTables

    def keep_if_best(self, policy: PolicyTables) -> None:
        """Keep a policy unless it is worse than the best."""
        score, evaluation = self._measure(policy)
        if score >= self.score:
            self.score, self.values, self.policy = score, evaluation.values, policy

    def polish(self, out_of_time: Callable[[], bool]) -> None:
        """Take a few more NPG steps from the best policy, if the reward is common."""
        if self.chain.is_common and not out_of_time():
            self.keep_if_best(
                climb(self.chain, self.policy, self.chain.agents, _POLISH, out_of_time)[0]
            )
            self.keep_if_best([greedy(table) for table in self.policy])

    def finish(self, logits: list[np.ndarray], out_of_time: Callable[[], bool]) -> None:
        before = self.score
        for form in (softmax, greedy):
            self.keep_if_best([form(table) for table in logits])
        if self.score > before + 1e-9 * abs(self.score):
            self.polish(out_of_time)

    def solution(self) -> Solution:
        memory, views = wrapper_memory(self.chain), self.chain.graph.views
        return Solution.of(memory, views, self.policy, self.values)


class ControllerCandidate(Candidate):
    """Controllers that learn their own memory, and share nothing.

    `annealed` holds the best. `offer` gets each new result that ranks high, its clock folded in.
    """

    annealed: list[ControllerTables]

    def __init__(
        self,
        problem: Problem,
        options: Options,
        nodes: int,
        period: int,
        offer: Callable[[list[ControllerTables]], object] = lambda controllers: None,
    ) -> None:
        self.memory = ChosenNodes(problem.game.tables, nodes, period)
        chain = Chain(problem.graph(options, self.memory), problem.discount)
        super().__init__(problem, options, chain)
        self._offer = offer
        self._scores: set[float] = set()

    def finish(self, logits: list[np.ndarray], out_of_time: Callable[[], bool]) -> None:
        policy = [greedy(table) for table in logits]
        score, evaluation = self._measure(policy)
        rounded = float(f"{score:.9g}")
        is_new, better = rounded not in self._scores, sum(old > rounded for old in self._scores)
        self._scores.add(rounded)
        if better >= _OFFERED_RANKS:
            return
        parts = zip(self.chain.graph.views, policy, self.chain.visits(evaluation.mass))
        controllers = [ControllerTables.read(views, self.memory, *rest) for views, *rest in parts]
        if not better:
            self.score, self.values, self.annealed = score, evaluation.values, controllers
        if is_new:
            self._offer([controller.folded() for controller in controllers])

    def adopt(
        self, controllers: list[ControllerTables], rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Convert controllers of this period, and of no more nodes, to tables over this chain."""
        policy = []
        for controller, views, count in zip(
            controllers, self.chain.graph.views, self.memory.choice_counts
        ):
            choices = controller.choices(self.memory.nodes, rng)[views[:, 1], views[:, 0]]
            policy.append(np.eye(count)[choices.ravel()])
        return policy

    def solution(self) -> Solution:
        controllers = [controller.folded() for controller in self.annealed]
        return controllers_solution(self.problem.game, self.options, controllers, self.values)
