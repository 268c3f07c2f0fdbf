"""Our own Stable-Baselines3 `VecEnv`. Only `make_sb3` imports this file."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from fsc_wrappers.spaces.arrays import map_arrays
from fsc_wrappers.vector import attributes
from fsc_wrappers.vector.batched_memory import BatchedMemory, Transition
from fsc_wrappers.vector.sb3_rows import Rows
from fsc_wrappers.wrappers.base import MemoryWrapper

_OWN = ("observation_space", "action_space", "render_mode")


class SB3Memory(VecEnv, MemoryWrapper):
    """One row for each agent of each copy: row = copy x agents + agent.

    It reports each row's episodes as `Monitor` would, unless the environment has its own.

    With `pad_absent`, the row of an agent that is not playing holds one-step episodes with no
    reward and no statistics, at an observation that no agent gets, so that no real transition or
    value depends on them. Under a team reward an agent that has left is still owed the team's
    later rewards, so its row's episode goes on to the end, at observations that no player gets.
    """

    def __init__(self, copies: BatchedMemory, *, pad_absent: bool = False) -> None:
        if copies.env.takes_turns:
            raise TypeError("the game is turn-based and has no parallel form, which SB3 needs")
        self.copies = copies
        self.possible_agents = copies.memory.agents
        self.render_mode = copies.env.render_mode
        self._use(copies.memory, keeps_unsized=False)
        if unsized := copies.memory.spaces.unsized:
            message = f"Stable-Baselines3 needs a fixed size, so {', '.join(unsized)} is left out"
            warnings.warn(message, stacklevel=3)
        self._rows = rows = Rows(copies.memory, self.encodings)
        self._size = len(self.possible_agents)
        self._padding = rows.padding() if pad_absent and self._size > 1 else None
        self._actions: Any = None
        self._began = time.time()
        super().__init__(copies.num_envs * self._size, rows.observation_space, rows.action_space)
        # These are needed only with padding, and have the shape (copies, agents).
        self._is_real = np.ones((copies.num_envs, self._size), bool)  # in an episode of its own
        self._returns = np.zeros(self._is_real.shape)
        self._lengths = np.zeros(self._is_real.shape, np.int64)
        monitors = partial(attributes.is_wrapped, (Monitor, RecordEpisodeStatistics))
        self._is_monitored = self._size == 1 and self._visit(monitors, 0)[0]

    def reset(self) -> Any:
        options = [given or None for given in self._options[:: self._size]]
        self.copies.reset(self._seeds[0], options)
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:], self._is_real = (
            0.0,
            0,
            self._playing(self.copies.playing),
        )
        self.reset_infos = self._by_row(self.copies.infos)
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._rows.read(actions, self.copies.num_envs)

    def step_wait(self) -> Any:
        step = self.copies.step(self._actions)
        rewards, infos = step.rewards, self._by_row(step.infos)
        dones = np.zeros(self._is_real.shape, bool)
        if self._padding is not None:
            rewards = rewards * self._is_real
            self._end_padded_episodes(step, rewards, dones, infos)
        elif len(step.ended):
            dones[step.ended] = True
            finals = self._rows.encode(step.next_state, step.ended)
            cut = (step.truncated > step.terminated)[step.ended].ravel()
            totals = step.returns.ravel(), step.lengths.repeat(self._size)
            self._report(dones, finals, cut, *totals, infos)
        if self.copies.infos is not None:
            for copy in step.ended.tolist():
                fresh = self._by_row(self.copies.infos[copy : copy + 1])
                self.reset_infos[copy * self._size : (copy + 1) * self._size] = fresh
        return self._observe(), rewards.ravel().astype(np.float32), dones.ravel(), infos

    def _playing(self, playing: np.ndarray | None) -> np.ndarray:
        return np.ones(self._is_real.shape, bool) if playing is None else playing

    def _observe(self) -> Any:
        playing = self.copies.playing
        if playing is None:
            return self._rows.encode(self.copies.state)
        if self._padding is None:
            agent = self.possible_agents[playing.all(axis=0).argmin()]
            raise ValueError(
                f"agent {agent!r} is not playing while others are, and Stable-Baselines3 would "
                "learn from its idle row. Pass pad_absent=True to fill that row harmlessly"
            )
        observations = self._rows.encode(self.copies.state, absent=~playing)
        map_arrays(partial(_fill, ~self._is_real.ravel()), observations, self._padding)
        return observations

    def _end_padded_episodes(
        self, step: Transition, rewards: np.ndarray, dones: np.ndarray, infos: list[Any]
    ) -> None:
        """Set `dones` and the infos, where agents end at different times."""
        was_real, acted = self._is_real, self._playing(step.acted)
        self._returns += rewards
        self._lengths += was_real
        is_team_paid = self.memory.options.reward != "individual"
        dones[:] = ~was_real if is_team_paid else ~(was_real & self._playing(step.playing))
        dones[step.ended] = True
        for row in np.flatnonzero(~was_real).tolist():
            infos[row] = {"terminal_observation": map_arrays(np.copy, self._padding)}
        if (ends := dones & was_real).any():
            cut = (step.truncated > step.terminated) & acted
            cut |= ~acted & cut.any(axis=1, keepdims=True)  # its team's episode was cut short
            finals = map_arrays(
                itemgetter(ends.ravel()), self._rows.encode(step.next_state, absent=~acted)
            )
            self._report(ends, finals, cut[ends], self._returns[ends], self._lengths[ends], infos)
            self._returns[ends], self._lengths[ends] = 0.0, 0
        self._is_real = self._playing(self.copies.playing) | ~dones

    def _report(
        self,
        ends: np.ndarray,
        finals: Any,
        cut: np.ndarray,
        returns: np.ndarray,
        lengths: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        """Add what SB3 reads at an episode's end to the infos of the rows flagged in `ends`."""
        rows = ends.ravel().nonzero()[0].tolist()
        if not isinstance(finals, np.ndarray):
            finals = [map_arrays(itemgetter(place), finals) for place in range(len(rows))]
        seconds = round(time.time() - self._began, 6)
        columns = rows, finals, cut.tolist(), returns.tolist(), lengths.tolist()
        for row, final, is_cut, total, length in zip(*columns):
            info = infos[row]
            info["terminal_observation"], info["TimeLimit.truncated"] = final, is_cut
            if not self._is_monitored:
                info.setdefault("episode", {"r": total, "l": length, "t": seconds})

    def _by_row(self, infos: list[dict[Any, Any]] | None) -> list[dict[str, Any]]:
        if infos is None:
            return [{} for _ in range(self.num_envs)]
        agents = self.possible_agents
        return [dict(by_agent.get(agent, ())) for by_agent in infos for agent in agents]

    def action_masks(self) -> np.ndarray:
        """Each row's allowed actions, as `MaskablePPO` takes them; all, if there is no mask."""
        by_group = []
        for group, masks in zip(self.memory.spaces.groups, self.copies.action_masks()):
            shape = (self.copies.num_envs, len(group.agents), group.spaces.masks.width)
            by_group.append(np.ones(shape, bool) if masks is None else masks)
        return self._rows.join(*by_group)

    def _visit(self, function: Callable[[Any], Any], indices: Any = None) -> list[Any]:
        """Call `function` once on the environment of each copy; give its result to each row."""
        rows = range(self.num_envs)
        wanted = [rows[row] // self._size for row in self._get_indices(indices)]
        copies = sorted(set(wanted))
        results = dict(zip(copies, self.copies.env.visit(function, copies)))
        return [results[copy] for copy in wanted]

    def _has(self, name: str) -> bool:
        return bool(self._visit(partial(attributes.has_attribute, name), 0)[0])

    def has_attr(self, attr_name: str) -> bool:
        return attr_name in (*_OWN, "action_masks") or self._has(attr_name)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name in (*_OWN, "action_masks"):
            return [getattr(self, attr_name) for _ in self._get_indices(indices)]
        return self._visit(partial(attributes.get_attribute, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        copies = {row // self._size for row in self._get_indices(indices)}
        if self.copies.env.is_vectorised and len(copies) < self.copies.num_envs:
            raise ValueError(
                f"copies that are stepped as one batch share {attr_name!r}: set it for all"
            )
        self._visit(partial(attributes.set_attribute, attr_name, value), indices)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return [masks[row] for row in self._get_indices(indices)]
        if method_name == "render":
            frames = self.copies.env.render()
            return [frames[row // self._size] for row in self._get_indices(indices)]
        call = partial(attributes.call_method, method_name, method_args, method_kwargs)
        return self._visit(call, indices)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        if wrapper_class is Monitor:
            return [True for _ in self._get_indices(indices)]
        return self._visit(partial(attributes.is_wrapped, wrapper_class), indices)

    def get_images(self) -> list[Any]:
        return self.copies.env.render()

    def close(self) -> None:
        self.copies.close()


def _fill(rows: np.ndarray, batch: np.ndarray, value: np.ndarray) -> None:
    batch[rows] = value
