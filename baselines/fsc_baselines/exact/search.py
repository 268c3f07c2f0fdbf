"""The search over memories and restarts.

It shares its time among three things: a first run on a larger memory, a fresh run on a memory that
has done well, and a kick, which blurs a good policy and anneals it again. It counts time by a
model of each chain's cost, so one seed gives the same runs in the same order, until the time
runs short.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.anneal import Schedule, anneal
from fsc_baselines.exact.arms import Arm, ControllerArm, FixedArm
from fsc_baselines.exact.chain import Chain, Policy
from fsc_baselines.exact.controllers import Controller
from fsc_baselines.exact.problem import Problem
from fsc_baselines.exact.refine import Refiner
from fsc_baselines.exact.solution import tabulate
from fsc_baselines.policies.policy import Policy as PlayablePolicy
from fsc_wrappers.games.tables import TooLarge
from fsc_wrappers.memory.options import Options

_SHARES = {"explore": 0.2, "restart": 0.35, "kick": 0.45}
_PERIODS = range(1, 7)
_LONGEST_CLOCK = 64  # a horizon up to this gets a clock that never wraps round
_MOST_NODES = 16
_LONGEST_WINDOW = 8
_SHORT_WINDOW = 2
_DEAREST_STEP = 0.5  # seconds, for a memory that the search adds by itself
_DEAREST_SWEEP = 0.05  # with no horizon, where one exact value takes hundreds of sweeps


class Shape(NamedTuple):
    """A window of `size` steps, or controllers of `size` nodes, with a clock of `period`."""

    is_learned: bool
    size: int
    period: int


class Search:
    """With `is_free`, it picks the window and clock or learns a memory; if not, `options` hold."""

    def __init__(
        self,
        problem: Problem,
        options: Options,
        is_free: bool,
        rng: np.random.Generator,
        seconds_left: Callable[[], float],
    ) -> None:
        if is_free and len(problem.game.possible_agents) == 1:
            options = replace(options, share="none")
        self._problem = problem
        self._options = options
        self._rng = rng
        self._seconds_left = seconds_left
        self._is_cut_short = False
        self._dearest = _DEAREST_SWEEP if problem.horizon is None else _DEAREST_STEP
        self._spent = dict.fromkeys(_SHARES, 0.0)
        self._built: dict[Shape, Arm | None] = {}
        self._waiting: dict[Shape, tuple[float, Arm]] = {}  # its likely cost, and its forerunner
        first = replace(options, window=0) if is_free else options
        self._first = FixedArm(problem, first, problem.chain(first))
        self._first.offer(self._first.chain.uniform())
        self.best: Arm = self._first
        self._arms: list[Arm] = [self.best]
        self._refiner: Refiner | None = None
        if is_free and problem.horizon is None and self._first.chain.is_common:
            reactive = Options(window=0, reward=options.reward)
            self._refiner = Refiner(problem.graph(reactive), problem.discount)
        if is_free:
            self._built[Shape(False, 0, 1)] = self.best
            self._plan()

    @property
    def runs(self) -> int:
        """The number of annealing runs so far."""
        return sum(arm.runs for arm in self._arms)

    def start_from(self, policy: PlayablePolicy) -> None:
        """Polish a policy that has the memory of the options, and keep it as one to kick."""
        arm = self._first
        arm.offer(tabulate(policy, arm.chain))
        arm.polish(lambda: self._is_over(arm))

    def step(self) -> bool:
        """Make one run, unless the time is up."""
        if self._is_cut_short or self._seconds_left() <= 0:
            return False
        if self._widen():
            return True
        activities = {"explore": self._explore, "restart": self._restart, "kick": self._kick}
        for activity in sorted(_SHARES, key=lambda name: self._spent[name] / _SHARES[name]):
            if work := activities[activity]():
                self._spent[activity] += work
                break
        return True

    def _is_over(self, arm: Arm) -> bool:
        """Whether only the time to score a policy of `arm` is left."""
        self._is_cut_short |= self._seconds_left() <= self._scoring * arm.cost
        return self._is_cut_short

    @property
    def _scoring(self) -> int:
        """What scoring a run exactly costs, in tracked steps."""
        return 20 if self._problem.horizon is None else 2

    def _plan(self) -> None:
        horizon, first = self._problem.horizon, self._first
        periods = [period for period in _PERIODS if period < (horizon or math.inf)]
        if horizon is not None and horizon <= _LONGEST_CLOCK:
            periods = [horizon, *periods[:1]]
        for period in periods:
            cost = first.cost * (period if horizon is None else 1)
            self._waiting[Shape(True, 1, period)] = (cost, first)
            # Without sharing, controllers can do whatever a window with a clock can.
            if self._options.share != "none" or period in (1, horizon):
                self._waiting[Shape(False, int(period == 1), period)] = (cost, first)

    def _build(self, shape: Shape) -> Arm | None:
        if shape not in self._built:
            problem = self._problem
            arm: Arm | None = None
            try:
                if shape.is_learned:
                    arm = ControllerArm(problem, self._options, *shape[1:], self._refiner)
                else:
                    clock = shape.period if shape.period > 1 else None
                    options = replace(self._options, window=shape.size, clock=clock)
                    chain = Chain(problem.graph(options), problem.discount)
                    arm = FixedArm(problem, options, chain)
            except TooLarge:
                pass
            self._built[shape] = arm if arm and arm.cost <= self._dearest else None
        return self._built[shape]

    def _widen(self) -> float:
        """Try the short windows of messages early, even if dear: no controller can match them."""
        dearest = min(sum(self._spent.values()) / 2, self._seconds_left() / 20, 2 * self._dearest)
        for shape, (cost, _) in self._waiting.items():
            is_short = not shape.is_learned and shape.size <= _SHORT_WINDOW
            is_plain = shape.period in (1, self._problem.horizon)
            if self._options.share != "none" and is_short and is_plain and cost <= dearest:
                return self._open(shape)
        return 0.0

    def _explore(self) -> float:
        """Run on the new memory that promises most for its cost, once that is in proportion."""
        ranks = self._ranks()
        spent = sum(self._spent.values())
        dearest = min(spent / 30, self._seconds_left() / 30, 2 * self._dearest)
        ready = [shape for shape, (cost, _) in self._waiting.items() if cost <= dearest]
        if not ready:
            return 0.0
        return self._open(
            min(ready, key=lambda s: self._waiting[s][0] * ranks[self._waiting[s][1]] ** 2)
        )

    def _open(self, shape: Shape) -> float:
        """Make the first run on a waiting memory, and let the next size up wait in its place."""
        cost, _ = self._waiting.pop(shape)
        arm = self._build(shape)
        if arm is None:
            return 10 * cost
        longest = min(_LONGEST_WINDOW, (self._problem.horizon or math.inf) - 1)
        if shape.size < (_MOST_NODES if shape.is_learned else longest):
            tables = self._problem.game.tables
            growth = ((shape.size + 1) / max(shape.size, 1)) ** (len(tables.action_counts) + 0.5)
            if not shape.is_learned:
                growth = tables.joint_actions * np.diff(tables.offsets).mean() / 4
            self._waiting[shape._replace(size=shape.size + 1)] = (arm.cost * max(growth, 1), arm)
        return self._fresh(arm)

    def _ranks(self) -> dict[Arm, int]:
        """From 1 for the best; of two that tie, the cheaper comes first."""
        order = sorted(self._arms, key=lambda arm: (-float(f"{arm.score:.8g}"), arm.cost))
        return {arm: rank for rank, arm in enumerate(order, start=1)}

    def _pick(self, power: float) -> Arm:
        """An arm at random, so that its share of the time falls as a power of its rank."""
        ranks = self._ranks()
        weights = np.array([rank**-power / arm.cost for arm, rank in ranks.items()])
        return list(ranks)[self._rng.choice(len(weights), p=weights / weights.sum())]

    def _restart(self) -> float:
        return self._fresh(self._pick(1))

    def _fresh(self, arm: Arm) -> float:
        rng = self._rng
        schedule, noise = Schedule(iterations=30, step=0.5), 0.0
        if arm.runs or isinstance(arm, ControllerArm):
            # A deferred layout is hopeful about the observations as well, which seldom pays.
            hope = 0.4 if arm.chain.layout.is_deferred else 0.8
            noise = _between(rng, 0.2, 3)
            schedule = Schedule(
                iterations=int(_between(rng, 50, 200)),
                step=_between(rng, 0.2, 0.6),
                optimism=_between(rng, 2, 40) * (rng.random() < hope),
                entropy=_between(rng, 0.02, 0.2) * (rng.random() < 0.3),
            )
        logits = [noise * rng.standard_normal(shape) for shape in arm.chain.graph.shapes]
        return self._run(arm, logits, schedule)

    def _kick(self) -> float:
        rng, arm = self._rng, self._pick(2.5)
        if not arm.runs:
            return 0.0
        if isinstance(arm, FixedArm):
            policy = arm.policy
        elif isinstance(arm, ControllerArm):
            arm, policy = self._regrow(arm)
        sharpness, noise = _between(rng, 1.5, 6), _between(rng, 0.2, 1.5)
        logits = [sharpness * table + noise * rng.standard_normal(table.shape) for table in policy]
        schedule = Schedule(
            iterations=int(_between(rng, 25, 80)),
            step=_between(rng, 0.2, 0.8),
            optimism=_between(rng, 0.5, 15) * (rng.random() < 0.7),
        )
        return self._run(arm, logits, schedule)

    def _regrow(self, arm: ControllerArm) -> tuple[Arm, Policy]:
        """An arm's best controllers, maybe with a spare node or with the clock in their nodes."""
        controllers = arm.annealed
        if self._problem.horizon is None:
            forms = [controllers, [each.folded() for each in controllers], arm.refined]
            small = [form for form in forms[1:] if _nodes(form) < _MOST_NODES // 2]
            controllers = [controllers, *small][self._rng.integers(1 + len(small))]
        nodes = min(_nodes(controllers) + int(self._rng.random() < 0.5), _MOST_NODES)
        grown = self._build(Shape(True, nodes, len(controllers[0].actions)))
        if not isinstance(grown, ControllerArm):
            grown, controllers = arm, arm.annealed
        return grown, grown.adopt(controllers, self._rng)

    def _run(self, arm: Arm, logits: list[np.ndarray], schedule: Schedule) -> float:
        if arm not in self._arms:
            self._arms.append(arm)
        record = self.best.score
        anneal(arm.chain, logits, schedule, lambda: self._is_over(arm))
        arm.finish(logits, lambda: self._is_over(arm))
        arm.runs += 1
        if arm.score > record + 1e-9 * abs(record):
            self.best = arm
        work = arm.cost * (schedule.iterations + self._scoring)
        if self._refiner:
            work, self._refiner.work = work + self._refiner.work, 0.0
        return work


def _nodes(controllers: list[Controller]) -> int:
    return max(int(controller.used.sum(axis=1).max()) for controller in controllers)


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())
