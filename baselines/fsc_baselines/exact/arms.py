"""The memories that a search tries, each with its chain and its best policy so far."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fsc_baselines.exact.anneal import climb
from fsc_baselines.exact.chain import Chain, Evaluation, Policy
from fsc_baselines.exact.controllers import ChosenNodes, Controller
from fsc_baselines.exact.memories import TeamMemory
from fsc_baselines.exact.npg import greedy, softmax
from fsc_baselines.exact.problem import Problem
from fsc_baselines.exact.refine import Refiner
from fsc_baselines.exact.solution import Solution, team_memory
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.rules import Automaton

_POLISH = 10  # steps
_REFINED = 4  # a run's result is refined if it ranks this high among those of its arm


class Arm(ABC):
    """`score` is the potential's value where agents' rewards differ, or else the mean value."""

    def __init__(self, problem: Problem, options: Options, chain: Chain) -> None:
        self.problem = problem
        self.options = options
        self.chain = chain
        self.cost = chain.cost
        self.runs = 0
        self.score = -math.inf
        self.values = np.zeros(0)

    def _measure(self, policy: Policy) -> tuple[float, Evaluation]:
        evaluation, potential = self.chain.evaluate(policy, ()), self.problem.game.tables.potential
        if potential is None or self.chain.is_common:
            return float(evaluation.values.mean()), evaluation
        return self.chain.total(policy, potential), evaluation

    @abstractmethod
    def finish(self, logits: list[np.ndarray], is_over: Callable[[], bool]) -> None:
        """Score what a run ended at, polish it if it is good, and keep it if it is the best."""

    @abstractmethod
    def solution(self) -> Solution:
        """The best policy, in the form that the wrappers run."""


class FixedArm(Arm):
    """A memory of the wrappers. A policy that randomises can be the best one for it."""

    policy: Policy

    def offer(self, policy: Policy) -> None:
        """Keep a policy unless it is worse than the best."""
        score, evaluation = self._measure(policy)
        if score >= self.score:
            self.score, self.values, self.policy = score, evaluation.values, policy

    def polish(self, is_over: Callable[[], bool]) -> None:
        """Climb from the best policy, if the agents all have one aim."""
        if self.chain.is_common and not is_over():
            self.offer(climb(self.chain, self.policy, self.chain.agents, _POLISH, is_over)[0])
            self.offer([greedy(table) for table in self.policy])

    def finish(self, logits: list[np.ndarray], is_over: Callable[[], bool]) -> None:
        before = self.score
        for form in (softmax, greedy):
            self.offer([form(table) for table in logits])
        if self.score > before + 1e-9 * abs(self.score):
            self.polish(is_over)

    def solution(self) -> Solution:
        memory, views = team_memory(self.chain), self.chain.graph.views
        return Solution.of(memory, views, self.policy, self.values)


class ControllerArm(Arm):
    """Controllers that learn their own memory, and share nothing.

    `annealed` holds the best as a run left them, and `refined` the best of all, with one phase.
    """

    annealed: list[Controller]
    refined: list[Controller]

    def __init__(
        self, problem: Problem, options: Options, nodes: int, period: int, refiner: Refiner | None
    ) -> None:
        self.memory = ChosenNodes(problem.game.tables, nodes, period)
        chain = Chain(problem.graph(options, self.memory), problem.discount)
        super().__init__(problem, options, chain)
        self._refiner = refiner
        self._scores: set[float] = set()

    def finish(self, logits: list[np.ndarray], is_over: Callable[[], bool]) -> None:
        policy = [greedy(table) for table in logits]
        score, evaluation = self._measure(policy)
        values, rounded = evaluation.values, float(f"{score:.9g}")
        is_new, better = rounded not in self._scores, sum(old > rounded for old in self._scores)
        self._scores.add(rounded)
        if better >= _REFINED:
            return
        parts = zip(self.chain.graph.views, policy, self.chain.visits(evaluation.mass))
        controllers = [Controller.read(views, self.memory, *rest) for views, *rest in parts]
        if not better:
            self.annealed = controllers
        controllers = [controller.folded() for controller in controllers]
        if is_new and self._refiner and self._refiner.fits(controllers) and not is_over():
            controllers, score = self._refiner.refine(controllers, is_over)
            controllers = [controller.folded() for controller in controllers]
            values = np.full(len(values), score)
        if score > self.score:
            self.score, self.values, self.refined = score, values, controllers

    def adopt(self, controllers: list[Controller], rng: np.random.Generator) -> list[np.ndarray]:
        """Controllers of this period, and of no more nodes, as a policy of this arm."""
        policy = []
        for controller, views, count in zip(
            controllers, self.chain.graph.views, self.memory.choice_counts
        ):
            choices = controller.choices(self.memory.nodes, rng)[views[:, 1], views[:, 0]]
            policy.append(np.eye(count)[choices.ravel()])
        return policy

    def solution(self) -> Solution:
        game, controllers = self.problem.game, self.refined
        automata = [Automaton(controller.following[0]) for controller in controllers]
        options = replace(
            self.options,
            window=0,
            share="none",
            shared_window=None,
            remember_rewards=False,
            local=dict(zip(game.possible_agents, automata)),
        )
        views = [np.arange(automaton.states)[:, None] for automaton in automata]
        counts = game.tables.action_counts
        tables = [np.eye(count)[each.actions.ravel()] for count, each in zip(counts, controllers)]
        return Solution.of(TeamMemory(game, options), views, tables, self.values)
