"""Many copies of a single agent's environment behind Gymnasium's vector API."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fsc_wrappers.envs.gymnasium_agents import SOLE_AGENT
from fsc_wrappers.vector import attributes
from fsc_wrappers.vector.batched_memory import BatchedMemory
from fsc_wrappers.wrappers import batches
from fsc_wrappers.wrappers.base import NOT_RUNNING, MemoryWrapper


class GymnasiumCopies(VectorEnv[Any, Any, Any], MemoryWrapper):
    """Behaves as `gymnasium.make_vec` does over wrapped environments."""

    def __init__(self, copies: BatchedMemory, autoreset_mode: AutoresetMode) -> None:
        self.copies = copies
        self.num_envs = copies.num_envs
        self.autoreset_mode = autoreset_mode
        self.render_mode = copies.env.render_mode
        metadata = copies.env.visit(partial(attributes.get_attribute, "metadata"), [0])[0]
        self.metadata = {**metadata, "autoreset_mode": autoreset_mode}
        self.single_observation_space = self._use(copies.memory)[SOLE_AGENT]
        self.single_action_space = copies.memory.spaces.action_spaces[SOLE_AGENT]
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        rows = None
        if options is not None and "reset_mask" in options:
            options = dict(options)
            rows = np.arange(self.num_envs)[options.pop("reset_mask")]
        chosen = range(self.num_envs) if rows is None else rows.tolist()
        if seed is not None:
            seed = [int(seed) + row if isinstance(seed, Integral) else seed[row] for row in chosen]
        if chosen:
            self.copies.reset(seed, [options] * len(chosen), rows)
        return self._encode(), self._infos({}, self.copies.infos, chosen)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        copies, mode, playing = self.copies, self.autoreset_mode, self.copies.playing
        if not copies.state.groups or (mode is AutoresetMode.DISABLED and playing is not None):
            raise gymnasium.error.ResetNeeded(NOT_RUNNING)
        spaces = self.memory.spaces
        arrays = batches.read_actions(spaces, {SOLE_AGENT: actions}, self.num_envs, playing)
        step = copies.step(arrays, restart=mode is AutoresetMode.SAME_STEP)
        infos: dict[str, Any] = {}
        if playing is not None:  # those that ended at the last step sat this one out
            copies.reset(rows=np.flatnonzero(~playing))
        elif mode is AutoresetMode.SAME_STEP and step.infos is not None:
            finals = (
                batches.encode_rows(spaces, self.encodings, step.next_state, step.ended)
                if len(step.ended)
                else []
            )
            for row, final in zip(step.ended.tolist(), finals):
                last = {"final_obs": final[SOLE_AGENT], "final_info": step.infos[row][SOLE_AGENT]}
                infos = self._add_info(infos, last, row)
        infos = self._infos(infos, copies.infos, range(self.num_envs))
        return (
            self._encode(),
            step.rewards[:, 0],
            step.terminated[:, 0],
            step.truncated[:, 0],
            infos,
        )

    def _encode(self) -> Any:
        return batches.encode_batches(self.memory.spaces, self.encodings, self.copies.state)[
            SOLE_AGENT
        ]

    def _infos(self, infos: dict[str, Any], by_copy: Any, rows: Sequence[int]) -> dict[str, Any]:
        if by_copy is None:
            return dict(self.copies.env.batched_infos())
        for row in rows:
            if info := by_copy[row].get(SOLE_AGENT):
                infos = self._add_info(infos, info, row)
        return infos

    def call(self, name: str, *arguments: Any, **settings: Any) -> tuple[Any, ...]:
        """Each copy's result for a method, or its value of an attribute."""
        function = partial(attributes.call_method, name, arguments, settings)
        return tuple(self.copies.env.visit(function, range(self.num_envs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each copy's value of an attribute."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of every copy, to one value or from a list with a value for each."""
        if self.copies.env.is_vectorised and isinstance(values, list | tuple):
            raise ValueError(f"these copies share {name!r}. Pass vectorization_mode='sync'")
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        for row, value in zip(range(self.num_envs), values, strict=True):
            self.copies.env.visit(partial(attributes.set_attribute, name, value), [row])

    def render(self) -> Any:
        return tuple(self.copies.env.render())

    def close_extras(self, **settings: Any) -> None:
        self.copies.close()
