"""Variants of the exact update that end at better policies than the plain one does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.chain import Chain, Evaluation, Policy, Tracker
from fsc_baselines.exact.npg import softmax, step_logits

_FLOOR = -25.0  # of a logit below its row's largest, so that every state keeps some visits
_HOPEFUL_SHARE = 0.85  # of a run; the rest climbs the true values


class Schedule(NamedTuple):
    """One run. Steps are in units of the advantages' spread, optimism in those of the rewards'."""

    iterations: int
    step: float
    optimism: float = 0.0  # at first; it fades geometrically
    fade: float = 0.03  # the share of the optimism that is left when it is switched off
    entropy: float = 0.0  # the share of the logits forgotten at the first step; it fades to 0


def anneal(
    chain: Chain, logits: Sequence[np.ndarray], schedule: Schedule, is_over: Callable[[], bool]
) -> None:
    """Update `logits` in place, until the schedule ends or `is_over()`."""
    tracker, unit = Tracker(), float(chain.graph.rewards[:-1].std()) or 1.0
    for iteration in range(schedule.iterations):
        if is_over():
            return
        progress = iteration / schedule.iterations
        hope = progress / _HOPEFUL_SHARE
        tracker.optimism = schedule.optimism / unit * schedule.fade**hope if hope < 1 else 0.0
        policy = [softmax(table) for table in logits]
        evaluation = chain.evaluate(policy, tracker=tracker)
        step = schedule.step / (_spread(policy, evaluation) + 1e-9 * unit)
        decay = schedule.entropy * (1 - progress)
        step_logits(logits, evaluation, step, decay=decay, floor=_FLOOR)


def climb(
    chain: Chain,
    policy: Policy,
    agents: Sequence[int],
    iterations: int,
    is_over: Callable[[], bool],
) -> tuple[Policy, float]:
    """Raise the mean value of `agents` by their own exact steps, keeping only those that gain.

    Returns the last policy kept, which has every action at some small chance, and that value.
    """
    logits = {agent: np.log(np.maximum(policy[agent], np.exp(_FLOOR))) for agent in agents}

    def score(trial: dict[int, np.ndarray]) -> tuple[Policy, Evaluation, float]:
        tables = [softmax(trial[i]) if i in trial else table for i, table in enumerate(policy)]
        evaluation = chain.evaluate(tables, agents)
        return tables, evaluation, float(evaluation.values[list(agents)].mean())

    best, evaluation, value = score(logits)
    noise = 1e-11 * (abs(value) + float(np.abs(chain.graph.rewards).max())) + 1e-300
    step = 3 / (_spread(best, evaluation) + 1e-3 * _largest(evaluation) + noise)
    for _ in range(iterations):
        if is_over() or _largest(evaluation) <= noise:
            break
        trial = {agent: table.copy() for agent, table in logits.items()}
        step_logits(trial, evaluation, step, floor=_FLOOR)
        tried = score(trial)
        if tried[2] >= value - noise:
            logits, (best, evaluation, value) = trial, tried
            step = min(3 * step, 1e3 / noise)
        else:
            step /= 5
    return best, value


def _spread(policy: Policy, evaluation: Evaluation) -> float:
    """The root mean square of the advantages of the actions taken."""
    total = 0.0
    for agent, advantages in evaluation.advantages.items():
        visits = evaluation.visits[agent]
        total += (visits @ (policy[agent] * advantages**2)).sum() / visits.sum()
    return float(np.sqrt(total))


def _largest(evaluation: Evaluation) -> float:
    return max(float(advantages.max()) for advantages in evaluation.advantages.values())
