"""Copies of a batched game."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.games.view import check_render_mode
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import Team
from fsc_wrappers.vector.simulator import Move, Start

_SPARE_STARTS = 256  # drawing a few first states costs nearly as much as drawing this many


class GameSimulator:
    """Steps all copies with one call to the game, and keeps their horizons."""

    def __init__(
        self, game: BatchedGame, num_envs: int, options: Options, render_mode: str | None = None
    ) -> None:
        check_render_mode(render_mode)
        self.render_mode = render_mode
        self.game = game
        self.team = Team(game.observation_spaces, game.action_spaces, options)
        self.team.check_copies(num_envs)
        self.num_envs = num_envs
        self.rng = np.random.default_rng()
        self.state: np.ndarray = np.zeros(num_envs)
        self.steps = np.zeros(num_envs, np.int64)
        self.spare: Sequence[np.ndarray] = ()  # first states and observations, drawn ahead
        self._nobody = np.zeros((num_envs, len(self.team.agents)), bool)
        self._nobody.flags.writeable = False
        self._shifts = [
            group.senses.observation.starts if group.senses.observation.starts.any() else None
            for group in self.team.groups
        ]

    def reset(self, seed: int | None, options: Sequence[Any] | None = None) -> Start:
        self.spare = ()
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.state, observations = self.game.start(self.num_envs, self.rng)
        self.steps = np.zeros(self.num_envs, np.int64)
        return Start(self._sights(observations), None, None)

    def step(self, actions: Sequence[Planes]) -> Move:
        agents = len(self.team.agents)
        if len(actions) == 1:
            joint = actions[0][0][..., 0].astype(np.int64, order="C", copy=False)
        else:
            joint = np.empty((self.num_envs, agents), np.int64)
            for group, (symbols,) in zip(self.team.groups, actions):
                joint[:, group.columns] = symbols[..., 0]
        state, observations, rewards, terminated = self.game.step(self.state, joint, self.rng)
        sights = self._sights(observations)
        self.steps += 1
        truncated = self.steps == (self.game.horizon or 0)
        (ended,) = (terminated | truncated).nonzero()
        restart = None
        flags: list[Any] = [self._nobody, self._nobody]
        if len(ended):
            state = state.copy(order="K")  # a game may hand back the array that it was given
            state[ended], first = self._starts(len(ended))
            self.steps[ended] = 0
            restart = Start(self._sights(first), None, None)
            flags = [x.repeat(agents).reshape(joint.shape) for x in (terminated, truncated)]
        self.state = state
        return Move(sights, rewards, None, flags[0], flags[1], None, None, ended, restart)

    def _starts(self, count: int) -> list[np.ndarray]:
        if not self.spare or len(self.spare[0]) < count:
            drawn = max(count, min(_SPARE_STARTS, 16 * self.num_envs))
            self.spare = self.game.start(drawn, self.rng)
        taken = [x[:count] for x in self.spare]
        self.spare = [x[count:] for x in self.spare]
        return taken

    def _sights(self, observations: np.ndarray) -> list[Planes]:
        sights: list[Planes] = []
        for group, shift in zip(self.team.groups, self._shifts):
            own = observations[:, group.columns]
            # Always a copy, as the game may reuse its array, and in the order that is read fastest.
            sights.append((np.array(own, np.int64, order="C"),))
            if shift is not None:
                np.subtract(sights[-1][0], shift, out=sights[-1][0])
        return sights

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self.game)] * len(rows)  # all copies are played by the one game

    def render(self) -> list[Any]:
        return [self.game.draw(state) if self.render_mode else None for state in self.state]

    def close(self) -> None:
        """A batched game holds nothing to release."""
