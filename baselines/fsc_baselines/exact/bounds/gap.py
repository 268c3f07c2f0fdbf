"""The Nash gap, as a bracket: the most that one agent gains by changing only its own table.

The lower end is the gain of a deviation that was found and scored exactly. The upper end bounds
the gain of a deviation with unlimited memory, which includes every table.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.anneal import climb
from fsc_baselines.exact.bounds.beliefs import BeliefGraph, tightest_bound
from fsc_baselines.exact.bounds.budget import deadline
from fsc_baselines.exact.bounds.response import BestResponseModel
from fsc_baselines.exact.model.chain import Chain, PolicyTables
from fsc_baselines.exact.npg import greedy

_RESTARTS = 6
_STEPS = 40


class Gap(NamedTuple):
    """The true gap lies between the two ends."""

    lower: float
    upper: float


def nash_gap(
    chain: Chain, policy: PolicyTables, *, cpu_seconds: float = 5.0, ceiling: float = math.inf
) -> Gap:
    """Narrow the bracket until it closes, nothing more helps, or the time is spent.

    `ceiling` is any known bound on every agent's value, under every joint policy.
    """
    values, end = chain.values(policy), time.process_time() + cpu_seconds
    steps = chain.horizon or 1 / (1 - chain.discount)
    rounding = 1e-11 * steps * float(np.abs(chain.rewards).max())
    lower = upper = 0.0
    for agent, value in enumerate(values.tolist()):
        seconds = (end - time.process_time()) / (len(values) - agent)
        # An agent that cannot gain more than another already does needs no closer look.
        least = value + lower
        found, bound = _best_response(chain, policy, agent, least, ceiling, 100 * rounding, seconds)
        lower, upper = max(lower, found - value), max(upper, bound - value + rounding)
    return Gap(lower, upper)


def _best_response(
    chain: Chain,
    policy: PolicyTables,
    agent: int,
    least: float,
    ceiling: float,
    slack: float,
    seconds: float,
) -> tuple[float, float]:
    """The best deviation's value that was found, at least `least`, and an upper bound on any."""
    end, out_of_time = time.process_time() + seconds, deadline(seconds)
    found = max(least, _deviate(chain, policy, agent, policy[agent], lambda: out_of_time(0.4)))
    response = BestResponseModel(chain, policy, agent, lambda: out_of_time(0.6))
    bound = min(ceiling, BeliefGraph(response).bound(lambda: True))
    rng, (states, actions) = np.random.default_rng(agent), policy[agent].shape
    for _ in range(_RESTARTS):
        if bound <= found + slack or out_of_time(0.4):
            break
        table = rng.dirichlet(np.ones(actions), states)
        found = max(found, _deviate(chain, policy, agent, table, lambda: out_of_time(0.4)))
    if bound > found + slack and not out_of_time():
        rest = deadline(end - time.process_time())
        bound = min(bound, tightest_bound(response, rest, found + slack)[0])
    return found, bound


def _deviate(
    chain: Chain,
    policy: PolicyTables,
    agent: int,
    table: np.ndarray,
    out_of_time: Callable[[], bool],
) -> float:
    """The best value that an agent reaches by NPG from `table`, with the others' tables fixed."""
    tables = [table if other == agent else own for other, own in enumerate(policy)]
    climbed, value = climb(chain, tables, [agent], _STEPS, out_of_time)
    tables[agent] = greedy(climbed[agent])
    return max(value, float(chain.values(tables)[agent]))
