"""Annealing runs, over memories and restarts.

It shares its time among three things: a first run on a larger memory, a fresh run on a memory that
has done well, and a run from a good policy with noise added.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.anneal import Schedule, anneal
from fsc_baselines.exact.model.chain import Chain, PolicyTables
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_baselines.exact.search.candidates import Candidate, ControllerCandidate, FixedCandidate
from fsc_baselines.exact.search.controllers import ControllerTables
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import Options
from fsc_wrappers.games import TooLarge

_SHARES = {"explore": 0.3, "restart": 0.4, "perturb": 0.3}
_PERIODS = range(1, 7)
_LONGEST_CLOCK = 64  # a horizon up to this gets a clock that never wraps round
_MAX_NODES = 16
_LONGEST_WINDOW = 8
_SHORT_WINDOW = 2
_MAX_STEP_SECONDS = 0.5  # seconds, for a memory that the search adds by itself
_MAX_SWEEP_SECONDS = 0.05  # with no horizon, where one exact value takes hundreds of sweeps


class MemorySpec(NamedTuple):
    """A window of `size` steps, or controllers of `size` nodes, with a clock of `period`."""

    is_learned: bool
    size: int
    period: int


class Restarts:
    """Makes annealing runs on one or more memories, and keeps the best candidate in `best`.

    With `choose_memory`, it picks the window and clock or learns a memory. Otherwise the memory is
    that of `options`. `check_time` may raise, to end a run, and `offer` gets good controllers.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        choose_memory: bool,
        rng: np.random.Generator,
        seconds_left: Callable[[], float],
        check_time: Callable[[], None],
        offer: Callable[[list[ControllerTables]], object],
    ) -> None:
        if choose_memory and len(problem.game.possible_agents) == 1:
            options = replace(options, share="none", signals=None)
        self._problem = problem
        self._options = options
        self._rng = rng
        self._seconds_left = seconds_left
        self._check_time = check_time
        self._offer = offer
        self._is_cut_short = False
        self._scoring = 20.0 if problem.horizon is None else 2.0  # in warm-started evaluations
        self._max_cost = _MAX_SWEEP_SECONDS if problem.horizon is None else _MAX_STEP_SECONDS
        self._spent = dict.fromkeys(_SHARES, 0.0)
        self._built: dict[MemorySpec, Candidate | None] = {}
        # Memories not yet tried, each with its estimated cost and the candidate that it extends.
        self._waiting: dict[MemorySpec, tuple[float, Candidate]] = {}
        self._shortest = int(bool(options.signals))  # window, as signals need one to be heard
        first = replace(options, window=self._shortest) if choose_memory else options
        self._first = FixedCandidate(problem, first, problem.chain(first))
        self._first.keep_if_best(self._first.chain.uniform())
        self.best: Candidate = self._first
        self._candidates: list[Candidate] = [self.best]
        if choose_memory:
            self._built[MemorySpec(False, self._shortest, 1)] = self.best
            self._plan()

    @property
    def first_work(self) -> float:
        """About how many seconds the first run takes."""
        sweeps = 0 if self._problem.horizon else self._first.chain.enough_sweeps
        return self._first.cost * (30 + min(sweeps, 3000))

    def start_from(self, policy: Policy) -> None:
        """Polish a policy that has the memory of the options, and keep it as one to perturb."""
        candidate = self._first
        candidate.keep_if_best(tabulate(policy, candidate.chain))
        candidate.polish(lambda: self._out_of_time(candidate))

    def step(self) -> float:
        """Make one run, and return its modelled time: 0 if there is none left for one."""
        if self._is_cut_short:
            return 0.0
        if work := self._try_short_windows():
            return work
        activities = {"explore": self._explore, "restart": self._restart, "perturb": self._perturb}
        for activity in sorted(_SHARES, key=lambda name: self._spent[name] / _SHARES[name]):
            if work := activities[activity]():
                self._spent[activity] += work
                break
        return work

    def _out_of_time(self, candidate: Candidate) -> bool:
        """Whether only the time to score a policy of `candidate` is left."""
        self._is_cut_short |= self._seconds_left() <= self._scoring * candidate.cost
        return self._is_cut_short

    def _plan(self) -> None:
        horizon, first = self._problem.horizon, self._first
        periods = [period for period in _PERIODS if period < (horizon or math.inf)]
        if horizon is not None and horizon <= _LONGEST_CLOCK:
            periods = [horizon, *periods[:1]]
        for period in periods:
            cost = first.cost * (period if horizon is None else 1)
            if not self._options.signals:  # controllers would send none
                self._waiting[MemorySpec(True, 1, period)] = (cost, first)
            # Without sharing, controllers can do what a window can, and are cheaper to refine.
            needs_windows = horizon is not None or not first.chain.is_common
            if self._options.sends or (needs_windows and period in (1, horizon)):
                window = max(int(period == 1), self._shortest)
                self._waiting[MemorySpec(False, window, period)] = (cost, first)

    def _build(self, spec: MemorySpec) -> Candidate | None:
        if spec not in self._built:
            problem = self._problem
            candidate: Candidate | None = None
            try:
                if spec.is_learned:
                    candidate = ControllerCandidate(problem, self._options, *spec[1:], self._offer)
                else:
                    clock = spec.period if spec.period > 1 else None
                    options = replace(self._options, window=spec.size, clock=clock)
                    chain = Chain(problem.graph(options), problem.discount)
                    candidate = FixedCandidate(problem, options, chain)
            except TooLarge:
                pass
            self._built[spec] = (
                candidate if candidate and candidate.cost <= self._max_cost else None
            )
        return self._built[spec]

    def _try_short_windows(self) -> float:
        """Try the short windows of messages early, even if costly: controllers share nothing."""
        max_cost = min(sum(self._spent.values()) / 2, self._seconds_left() / 20, 2 * self._max_cost)
        for spec, (cost, _) in self._waiting.items():
            is_short = not spec.is_learned and spec.size <= _SHORT_WINDOW
            is_plain = spec.period in (1, self._problem.horizon)
            if self._options.share != "none" and is_short and is_plain and cost <= max_cost:
                return self._first_run(spec)
        return 0.0

    def _explore(self) -> float:
        """Run on the untried memory with the best rank for its cost, if it is cheap enough."""
        ranks = self._ranks()
        spent = sum(self._spent.values())
        max_cost = min(spent / 30, self._seconds_left() / 30, 2 * self._max_cost)
        ready = [spec for spec, (cost, _) in self._waiting.items() if cost <= max_cost]
        if not ready:
            return 0.0

        def price(spec: MemorySpec) -> float:
            cost, smaller = self._waiting[spec]
            return cost * ranks[smaller] * spec.size**3  # a run seldom makes use of many nodes

        return self._first_run(min(ready, key=price))

    def _first_run(self, spec: MemorySpec) -> float:
        """Make the first run on an untried memory, and queue the next size up."""
        cost, _ = self._waiting.pop(spec)
        candidate = self._build(spec)
        if candidate is None:
            return 10 * cost
        longest = min(_LONGEST_WINDOW, (self._problem.horizon or math.inf) - 1)
        if spec.size < (_MAX_NODES if spec.is_learned else longest):
            tables = self._problem.game.tables
            growth = ((spec.size + 1) / max(spec.size, 1)) ** (len(tables.action_counts) + 0.5)
            if not spec.is_learned:
                growth = tables.joint_actions * np.diff(tables.offsets).mean() / 4
            self._waiting[spec._replace(size=spec.size + 1)] = (
                candidate.cost * max(growth, 1),
                candidate,
            )
        return self._run_from_scratch(candidate)

    def _ranks(self) -> dict[Candidate, int]:
        """Each candidate's rank, from 1 for the best. Of two that tie, the cheaper comes first."""
        order = sorted(
            self._candidates,
            key=lambda candidate: (-float(f"{candidate.score:.8g}"), candidate.cost),
        )
        return {candidate: rank for rank, candidate in enumerate(order, start=1)}

    def _pick(self, power: float) -> Candidate:
        """A random candidate, so that its share of the time falls as a power of its rank."""
        ranks = self._ranks()
        weights = np.array([rank**-power / candidate.cost for candidate, rank in ranks.items()])
        return list(ranks)[self._rng.choice(len(weights), p=weights / weights.sum())]

    def _restart(self) -> float:
        return self._run_from_scratch(self._pick(1))

    def _run_from_scratch(self, candidate: Candidate) -> float:
        rng = self._rng
        schedule, noise = Schedule(iterations=30, step=0.5), 0.0
        # Nodes and signals are all alike under the uniform policy, which is therefore a saddle.
        if candidate.runs or isinstance(candidate, ControllerCandidate) or self._options.signals:
            # In the deferred form, optimism covers the observations too, which seldom helps.
            optimistic_share = 0.4 if candidate.chain.factors.is_deferred else 0.8
            noise = _log_uniform(rng, 0.2, 3)
            schedule = Schedule(
                iterations=int(_log_uniform(rng, 50, 200)),
                step=_log_uniform(rng, 0.2, 0.6),
                optimism=_log_uniform(rng, 2, 40) * (rng.random() < optimistic_share),
                entropy=_log_uniform(rng, 0.02, 0.2) * (rng.random() < 0.3),
            )
        logits = [noise * rng.standard_normal(shape) for shape in candidate.chain.graph.shapes]
        return self._run(candidate, logits, schedule)

    def _perturb(self) -> float:
        rng, candidate = self._rng, self._pick(2.5)
        if not candidate.runs:
            return 0.0
        if isinstance(candidate, FixedCandidate):
            policy = candidate.policy
        elif isinstance(candidate, ControllerCandidate):
            candidate, policy = self._regrow(candidate)
        sharpness, noise = _log_uniform(rng, 1.5, 6), _log_uniform(rng, 0.2, 1.5)
        logits = [sharpness * table + noise * rng.standard_normal(table.shape) for table in policy]
        schedule = Schedule(
            iterations=int(_log_uniform(rng, 25, 80)),
            step=_log_uniform(rng, 0.2, 0.8),
            optimism=_log_uniform(rng, 0.5, 15) * (rng.random() < 0.7),
        )
        return self._run(candidate, logits, schedule)

    def _regrow(self, candidate: ControllerCandidate) -> tuple[Candidate, PolicyTables]:
        """The best controllers of a candidate, maybe with a spare node or the clock folded in."""
        controllers = candidate.annealed
        if self._problem.horizon is None and self._rng.random() < 0.5:
            folded = [each.folded() for each in controllers]
            controllers = folded if _nodes(folded) < _MAX_NODES // 2 else controllers
        nodes = min(_nodes(controllers) + int(self._rng.random() < 0.5), _MAX_NODES)
        grown = self._build(MemorySpec(True, nodes, len(controllers[0].actions)))
        if not isinstance(grown, ControllerCandidate):
            grown, controllers = candidate, candidate.annealed
        return grown, grown.adopt(controllers, self._rng)

    def _run(self, candidate: Candidate, logits: list[np.ndarray], schedule: Schedule) -> float:
        if candidate not in self._candidates:
            self._candidates.append(candidate)
        record, chain = self.best.score, candidate.chain
        chain.check_time, sweeps = self._check_time, chain.sweeps
        anneal(chain, logits, schedule, lambda: self._out_of_time(candidate))
        try:
            candidate.finish(logits, lambda: self._out_of_time(candidate))
        finally:
            if candidate.score > record + 1e-9 * abs(record):
                self.best = candidate
        candidate.runs += 1
        return candidate.cost * (
            schedule.iterations + max(self._scoring, (chain.sweeps - sweeps) / 2)
        )


def _nodes(controllers: list[ControllerTables]) -> int:
    return max(int(controller.used.sum(axis=1).max()) for controller in controllers)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())
