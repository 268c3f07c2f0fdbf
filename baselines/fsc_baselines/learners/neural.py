"""Independent TRPO and NPG: one loop of collect, estimate, update."""

from __future__ import annotations

import numpy as np
import torch

from fsc_baselines.learners import snapshots
from fsc_baselines.learners.actor_critic import ActorCritic, default_hidden
from fsc_baselines.learners.rollout import Seat, collect
from fsc_baselines.learners.settings import Training
from fsc_baselines.learners.task import Iteration, Task
from fsc_baselines.policies.policy import Policy

_BATCH_GROWTH = 0.03  # a default batch, as a share of the steps so far
_LEAST_ROLLOUT = 10
_MAX_BATCH_NUMBERS = 2**24  # bounds the memory of a default batch
_MAX_NUMBERS = 2**28  # of any batch


class NeuralLearner:
    """Each network climbs its own agents' returns, all of them at once."""

    def __init__(self, task: Task, settings: Training) -> None:
        _check_device(settings.device)
        torch.set_num_threads(settings.threads)
        self._task = task
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, 1])
        self._parts: list[ActorCritic] = []
        self._seats: list[Seat] = []
        groups = task.copies.team.groups
        units = 2 * sum(settings.hidden or default_hidden(groups[0]))
        self._step_numbers = sum(len(g.agents) * (g.layout.width + units) for g in groups)
        least = max(
            settings.batch_steps or _LEAST_ROLLOUT * task.copies.num_envs, task.copies.num_envs
        )
        if least * self._step_numbers > _MAX_NUMBERS:
            raise ValueError(
                f"a batch of {least:,} steps would not fit in memory; with these information "
                f"states the limit is {_MAX_NUMBERS // self._step_numbers:,}. Lower batch_steps "
                "and num_envs, or shorten the windows"
            )
        for number, group in enumerate(groups):
            size = 1 if settings.separate else len(group.agents)
            for first in range(0, len(group.agents), size):
                self._parts.append(ActorCritic(group, task, settings, self._rng))
                self._seats.append(Seat(self._parts[-1].actor, number, slice(first, first + size)))
        task.copies.reset(settings.seed)

    def iterate(self, steps: int, progress: float) -> Iteration:
        length = self._rollout_length(steps)
        batches, metrics = collect(self._task, self._seats, length, self._rng)
        reports = [part.learn(batch, progress) for part, batch in zip(self._parts, batches)]
        for name in ("kl", "entropy", "explained_variance"):
            if values := [float(report[name]) for report in reports if name in report]:
                metrics[name] = sum(values) / len(values)
        reasons = {str(report["skipped"]) for report in reports} - {""}
        metrics["skipped"] = "; ".join(sorted(reasons))
        return Iteration(length * self._task.copies.num_envs, metrics)

    def _rollout_length(self, steps: int) -> int:
        """Small batches gain fastest at first; large ones take the noise out later."""
        copies, settings = self._task.copies, self._settings
        size = settings.batch_steps
        if size is None:
            size = int(min(_BATCH_GROWTH * steps, _MAX_BATCH_NUMBERS // self._step_numbers))
            size = max(size, copies.num_envs * _LEAST_ROLLOUT)
        if settings.total_timesteps is not None and settings.total_timesteps - steps < 2 * size:
            size = settings.total_timesteps - steps  # leave no scrap of a batch for the last update
        return max(1, -(-size // copies.num_envs))

    def policy(self) -> Policy:
        team = self._task.copies.team
        actors = {
            agent: seat.actor
            for seat in self._seats
            for agent in team.groups[seat.group].agents[seat.members]
        }
        return Policy(team, actors)

    def snapshot(self) -> snapshots.Arrays:
        arrays = snapshots.under("copies", snapshots.save_copies(self._task.copies))
        for number, part in enumerate(self._parts):
            arrays |= snapshots.under(str(number), part.arrays())
        return {"rng": snapshots.save_rng(self._rng), **arrays}

    def restore(self, arrays: snapshots.Arrays) -> None:
        snapshots.restore_rng(self._rng, arrays["rng"])
        snapshots.restore_copies(self._task.copies, snapshots.within("copies", arrays), self._rng)
        for number, part in enumerate(self._parts):
            part.restore(snapshots.within(str(number), arrays))


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"cannot use the device {device!r}: {str(error).splitlines()[0]}"
        ) from None
