"""Scores every way of seating the agents of several runs together."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from fsc_baselines.policies.descriptions import CODE
from fsc_baselines.runs.evaluation import adapted, load_run, on_channel, open_run
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.matches import Lineup
from fsc_baselines.runs.scoring import Score, score
from fsc_wrappers.memory import RewardName

MAX_SEATINGS = 4096


@dataclass(frozen=True, kw_only=True)
class Seating(Score):
    """The score of one seating. `runs` names, for each agent, the run that played it."""

    runs: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Cross-play among `runs`, whose memories are `information` and send `bits` in a step.

    `matrix[i][j]` is the mean return over the seatings of runs i and j in which run i has the first
    agent; the diagonal is self-play. `mean_return` and `agent_returns` are over the mixed seatings.
    """

    env: str
    runs: list[str]
    information: list[str]
    bits: list[float]
    seatings: list[Seating]
    matrix: list[list[float]]
    mean_return: float
    agent_returns: dict[str, float]


def score_seatings(
    runs: Sequence[str | os.PathLike[str]],
    place: tuple[Any, Mapping[str, Any] | None, int | None],
    channel: dict[str, Any],
    reward: RewardName | None,
    code: Mapping[str, Any],
    **scoring: Any,
) -> Scores:
    """Play in the first run's environment, as `place` changes it: source, kwargs, horizon."""
    names = [os.fspath(run) for run in runs]
    if len(names) < 2:
        raise ValueError(f"cross-play needs at least two runs, got {len(names)}")
    own = [_needed(run, code) for run in runs]
    for name in code.keys() - {name for each in own for name in each}:
        raise ValueError(f"none of these runs takes {name}")
    first, factory, _ = open_run(runs[0], *place, None, own[0])
    others = [adapted(load_run(run, given), factory) for run, given in zip(runs[1:], own[1:])]
    policies = [on_channel(policy, **channel) for policy in (first, *others)]
    agents, count = [str(agent) for agent in first.memory.agents], len(runs)
    if len(agents) < 2:
        raise ValueError("cross-play needs a game with at least two agents")
    if (total := count + count * (count - 1) * (2 ** (len(agents) - 1) - 1)) > MAX_SEATINGS:
        raise ValueError(
            f"{count} runs of {len(agents)} agents have {total:,} seatings, past the limit of "
            f"{MAX_SEATINGS:,}"
        )
    pairs = combinations(range(count), 2)
    seated = sorted({seats for pair in pairs for seats in product(pair, repeat=len(agents))})
    options = replace(first.memory.options, reward=reward or first.memory.options.reward)
    seatings, cells = [], dict[tuple[int, int], list[float]]()
    for seats in seated:
        players, numbers = np.unique(seats, return_inverse=True)
        lineup = Lineup([policies[x] for x in players], numbers[None])
        result = score(first, factory, options=options, lineup=lineup, **scoring)
        result = replace(result, bits=max(policies[x].memory.bits for x in players))
        seatings.append(Seating(runs=dict(zip(agents, [names[x] for x in seats])), **vars(result)))
        other = next((x for x in seats if x != seats[0]), seats[0])
        cells.setdefault((seats[0], other), []).append(result.mean_return)
    mixed = [x for x, seats in zip(seatings, seated) if len(set(seats)) > 1]
    return Scores(
        env=factory.environment.name,
        runs=names,
        information=[policy.memory.information for policy in policies],
        bits=[policy.memory.bits for policy in policies],
        seatings=seatings,
        matrix=[[float(np.mean(cells[i, j])) for j in range(count)] for i in range(count)],
        mean_return=float(np.mean([x.mean_return for x in mixed])),
        agent_returns={a: float(np.mean([x.agent_returns[a] for x in mixed])) for a in agents},
    )


def _needed(run: str | os.PathLike[str], code: Mapping[str, Any]) -> dict[str, Any]:
    record = RunFolder(run).record()
    stored = record["options"] | record["settings"]
    return {name: x for name, x in code.items() if stored.get(name) == CODE}
