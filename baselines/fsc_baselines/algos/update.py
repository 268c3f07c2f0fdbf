"""One update of every critic and actor, from a rollout."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fsc_baselines.algos.actor_critic import ActorCritic
from fsc_baselines.algos.advantages import advantages
from fsc_baselines.algos.estimators import HEADS, unit_spread
from fsc_baselines.algos.experience import Experience
from fsc_baselines.algos.rollout import Rollout
from fsc_baselines.algos.schedules import faded
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Metrics

_TARGET_LAMBDA = 0.9  # of the critic's targets
_FIGURES = "kl", "entropy", "explained_variance", "gamma", "gae_lambda"


class Part(NamedTuple):
    """An actor and its critic, with the positions of its agents and their experience."""

    learner: ActorCritic
    agents: list[int]
    batch: Experience

    def of(self, array: np.ndarray) -> np.ndarray:
        """Its samples of an array of shape (..., steps, copies, agents), as (..., samples)."""
        own = array if len(self.agents) == array.shape[-1] else array.take(self.agents, axis=-1)
        return own.reshape(*array.shape[:-3], -1)[..., self.batch.samples]


class _Values:
    """Every agent's values at once, since one that has left is valued by its teammates'."""

    def __init__(self, rollout: Rollout, parts: list[Part]) -> None:
        self._rollout = rollout
        self._discounts = parts[0].learner.estimators.discounts
        if len(parts[0].agents) == rollout.rewards.shape[2]:
            self.now, self._next = parts[0].learner.values()
            return
        self.now, self._next = np.zeros((2, HEADS, *rollout.rewards.shape))
        for learner, agents, _ in parts:
            self.now[..., agents], self._next[..., agents] = learner.values()

    def advantages(self, head: int, gae_lambda: float) -> np.ndarray:
        values = self.now[head], self._next[head]
        return advantages(self._rollout, *values, self._discounts[head], gae_lambda)


def update(
    rollout: Rollout, parts: list[Part], settings: Training, progress: float, measures: bool
) -> Metrics:
    """Fit the critics, and then step the actors on the critics' new advantages.

    If it `measures`, each actor first mixes its estimators of the advantage anew.
    """
    active = [part for part in parts if len(part.batch.draws.choices)]
    reasons = {"an agent never acted"} if len(active) < len(parts) else set()
    if not active:
        return {"skipped": reasons.pop()}
    for learner, _, batch in active:
        learner.load(batch)
    values = _Values(rollout, active)
    targets = values.now + [values.advantages(head, _TARGET_LAMBDA) for head in range(HEADS)]
    for part in active:
        mix = part.learner.estimators
        if measures and not mix.is_fixed:
            each = map(values.advantages, mix.heads, mix.lambdas)
            part.learner.choose_estimators(np.array([*map(part.of, each)]))
        part.learner.fit_critic(part.of(targets))

    values, figures = _Values(rollout, active), []
    for part in active:
        mix = part.learner.estimators
        (used,) = mix.weights.nonzero()
        gains = np.array([part.of(values.advantages(mix.heads[k], mix.lambdas[k])) for k in used])
        if settings.step_size is not None:  # which is in the rewards' own units
            gains = mix.weights[used] @ gains
        else:
            gains = unit_spread(
                mix.weights[used] @ unit_spread(gains) if used[1:].any() else gains[0]
            )
        own = faded(settings, progress, bool(part.learner.actor.parts.gaussians))
        result = part.learner.improve_actor(gains, own)
        wanted = part.of(targets[-1])
        unexplained = (wanted - part.of(values.now[-1])).var() / (wanted.var() or 1)
        figures.append([result.kl, result.entropy, 1 - unexplained, mix.gamma, mix.gae_lambda])
        reasons.add(result.skipped)
    means = dict(zip(_FIGURES, np.mean(figures, 0).tolist()))
    return {**means, "skipped": "; ".join(sorted(reasons - {""}))}
