"""Scores a policy on fresh episodes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fsc_baselines.learners.task import check_rewards
from fsc_baselines.policies.policy import Policy
from fsc_baselines.runs.environment import EnvFactory
from fsc_wrappers import Options
from fsc_wrappers.memory.checks import check_count

MAX_EPISODE_STEPS = 30_000
_BATCH_NUMBERS = 2**21


@dataclass(frozen=True)
class Score:
    """A return is an episode's undiscounted sum of rewards, averaged over the agents."""

    mean_return: float
    return_se: float | None  # None for a single episode
    length: float
    episodes: int


def default_episodes(factory: EnvFactory) -> int:
    """20,000 where episodes are cheap, fewer for crowds and for outside environments."""
    if factory.game is None:
        return 200
    agent_steps = len(factory.game.possible_agents) * (factory.game.horizon or 1)
    return min(20_000, max(200, 4_000_000 // agent_steps))


def score(
    policy: Policy,
    factory: EnvFactory,
    episodes: int | None = None,
    *,
    seed: int = 0,
    greedy: bool = False,
    options: Options | None = None,
) -> Score:
    """Play `episodes` episodes, on random streams that no training run with this seed used."""
    episodes = default_episodes(factory) if episodes is None else episodes
    check_count("episodes", episodes, least=1, most=10**8)
    width = sum(len(group.agents) * group.layout.width for group in policy.team.groups)
    most = 16 if factory.game is None else min(4096, max(1, _BATCH_NUMBERS // width))
    count = math.ceil(episodes / math.ceil(episodes / most))
    copies = factory.copies(count, options or policy.team.options)
    # Each copy owes a fixed number. Taking the first to finish would favour short episodes.
    owed = (episodes + np.arange(count)) // count
    returns, lengths = [], []
    try:
        policy.check(copies.team)
        env_seed, policy_seed = np.random.default_rng([seed, 2]).integers(2**31, 2**32, 2).tolist()
        player = Policy(policy.team, policy.actors, policy_seed)
        copies.reset(env_seed)
        while owed.any():
            step = copies.step(player.act_in(copies, greedy=greedy))
            check_rewards(step.rewards, copies.team.agents)
            counts = owed[step.ended] > 0
            returns.append(step.returns[counts].mean(axis=1))
            lengths.append(step.lengths[counts])
            owed[step.ended[counts]] -= 1
            if factory.horizon is None and copies.steps.max() > MAX_EPISODE_STEPS:
                raise ValueError(
                    f"an episode of {factory.environment.name} is past {MAX_EPISODE_STEPS:,} steps "
                    "and may never end: give a horizon"
                )
    finally:
        copies.close()
    each = np.concatenate(returns)
    error = float(each.std(ddof=1) / math.sqrt(episodes)) if episodes > 1 else None
    return Score(float(each.mean()), error, float(np.concatenate(lengths).mean()), episodes)
