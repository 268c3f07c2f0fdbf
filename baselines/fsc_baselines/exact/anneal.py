"""Exact NPG with optimism and entropy that fade, and exact NPG with a line search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.model.chain import Chain, PolicyEvaluation, PolicyTables, WarmStart
from fsc_baselines.exact.npg import softmax, step_logits

_FLOOR = -25.0  # of a logit below its row's largest, so that every state keeps some visits
_OPTIMISTIC_SHARE = 0.85  # of a run; the rest uses the true advantages


class Schedule(NamedTuple):
    """The settings of one annealing run.

    `step` is divided by the advantages' root mean square, and `optimism` by the rewards' standard
    deviation, so neither depends on the scale of the rewards.
    """

    iterations: int
    step: float
    optimism: float = 0.0  # at first; it fades geometrically
    fade: float = 0.03  # the share of the optimism that is left when it is switched off
    entropy: float = 0.0  # the share of the logits forgotten at the first step; it fades to 0


def anneal(
    chain: Chain, logits: Sequence[np.ndarray], schedule: Schedule, out_of_time: Callable[[], bool]
) -> None:
    """Update `logits` in place, until the schedule ends or `out_of_time()`."""
    warm_start, unit = WarmStart(), float(chain.graph.rewards[:-1].std()) or 1.0
    for iteration in range(schedule.iterations):
        if out_of_time():
            return
        progress = iteration / schedule.iterations
        phase = progress / _OPTIMISTIC_SHARE
        warm_start.optimism = schedule.optimism / unit * schedule.fade**phase if phase < 1 else 0.0
        policy = [softmax(table) for table in logits]
        evaluation = chain.evaluate(policy, warm_start=warm_start)
        step = schedule.step / (_spread(policy, evaluation) + 1e-9 * unit)
        decay = schedule.entropy * (1 - progress)
        step_logits(logits, evaluation, step, decay=decay, floor=_FLOOR)


def climb(
    chain: Chain,
    policy: PolicyTables,
    agents: Sequence[int],
    iterations: int,
    out_of_time: Callable[[], bool],
) -> tuple[PolicyTables, float]:
    """Raise the mean value of `agents` by NPG steps, undoing any step that lowers it.

    Returns the last policy kept, in which no action has probability 0, and its value.
    """
    logits = {agent: np.log(np.maximum(policy[agent], np.exp(_FLOOR))) for agent in agents}

    def score(trial: dict[int, np.ndarray]) -> tuple[PolicyTables, PolicyEvaluation, float]:
        tables = [softmax(trial[i]) if i in trial else table for i, table in enumerate(policy)]
        evaluation = chain.evaluate(tables, agents)
        return tables, evaluation, float(evaluation.values[list(agents)].mean())

    best, evaluation, value = score(logits)
    noise = 1e-11 * (abs(value) + float(np.abs(chain.graph.rewards).max())) + 1e-300
    step = 3 / (_spread(best, evaluation) + 1e-3 * _largest(evaluation) + noise)
    for _ in range(iterations):
        if out_of_time() or _largest(evaluation) <= noise:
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


def _spread(policy: PolicyTables, evaluation: PolicyEvaluation) -> float:
    """The root mean square of the advantages of the actions taken."""
    total = 0.0
    for agent, advantages in evaluation.advantages.items():
        visits = evaluation.visits[agent]
        total += (visits @ (policy[agent] * advantages**2)).sum() / visits.sum()
    return float(np.sqrt(total))


def _largest(evaluation: PolicyEvaluation) -> float:
    return max(float(advantages.max()) for advantages in evaluation.advantages.values())
