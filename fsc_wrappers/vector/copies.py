"""Copies of an environment with their memories: the engine under every vector API and learner."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.games.catalog import is_game, load_game
from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.senses import MASK
from fsc_wrappers.memory.team import TeamState
from fsc_wrappers.sources import make_env, split_settings
from fsc_wrappers.vector.env_simulator import EnvSimulator
from fsc_wrappers.vector.game_simulator import GameSimulator
from fsc_wrappers.vector.simulator import Simulator
from fsc_wrappers.vector.worker_simulator import WorkerSimulator
from fsc_wrappers.wrappers.common import NOT_RUNNING

_STOPPED = TeamState((), ())


class Step(NamedTuple):
    """What one step gave, before any restart. Arrays by agent have shape (copies, agents)."""

    reached: TeamState
    rewards: np.ndarray  # with the `reward` option applied
    terminated: np.ndarray
    truncated: np.ndarray
    acted: np.ndarray | None  # None if everyone did
    infos: list[dict[Any, Any]] | None
    ended: np.ndarray  # the numbers of the copies whose episode is over
    returns: np.ndarray  # (ended copies, agents): the sum of each one's rewards in that episode
    lengths: np.ndarray  # (ended copies,)


class Copies:
    """Steps a simulator and a `Team` together. A copy whose episode ends restarts at once.

    `state`, `playing`, `infos` and `steps` always describe the episodes now running.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.team = simulator.team
        self.num_envs = simulator.num_envs
        self.state = _STOPPED
        self.playing: np.ndarray | None = None  # (copies, agents); None if everyone is
        self.infos: list[dict[Any, Any]] | None = None
        self.steps = np.zeros(self.num_envs, np.int64)
        self.returns = np.zeros((self.num_envs, len(self.team.agents)))

    def reset(self, seed: int | None = None, options: Sequence[Any] | None = None) -> None:
        """Restart every copy; `options` holds each one's options for `reset`."""
        self.state = _STOPPED
        sights, self.playing, self.infos = self.simulator.reset(seed, options)
        self.state = self.team.initial(sights)
        self.steps = np.zeros_like(self.steps)
        self.returns = np.zeros_like(self.returns)

    def step(self, actions: Sequence[Planes]) -> Step:
        """Play actions that are known to be in their spaces, given as planes for each group."""
        if not self.state.groups:
            raise RuntimeError(NOT_RUNNING)
        # If this fails some copies have stepped and others not, so only a reset can follow.
        state, self.state = self.state, _STOPPED
        move = self.simulator.step(actions)
        acted, ended = self.playing, move.ended
        rewards = self.team.pay(move.rewards, move.paid)
        self.state = reached = self.team.update(state, actions, move.sights, rewards, acted)
        self.playing, self.infos = move.playing, move.infos
        self.steps = self.steps + 1
        self.returns = self.returns + rewards
        returns, lengths = self.returns.take(ended, axis=0), self.steps.take(ended)
        if move.restart is not None:
            sights, playing, infos = move.restart
            self.state = self.team.restart(reached, ended, sights)
            self.steps[ended], self.returns[ended] = 0, 0.0
            if self.playing is not None:
                self.playing[ended] = True if playing is None else playing
                self.playing = None if self.playing.all() else self.playing
            if move.infos is not None and infos is not None:
                self.infos = list(move.infos)
                for row, info in zip(ended.tolist(), infos):
                    self.infos[row] = info
        return Step(
            reached, rewards, move.terminated, move.truncated, acted, move.infos, ended, returns,
            lengths,
        )  # fmt: skip

    def masks(self, number: int) -> np.ndarray | None:
        """Group `number`'s action masks, from the observations or the infos, if it has any.

        The shape is (copies, agents of the group, values of each part of the action in turn).
        """
        group = self.team.groups[number]
        senses = group.senses
        if senses.mask is not None:
            planes = self.state.groups[number].sight[senses.seen :]
            return np.asarray(np.concatenate(planes, axis=-1) != 0)
        given = self.info_masks(number)
        if not given:
            return None
        masks = np.ones((self.num_envs * len(group.agents), senses.action.sizes.sum()), bool)
        for row, mask in given.items():
            masks[row] = np.concatenate(mask) if isinstance(mask, tuple) else mask
        return masks.reshape(self.num_envs, len(group.agents), -1)

    def info_masks(self, number: int) -> dict[int, Any]:
        """The masks in the infos, as they are, by copy x agents of the group + agent."""
        agents = self.team.groups[number].agents
        rows = (by_agent.get(agent) for by_agent in self.infos or () for agent in agents)
        return {row: info[MASK] for row, info in enumerate(rows) if info and MASK in info}

    def close(self) -> None:
        """Release the environments."""
        self.simulator.close()


def make_copies(source: Any, num_envs: int, *, workers: int = 0, **settings: Any) -> Copies:
    """Copies of whatever `make` takes, in this process or shared among `workers` others.

    A bundled game or problem file is stepped as arrays, in this process. The results for a seed
    do not depend on `workers`.
    """
    check_count("workers", workers, least=0)
    memory, rest = split_settings(settings)
    options = Options(**memory)
    if is_game(source):
        render_mode = rest.pop("render_mode", None)
        return Copies(GameSimulator(load_game(source, **rest), num_envs, options, render_mode))
    build = partial(make_env, source, **rest)
    if workers:
        return Copies(WorkerSimulator(build, num_envs, options, workers))
    return Copies(EnvSimulator(build, num_envs, options))
