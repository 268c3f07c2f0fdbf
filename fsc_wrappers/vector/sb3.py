"""Our own Stable-Baselines3 `VecEnv`. Only `make_sb3` imports this file."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from fsc_wrappers.memory.nests import map_arrays
from fsc_wrappers.vector import attributes
from fsc_wrappers.vector.copies import Copies, Step
from fsc_wrappers.vector.game_simulator import GameSimulator
from fsc_wrappers.vector.rows import Rows

_OWN = ("observation_space", "action_space", "render_mode")


class SB3Memory(VecEnv):
    """One row for each agent of each copy: row = copy x agents + agent.

    It reports each row's episodes as `Monitor` would. With `pad_absent`, the row of an agent that
    is not playing holds one-step episodes with no reward and no statistics, at an observation that
    no agent gets, so that no real transition or value depends on them.
    """

    def __init__(self, copies: Copies, *, pad_absent: bool = False) -> None:
        self.copies = copies
        self.team = copies.team
        self.possible_agents = copies.team.agents
        self.render_mode = copies.simulator.render_mode
        self._rows = rows = Rows(copies.team)
        self._size = len(self.possible_agents)
        self._padding = rows.padding() if pad_absent and self._size > 1 else None
        self._actions: Any = None
        self._began = time.time()
        super().__init__(copies.num_envs * self._size, rows.observation_space, rows.action_space)
        self._returns = np.zeros(self.num_envs)  # needed only where agents end at different times
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._asks_for_masks = self._size == 1 and self._has("action_masks")

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one row's observation back into readable parts."""
        return self.team.describe(agent, observation)

    def reset(self) -> Any:
        options = [given or None for given in self._options[:: self._size]]
        self.copies.reset(self._seeds[0], options)
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0.0, 0
        self.reset_infos = self._by_row(self.copies.infos)
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._rows.read(actions, self.copies.num_envs)

    def step_wait(self) -> Any:
        step = self.copies.step(self._actions)
        observations = self._observe()
        rewards = (step.rewards if step.acted is None else step.rewards * step.acted).ravel()
        if self._padding is not None:
            self._returns += rewards
            self._lengths += 1 if step.acted is None else step.acted.ravel()
        infos = self._by_row(step.infos)
        dones = np.zeros(self.num_envs, bool)
        if len(step.ended) or self._padding is not None:
            self._end_episodes(step, dones.reshape(-1, self._size), infos)
        return observations, rewards.astype(np.float32), dones, infos

    def _observe(self) -> Any:
        observations = self._rows.observe(self.copies.state)
        playing = self.copies.playing
        if playing is not None:
            if self._padding is None:
                agent = self.possible_agents[playing.all(axis=0).argmin()]
                raise ValueError(
                    f"agent {agent!r} is not playing while others are, and Stable-Baselines3 would "
                    "learn from its idle row. Pass pad_absent=True to fill that row harmlessly"
                )
            fill = partial(_fill, ~playing.ravel())
            map_arrays(fill, observations, self._padding)
        return observations

    def _end_episodes(self, step: Step, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        """Set `dones`, and add to the infos of those rows what SB3 reads at an episode's end."""
        copies, size = step.ended, self._size
        dones[copies] = True
        if self._padding is None:
            (rows,) = dones.ravel().nonzero()
            places: Any = slice(None)
            returns, lengths = step.returns.ravel(), step.lengths.repeat(size)
        else:
            real = self._pad_episodes(step, dones, infos)
            copies, rows = np.flatnonzero(real.any(axis=1)), np.flatnonzero(real)
            places, returns, lengths = (
                real[copies].ravel(),
                self._returns[rows],
                self._lengths[rows],
            )
            self._returns[rows], self._lengths[rows] = 0.0, 0
        if not len(rows):
            return
        finals = self._rows.observe(step.reached, None if len(copies) == len(dones) else copies)
        finals = map_arrays(itemgetter(places), finals)
        if not isinstance(finals, np.ndarray):
            finals = [map_arrays(itemgetter(place), finals) for place in range(len(rows))]
        columns = (rows, (step.truncated > step.terminated).take(rows), returns, lengths)
        seconds = round(time.time() - self._began, 6)
        for row, cut, total, length, final in zip(*[x.tolist() for x in columns], finals):
            info = infos[row]
            info["terminal_observation"], info["TimeLimit.truncated"] = final, cut
            info["episode"] = {"r": total, "l": length, "t": seconds}
        if self.copies.infos is not None:
            for copy in step.ended.tolist():
                fresh = self._by_row(self.copies.infos[copy : copy + 1])
                self.reset_infos[copy * size : (copy + 1) * size] = fresh

    def _pad_episodes(self, step: Step, dones: np.ndarray, infos: list[Any]) -> np.ndarray:
        """End the rows of agents that left or were absent, and return which ends are real."""
        acted, playing = (True if x is None else x for x in (step.acted, self.copies.playing))
        dones |= ~np.logical_and(acted, playing)
        real: np.ndarray = dones & acted
        for row in np.flatnonzero(dones & ~real).tolist():
            infos[row] = {"terminal_observation": map_arrays(np.copy, self._padding)}
        return real

    def _by_row(self, infos: list[dict[Any, Any]] | None) -> list[dict[str, Any]]:
        if infos is None:
            return [{} for _ in range(self.num_envs)]
        agents = self.possible_agents
        return [dict(by_agent.get(agent, ())) for by_agent in infos for agent in agents]

    def action_masks(self) -> np.ndarray:
        """Each row's allowed actions, as `MaskablePPO` takes them; all, if there is no mask."""
        if self._asks_for_masks:
            return np.stack(self._visit(partial(attributes.call_method, "action_masks", (), {})))
        by_group = []
        for number, group in enumerate(self.team.groups):
            masks, codec = self.copies.masks(number), group.senses.action
            width = codec.sizes.sum() or 2 * len(codec.blank[0])  # MultiBinary: two for each bit
            shape = (self.copies.num_envs, len(group.agents), width)
            by_group.append(np.ones(shape, bool) if masks is None else masks)
        joined = self._rows.join(*by_group)
        if self.copies.playing is not None:
            joined[~self.copies.playing.ravel()] = True
        return joined

    def _visit(self, function: Callable[[Any], Any], indices: Any = None) -> list[Any]:
        """Call `function` once on the environment of each copy; give its result to each row."""
        rows = range(self.num_envs)
        wanted = [rows[row] // self._size for row in self._get_indices(indices)]
        copies = sorted(set(wanted))
        results = dict(zip(copies, self.copies.simulator.visit(function, copies)))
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
        if isinstance(self.copies.simulator, GameSimulator) and len(copies) < self.copies.num_envs:
            raise ValueError(f"copies of a batched game share {attr_name!r}: set it for all")
        self._visit(partial(attributes.set_attribute, attr_name, value), indices)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return [masks[row] for row in self._get_indices(indices)]
        if method_name == "render":
            frames = self.copies.simulator.render()
            return [frames[row // self._size] for row in self._get_indices(indices)]
        call = partial(attributes.call_method, method_name, method_args, method_kwargs)
        return self._visit(call, indices)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        if wrapper_class is Monitor:
            return [True for _ in self._get_indices(indices)]
        return self._visit(partial(attributes.is_wrapped, wrapper_class), indices)

    def get_images(self) -> list[Any]:
        return self.copies.simulator.render()

    def close(self) -> None:
        self.copies.close()


def _fill(rows: np.ndarray, batch: np.ndarray, value: np.ndarray) -> None:
    batch[rows] = value
