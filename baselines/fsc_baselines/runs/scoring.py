"""Scores a policy on fresh episodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from fsc_baselines.policies.play import Act, Step, play
from fsc_baselines.policies.policy import Policy
from fsc_baselines.policies.table import TableActor
from fsc_baselines.runs.factory import MAX_EPISODE_STEPS, EnvFactory, state_numbers
from fsc_baselines.runs.matches import Lineup, Match
from fsc_baselines.runs.seeding import global_seed
from fsc_wrappers import Options
from fsc_wrappers.checks import check_count
from fsc_wrappers.envs import declared_limit

_BATCH_NUMBERS = 2**21
_SCORE_NUMBERS = 2**28  # in all the information states of a default score


@dataclass(frozen=True, kw_only=True)
class Score:
    """A return is an episode's undiscounted sum of rewards.

    Attributes:
        episodes: How many were played.
        mean_return: The mean over episodes and agents.
        return_se: Its standard error; None for a single episode.
        length: The mean number of steps.
        agent_returns: Each agent's mean return, by its name.
        agent_return_ses: Their standard errors.
        unknown_share: For a table, the share of its actions that were uniformly random because
            it had no row for the information state. None for a network.
        bits: What an agent sends in a step, or the most that any does.
    """

    episodes: int
    mean_return: float
    return_se: float | None
    length: float
    agent_returns: dict[str, float]
    agent_return_ses: dict[str, float | None]
    unknown_share: float | None
    bits: float


def default_episodes(factory: EnvFactory, options: Options, numbers: int) -> int:
    """20,000 where episodes are cheap; fewer for outside environments, crowds and images.

    `numbers` is the size of one step's information states.
    """
    length, most = factory.lengths(options).longest or 1, 200
    if factory.game is not None:
        most = min(20_000, max(200, 4_000_000 // (len(factory.game.possible_agents) * length)))
    return min(most, max(4, _SCORE_NUMBERS // (numbers * length)))


def score(
    policy: Policy,
    factory: EnvFactory,
    episodes: int | None = None,
    *,
    seed: int = 0,
    greedy: bool = False,
    options: Options | None = None,
    copies: int | None = None,
    lineup: Lineup | None = None,
    workers: int = 0,
) -> Score:
    """Play `episodes` episodes, on random streams that no training run with this seed used.

    A JAX simulator that is compiled for some number of `copies` plays with that many. A `lineup`
    plays in the policy's place; in a `Match` an agent's return is the policy's in that seat.
    """
    options, width = options or policy.memory.options, state_numbers(policy.memory)
    episodes = default_episodes(factory, options, width) if episodes is None else episodes
    check_count("episodes", episodes, least=1, most=10**8)
    most = min(4096, max(1, _BATCH_NUMBERS // width))
    if factory.game is None:
        most = factory.default_copies(options)
    count = math.ceil(episodes / math.ceil(episodes / most))
    count = copies if copies and factory.is_compiled else count
    match = lineup if isinstance(lineup, Match) else None
    if lineup is not None:  # each seating has as many copies and episodes as the next
        seats, options = len(lineup.seatings), lineup.options(options)
        count, episodes = (seats * math.ceil(x / seats) for x in (count, episodes))
    # Each copy owes a fixed number. Taking the first to finish would favour short episodes.
    owed = (episodes + np.arange(count)) // count
    env_seed, policy_seed = np.random.default_rng([seed, 2]).integers(2**31, 2**32, 2).tolist()
    player = Policy(policy.memory, policy.actors, policy_seed)
    has_tables = lineup is None and any(
        isinstance(actor, TableActor) for actor in policy.distinct_actors
    )
    totals, visits = _Totals(), np.zeros(2)
    with global_seed(env_seed), closing(factory.copies(count, options, workers=workers)) as env:
        limit = factory.game.horizon if factory.game else factory.horizon
        limit = limit or env.env.visit(declared_limit, [0])[0]
        longest = max(limit or 0, MAX_EPISODE_STEPS)
        act: Act = partial(player.act_batch, greedy=greedy)
        if lineup is None:
            policy.check(env.memory)
        else:  # an opponent always samples
            act = lineup.seat(env, policy_seed, [greedy, greedy and match is None])
        env.reset(env_seed)
        for step in play(env, act):
            if has_tables:
                visits += _table_visits(policy, step, owed > 0)
            *_, ended, returns, lengths, _ = step.transition
            if (counts := owed[ended] > 0).any():
                returns, lengths = returns[counts], lengths[counts]
                own = returns.mean(axis=1) if match is None else match.add(ended[counts], returns)
                totals.add(np.column_stack([own, lengths, returns]))
                owed[ended[counts]] -= 1
                if not owed.any():
                    break
            if env.steps.max() > longest:
                raise ValueError(
                    f"an episode of {factory.environment.name} is past {longest:,} steps and may "
                    "never end: give a horizon"
                )
    (mean, length, *means), (error, _, *errors) = totals.means(), totals.errors()
    if match is not None:
        means, errors = match.agent_returns()
    names = [str(agent) for agent in env.memory.agents]
    return Score(
        episodes=episodes,
        mean_return=mean,
        return_se=error,
        length=length,
        agent_returns=dict(zip(names, means)),
        agent_return_ses=dict(zip(names, errors)),
        unknown_share=float(visits[0] / visits[1]) if visits[1] else None,
        bits=policy.memory.bits,
    )


def _table_visits(policy: Policy, step: Step, counts: np.ndarray) -> np.ndarray:
    """How many actions tables chose in unknown states, and in all, in the copies that count."""
    visits, sharing, acted = np.zeros(2), policy.sharing, step.transition.acted
    for actor, agents, states in zip(
        policy.distinct_actors, sharing.agents, sharing.states(step.state)
    ):
        if isinstance(actor, TableActor):
            known = actor.knows(states).reshape(len(counts), -1)
            known = known[counts if acted is None else acted[:, agents] & counts[:, None]]
            visits += known.size - known.sum(), known.size
    return visits


class _Totals:
    """The mean of some columns, summed about their first row so that a small spread is not lost."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, rows: np.ndarray) -> None:
        if not self._count:
            self._first, self._sums = rows[0], np.zeros((2, rows.shape[1]))
        self._count += len(rows)
        self._sums += (rows - self._first).sum(axis=0), ((rows - self._first) ** 2).sum(axis=0)

    def means(self) -> list[float]:
        return list((self._first + self._sums[0] / self._count).tolist())

    def errors(self) -> Sequence[float | None]:
        if self._count == 1:
            return [None] * len(self._first)
        squares = np.maximum(self._sums[1] - self._sums[0] ** 2 / self._count, 0)
        return list(np.sqrt(squares / (self._count - 1) / self._count).tolist())
