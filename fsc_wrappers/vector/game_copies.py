"""Copies of a batched game."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from fsc_wrappers.channel.links import LinkReader, stack_links
from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.games.view import GameEnv, check_render_mode
from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.regrouping import Regrouping
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep

_SPARE_STARTS = 256  # drawing a few first states costs nearly as much as drawing this many


class GameCopies(BatchedEnv):
    """Steps all copies with one call to the game, and keeps their horizons."""

    game: BatchedGame
    is_vectorised = True

    def __init__(
        self, game: BatchedGame, num_envs: int, spaces: JointSpaces, render_mode: str | None = None
    ) -> None:
        check_render_mode(render_mode)
        self.game = game
        self.num_envs = num_envs
        self.spaces = spaces
        self.render_mode = render_mode
        self._rng = np.random.default_rng()
        self._state: np.ndarray = np.zeros(num_envs)
        self._steps = np.zeros(num_envs, np.int64)
        self._spare: Sequence[np.ndarray] = ()  # first states and observations, drawn ahead
        self._nobody = np.zeros((num_envs, len(spaces.agents)), bool)
        self._nobody.flags.writeable = False
        everyone = [list(range(len(spaces.agents)))]
        self._joined = Regrouping(spaces.partition, everyone)
        self._by_group = Regrouping(everyone, spaces.partition)
        starts = [group.spaces.observation.starts for group in spaces.groups]
        self._starts = [own if own.any() else None for own in starts]

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        if seed is not None:
            self._rng, self._spare = np.random.default_rng(seed), ()  # type: ignore[arg-type]
        if rows is None:
            self._state, observations = self.game.start(self.num_envs, self._rng)
            self._steps = np.zeros(self.num_envs, np.int64)
            return Start(self._read(observations), None, None)
        count = len(rows)
        if not self._spare or len(self._spare[0]) < count:
            drawn = max(count, min(_SPARE_STARTS, 16 * self.num_envs))
            self._spare = self.game.start(drawn, self._rng)
        states, observations = self._spare
        self._spare = states[count:], observations[count:]
        self._state = self._state.copy(order="K")  # a game may hand back an array of its own
        self._state[rows], self._steps[rows] = states[:count], 0
        return Start(self._read(observations[:count]), None, None)

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        joint = self._joined(actions)[0][0][..., 0].astype(np.int64, order="C", copy=False)
        self._state, observations, rewards, terminated = self.game.step(
            self._state, joint, self._rng
        )
        self._steps += 1
        truncated = self._steps == (self.game.horizon or 0)
        (ended,) = (terminated | truncated).nonzero()
        flags: list[Any] = [self._nobody, self._nobody]
        if len(ended):
            flags = [x.repeat(joint.shape[1]).reshape(joint.shape) for x in (terminated, truncated)]
        return Timestep(
            self._read(observations), None, None, rewards, None, flags[0], flags[1], ended
        )

    def _read(self, observations: np.ndarray) -> Sequence[Arrays]:
        # Always a copy, as the game may reuse its array, and in the order that is read fastest.
        by_group = self._by_group([(np.array(observations, np.int64, order="C"),)])
        return [
            x if starts is None else (x[0] - starts,) for x, starts in zip(by_group, self._starts)
        ]

    def links(self, read: LinkReader, rows: Sequence[int]) -> Any:
        if getattr(read.neighbours, "positions", None) == "positions":  # all copies at once
            return read(
                SimpleNamespace(positions=self.game.positions(self._state)), (self.num_envs,)
            )
        each = [read(self._view.at(self._state[[row]], int(self._steps[row]))) for row in rows]
        return stack_links(each, rows, self.num_envs)

    @cached_property
    def _view(self) -> GameEnv:
        return GameEnv(self.game)

    def global_state(self) -> np.ndarray:
        return np.array(self._state)

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self.game)] * len(rows)  # all copies are played by the one game

    def render(self) -> list[Any]:
        return [self.game.draw(state) if self.render_mode else None for state in self._state]

    def snapshot(self) -> dict[str, np.ndarray]:
        rng = np.frombuffer(json.dumps(self._rng.bit_generator.state).encode(), np.uint8)
        spare = dict(zip(("spare_states", "spare_observations"), self._spare))
        return {"rng": rng, "state": self._state, "steps": self._steps, **spare}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self._rng.bit_generator.state = json.loads(arrays["rng"].tobytes())
        self._state, self._steps = arrays["state"], arrays["steps"].copy()
        self._spare = [arrays[x] for x in ("spare_states", "spare_observations") if x in arrays]
