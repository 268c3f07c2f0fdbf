"""Independent TRPO and NPG: one loop of collect, estimate, update."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fsc_baselines.algos.actor_critic import ActorCritic
from fsc_baselines.algos.advantages import advantages
from fsc_baselines.algos.episodes import episode_metrics
from fsc_baselines.algos.experience import Experience, RolloutBuffer
from fsc_baselines.algos.rollout import Collector, Rollout
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Metrics, Task
from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.policies.policy import Policy
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_wrappers import JointMemory, JointState
from fsc_wrappers.spaces import Arrays

_BATCH_GROWTH = 0.03  # a default batch, as a share of the steps so far
_LEAST_ROLLOUT = 10
_MAX_BATCH_NUMBERS = 2**24  # bounds the memory of a default batch
_MAX_NUMBERS = 2**28  # of any batch
_TARGET_LAMBDA = 0.9  # of the critic's targets


class NeuralLearner:
    """Each network climbs its own agents' returns, all of them at once."""

    def __init__(self, task: Task, settings: Training) -> None:
        _check_device(settings.device)
        torch.set_num_threads(settings.threads)
        self._task = task
        self._settings = settings
        self._memory = memory = task.env.memory
        # One small layer does best on one-hot inputs; real-valued ones need two.
        is_discrete = all(own.layout.is_discrete for own in memory.groups)
        hidden = settings.hidden or ((48,) if is_discrete else (64, 64))
        # Where rewards lie far ahead, the critic deserves less trust.
        self._gae_lambda = min(max(1 - 5 / (task.longest or math.inf), 0.5), 0.9)
        if settings.gae_lambda is not None:
            self._gae_lambda = settings.gae_lambda
        self._step_numbers = sum(memory.of(x).layout.width + 2 * sum(hidden) for x in memory.agents)
        least = max(settings.batch_steps or _LEAST_ROLLOUT * task.env.num_envs, task.env.num_envs)
        if least * self._step_numbers > _MAX_NUMBERS:
            raise ValueError(
                f"a batch of {least:,} steps would not fit in memory; with these information "
                f"states the limit is {_MAX_NUMBERS // self._step_numbers:,}. Lower batch_steps "
                "and num_envs, or shorten the windows"
            )
        self._collector = Collector(task, settings.seed)
        self.sharing = ParameterSharing.of_alike(memory, settings.separate)
        self._build([hidden] * len(self.sharing.agents))

    def _build(self, hidden: Sequence[Sequence[int]]) -> None:
        self.actor_critics = [
            ActorCritic(memory, widths, self._task, self._settings, self._collector.rng)
            for memory, widths in zip(self.sharing.memories, hidden)
        ]

    def iterate(self, steps: int, progress: float) -> Iteration:
        length = self._rollout_length(steps)
        rollout, batches, metrics = self.collect(length)
        with _flushing_subnormals():
            metrics |= self._update(rollout, batches, progress)
        return Iteration(length * self._task.env.num_envs, metrics)

    def collect(self, length: int) -> tuple[Rollout, list[Experience], Metrics]:
        """Play `length` steps. Returns them, each actor's part, and the episodes' metrics."""
        sharing, rng, names = self.sharing, self._collector.rng, self._memory.agents
        buffers = [
            RolloutBuffer(own.actor, agents, [names[at] for at in agents])
            for own, agents in zip(self.actor_critics, sharing.agents)
        ]

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            each = zip(buffers, sharing.states(state), sharing.masks(masks))
            return sharing.actions([own.act(states, flags, rng) for own, states, flags in each])

        rollout, episodes, sums = self._collector.collect(act, length)
        last = sharing.states(self._task.env.state)
        cut = {t: sharing.states(state) for t, state in rollout.cut_states.items()}
        batches = [
            buffer.finish(rollout, last[k], {t: states[k] for t, states in cut.items()})
            for k, buffer in enumerate(buffers)
        ]
        return rollout, batches, episode_metrics(self._memory, episodes, sums)

    def _update(self, rollout: Rollout, batches: list[Experience], progress: float) -> Metrics:
        """Fit the critics, and then step the actors on the critics' new advantages."""
        active = [
            (own, agents, batch)
            for own, agents, batch in zip(self.actor_critics, self.sharing.agents, batches)
            if len(batch.draws.choices)
        ]

        def estimate(gae_lambda: float) -> list[list[np.ndarray]]:
            """For each actor, the values and the advantages of its samples."""
            values, next_values = np.zeros((2, *rollout.rewards.shape))
            for own, agents, _ in active:
                at = slice(None) if len(agents) == values.shape[2] else agents
                values[:, :, at], next_values[:, :, at] = own.values()
            gains = advantages(rollout, values, next_values, self._task.gamma, gae_lambda)
            return [
                [x.take(agents, axis=2).ravel()[batch.samples] for x in (values, gains)]
                for _, agents, batch in active
            ]

        for own, _, batch in active:
            own.load(batch)
        targets = [values + gains for values, gains in estimate(_TARGET_LAMBDA)]
        for (own, *_), wanted in zip(active, targets):
            own.fit_critic(wanted)
        # Steps shrink over the last fifth of the budget, so the run does not end on a noisy one.
        left, settings = max(1 - progress, 0), self._settings
        settings = replace(settings, target_kl=settings.target_kl * min(0.1 + 4.5 * left, 1))
        figures, reasons = [], {"an agent never acted"} if len(active) < len(batches) else set()
        for (own, *_), wanted, (values, gains) in zip(active, targets, estimate(self._gae_lambda)):
            update = own.improve_actor(gains, settings.entropy * left**2, settings)
            unexplained = (wanted - values).var() / (wanted.var() or 1)
            figures.append([update.kl, update.entropy, 1 - unexplained])
            reasons.add(update.skipped)
        means = dict(zip(("kl", "entropy", "explained_variance"), np.mean(figures, 0).tolist()))
        return {**means, "skipped": "; ".join(sorted(reasons - {""}))}

    def _rollout_length(self, steps: int) -> int:
        """Small batches gain fastest at first; large ones take the noise out later."""
        copies, settings = self._task.env.num_envs, self._settings
        size = settings.batch_steps
        if size is None:
            size = int(min(_BATCH_GROWTH * steps, _MAX_BATCH_NUMBERS // self._step_numbers))
            size = max(size, copies * _LEAST_ROLLOUT)
        if settings.total_timesteps is not None and settings.total_timesteps - steps < 2 * size:
            size = settings.total_timesteps - steps  # leave no scrap of a batch for the last update
        return max(1, -(-size // copies))

    def policy(self) -> Policy:
        memory, actors = self._memory, [own.actor for own in self.actor_critics]
        if memory.options.encoding == "flat" and not all(x.encoder.fits_float32 for x in actors):
            spaces, options = memory.spaces, replace(memory.options, encoding="dict")
            memory = JointMemory(spaces.observation_spaces, spaces.action_spaces, options)
        return Policy(memory, {x: actors[k] for x, k in zip(memory.agents, self.sharing.actor_of)})

    def defaults(self) -> dict[str, Any]:
        hidden = self.actor_critics[0].actor.network.hidden
        return {"hidden": hidden, "gae_lambda": self._gae_lambda}

    def snapshot(self) -> Snapshot:
        arrays = {"actor_of": self.sharing.actor_of, **self._collector.snapshot()}
        for number, own in enumerate(self.actor_critics):
            arrays |= under(str(number), own.snapshot())
        return arrays

    def restore(self, arrays: Snapshot) -> None:
        self.sharing = ParameterSharing(self._memory, arrays["actor_of"].tolist())
        saved = [within(str(number), arrays) for number in range(len(self.sharing.agents))]
        self._build([own["actor/hidden"].tolist() for own in saved])
        for own, parts in zip(self.actor_critics, saved):
            own.restore(parts)
        self._collector.restore(arrays)


@contextmanager
def _flushing_subnormals() -> Iterator[None]:
    """Tiny probabilities and Adam's decaying moments would slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"cannot use the device {device!r}: {str(error).splitlines()[0]}"
        ) from None
