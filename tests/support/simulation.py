"""A saved policy's return in play, through the wrappers' memories."""

import math

import fsc_baselines
import fsc_wrappers as fsc


def simulate(run, source, horizon, discount, seed=0, episodes=20_000):
    """The mean discounted return of the first agent, and its standard error."""
    policy = fsc_baselines.load(run)
    policy.seed(seed)
    copies = fsc.make_batched(source, episodes, **policy.options)
    copies.reset(seed)
    returns = sum(
        discount**t
        * copies.step(policy.act_batch(copies.state, copies.action_masks())).rewards[:, 0]
        for t in range(horizon or int(math.log(1e-6, discount)))
    )
    return returns.mean(), returns.std() / math.sqrt(episodes)
