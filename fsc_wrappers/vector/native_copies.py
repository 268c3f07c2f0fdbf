"""Copies of a Gymnasium environment in the vector form that its authors wrote."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fsc_wrappers.envs.gymnasium_agents import SOLE_AGENT
from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.masks import MASK
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, one_seed
from fsc_wrappers.wrappers.batches import read_observations


def native_form(env: Any, num_envs: int) -> VectorEnv[Any, Any, Any] | None:
    """The native vector form of what `gymnasium.make` gave, if it has one that plays alike."""
    spec = env.spec if isinstance(env, gymnasium.Env) else None
    if spec is None or not spec.vector_entry_point or spec.additional_wrappers or env.render_mode:
        return None
    try:
        envs = gymnasium.make_vec(spec, num_envs, "vector_entry_point")
    except TypeError:  # it lacks an argument that the single environment has
        return None
    # Some add their own preprocessing, as Atari's does.
    spaces = envs.single_observation_space, envs.single_action_space
    mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    if spaces == (env.observation_space, env.action_space) and mode is AutoresetMode.NEXT_STEP:
        return envs
    envs.close()
    return None


class NativeCopies(BatchedEnv):
    """The vector restarts an ended copy by itself, in the step after its end."""

    is_vectorised = True
    restarts_late = True

    def __init__(self, envs: VectorEnv[Any, Any, Any], spaces: JointSpaces) -> None:
        self.envs = envs
        self.num_envs = envs.num_envs
        self.spaces = spaces
        self.render_mode = None
        self._observations: Arrays = ()
        self._infos: dict[str, Any] = {}
        self._ended = self._restarted = np.zeros(self.num_envs, bool)

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        if rows is not None and seed is None and self._restarted[rows].all():
            return Start([tuple([x[rows] for x in self._observations])], None, None)
        if rows is not None and len(rows) < self.num_envs:
            raise ValueError(
                f"{self.envs} cannot restart some copies alone. Pass vectorization_mode='sync'"
            )
        own = None if seed is None else one_seed(seed)
        batch, self._infos = self.envs.reset(seed=own, options=options[0] if options else None)
        self._ended = self._restarted = np.zeros(self.num_envs, bool)
        return Start(self._read(batch), None, None)

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        joint = self.spaces.groups[0].spaces.action.write(tuple([x[:, 0] for x in actions[0]]))
        batch, rewards, *flags, self._infos = self.envs.step(joint)
        terminated, truncated = (np.array(x, bool)[:, None] for x in flags)
        self._restarted, self._ended = self._ended, (terminated | truncated)[:, 0]
        idle, paid = self._restarted | self._ended, np.array(rewards, np.float64)[:, None]
        playing = ~idle[:, None] if idle.any() else None
        (ended,) = self._ended.nonzero()
        return Timestep(self._read(batch), playing, None, paid, None, terminated, truncated, ended)

    def _read(self, batch: Any) -> list[Arrays]:
        (self._observations,) = read_observations(self.spaces, {SOLE_AGENT: batch}, self.num_envs)
        return [self._observations]

    def action_masks(self) -> list[np.ndarray | None]:
        own = self.spaces.groups[0].spaces
        masks = self._observations[-1] if own.mask else self._infos.get(MASK)
        if masks is None:
            return [None]
        return [np.array(masks, bool).reshape(self.num_envs, 1, -1) | self._ended[:, None, None]]

    def batched_infos(self) -> Any:
        return self._infos

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self.envs)] * len(rows)

    def close(self) -> None:
        self.envs.close()
