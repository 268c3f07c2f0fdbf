"""Independent TRPO, NPG and PPO: one loop of collect, estimate, update."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fsc_baselines.algos import schedules
from fsc_baselines.algos.actor_critic import ActorCritic
from fsc_baselines.algos.central import CentralView
from fsc_baselines.algos.episodes import episode_metrics
from fsc_baselines.algos.experience import Experience, RolloutBuffer, Views
from fsc_baselines.algos.exploration import CommonNumbers, annealed_std, coupled_share
from fsc_baselines.algos.rollout import Collector, Rollout
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.task import Iteration, Metrics, Task
from fsc_baselines.algos.update import Part, update
from fsc_baselines.networks.design import Design, given_design
from fsc_baselines.policies.neural import stored_design
from fsc_baselines.policies.parameter_sharing import Masks, ParameterSharing
from fsc_baselines.policies.policy import Policy, without_torch
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_baselines.tensors import flushing_subnormals
from fsc_wrappers import JointState
from fsc_wrappers.spaces import Arrays

_MEASURE_EVERY = 4  # iterations, after the first as many
# Self-play settles on a few lines. Random moves lead it to the positions that other players reach.
_RANDOM_MOVES = 0.25


class NeuralLearner:
    """Each network climbs its own agents' returns, all of them at once."""

    def __init__(self, task: Task, settings: Training) -> None:
        torch.set_num_threads(settings.threads)
        self._task = task
        self._settings = settings
        self._memory = memory = task.env.memory
        self._collector = Collector(task, settings.seed)
        self._iterations = 0
        self._is_zero_sum = False  # and turn-based, as far as the last rewards show
        self.sharing = ParameterSharing.of_alike(memory, settings.separate)
        hidden = settings.hidden or schedules.default_hidden(memory)
        self._build([self._given_design(agents[0], hidden) for agents in self.sharing.agents])
        least = max(settings.batch_steps or 0, task.env.num_envs)
        if least > (most := schedules.MAX_NUMBERS // self._step_numbers):
            raise ValueError(
                f"a batch of {least:,} steps would not fit in memory; with these information "
                f"states the limit is {most:,}. Lower batch_steps and num_envs, or shorten the "
                "windows"
            )

    def _given_design(self, position: int, hidden: tuple[int, ...] = ()) -> Design:
        network = self._settings.network
        network = pkgutil.resolve_name(network) if isinstance(network, str) else network
        return given_design(self._memory, self._memory.agents[position], hidden, network)

    def _build(self, designs: Sequence[Design]) -> None:
        is_central = self._settings.critic == "central"
        self._central = CentralView(self._task.env, self.sharing) if is_central else None
        layouts = self._central.layouts if self._central else [None] * len(designs)
        self.actor_critics = [
            ActorCritic(memory, design, layout, self._task, self._settings, self._collector.rng)
            for memory, design, layout in zip(self.sharing.memories, designs, layouts)
        ]
        self._step_numbers = sum(
            len(agents) * (sum(x.numbers for x in own.encoders) + 2 * sum(own.actor.design.hidden))
            for own, agents in zip(self.actor_critics, self.sharing.agents)
        )

    def iterate(self, steps: int, progress: float) -> Iteration:
        task, count = self._task, self._iterations
        length = schedules.rollout_length(task, self._settings, steps, self._step_numbers)
        random_share = _RANDOM_MOVES * self._is_zero_sum * schedules.fade(progress)
        for own in self.actor_critics:
            own.set_std(annealed_std(progress))
        coupled = task.couples * coupled_share(progress)
        rollout, batches, metrics = self.collect(length, random_share, coupled)
        if task.env.env.takes_turns and rollout.rewards.any():
            self._is_zero_sum = np.allclose(rollout.rewards.sum(axis=2), 0)
        if rollout.cut_states and task.horizon is None:  # returns go on past the time limit
            for own in self.actor_critics:
                own.critic.ignore_time()
        parts = list(map(Part, self.actor_critics, self.sharing.agents, batches))
        measures = count < _MEASURE_EVERY or count % _MEASURE_EVERY == 0
        with flushing_subnormals():
            metrics |= update(rollout, parts, self._settings, progress, measures)
        self._iterations += 1
        return Iteration(length * task.env.num_envs, metrics)

    def collect(
        self, length: int, random_share: float = 0.0, coupled: float = 0.0
    ) -> tuple[Rollout, list[Experience], Metrics]:
        """Play `length` steps. Returns them, each actor's part, and the episodes' metrics.

        `random_share` is as for `RolloutBuffer`, and `coupled` is the share of `CommonNumbers`.
        """
        sharing, rng, names = self.sharing, self._collector.rng, self._memory.agents
        buffers = [
            RolloutBuffer(
                own.actor, own.encoders, agents, [names[at] for at in agents], random_share
            )
            for own, agents in zip(self.actor_critics, sharing.agents)
        ]
        streams = [CommonNumbers(rng, len(x), coupled) if coupled else rng for x in sharing.agents]

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            each = zip(buffers, self._views(state), sharing.masks(masks), streams)
            return sharing.actions([own.act(views, flags, x) for own, views, flags, x in each])

        rollout, episodes, sums = self._collector.collect(act, length)
        last = self._views(self._task.env.state)
        cut = {t: self._views(x.next_state, x.global_state) for t, x in rollout.cut_states.items()}
        batches = [
            buffer.finish(rollout, last[k], {t: views[k] for t, views in cut.items()})
            for k, buffer in enumerate(buffers)
        ]
        return rollout, batches, episode_metrics(self._memory, episodes, sums)

    def _views(self, state: JointState, global_state: np.ndarray | None = None) -> list[Views]:
        """For each actor, what its networks read. The global state is by default the latest."""
        own = self.sharing.states(state)
        if self._central is None:
            return [[states] for states in own]
        if global_state is None and self._central.reads_state:
            global_state = self._task.env.env.global_state()
        return [list(pair) for pair in zip(own, self._central.states(state, global_state))]

    def policy(self) -> Policy:
        memory, actors = self._memory, [own.actor for own in self.actor_critics]
        if memory.options.encoding == "flat" and not all(x.encoder.fits_float32 for x in actors):
            memory = memory.with_options(replace(memory.options, encoding="dict"))
        played = list(map(without_torch, actors, self.sharing.memories))
        return Policy(memory, {x: played[k] for x, k in zip(memory.agents, self.sharing.actor_of)})

    def defaults(self) -> dict[str, Any]:
        first = self.actor_critics[0]
        return {
            "hidden": first.actor.design.hidden or None,
            "gae_lambda": first.estimators.gae_lambda,
            "target_kl": schedules.target_kl(self._settings, bool(first.actor.parts.gaussians)),
        }

    def snapshot(self) -> Snapshot:
        arrays = {"actor_of": self.sharing.actor_of, "iterations": np.array(self._iterations)}
        arrays |= self._collector.snapshot()
        for number, own in enumerate(self.actor_critics):
            arrays |= under(str(number), own.snapshot())
        return arrays

    def restore(self, arrays: Snapshot) -> None:
        self.sharing = ParameterSharing(self._memory, arrays["actor_of"].tolist())
        self._iterations = int(arrays["iterations"].item())
        saved = [within(str(number), arrays) for number in range(len(self.sharing.agents))]
        given = [self._given_design(agents[0]) for agents in self.sharing.agents]
        self._build([stored_design(within("actor", own), x) for own, x in zip(saved, given)])
        for own, parts in zip(self.actor_critics, saved):
            own.restore(parts)
        self._collector.restore(arrays)
