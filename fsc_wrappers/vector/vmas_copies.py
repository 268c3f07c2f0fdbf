"""The copies of a VMAS environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from fsc_wrappers.channel.links import LinkReader
from fsc_wrappers.envs.simulators.vmas_agents import VmasAgents
from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, map_arrays
from fsc_wrappers.spaces.stacking import stack_observations, stack_scalars, unstack_actions
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, one_seed


class VmasCopies(BatchedEnv):
    """Takes a VMAS environment over, and gives NumPy arrays or tensors."""

    is_vectorised = True

    def __init__(self, agents: VmasAgents, num_envs: int, spaces: JointSpaces) -> None:
        self._agents = agents
        self._env = env = agents.env
        if env.num_envs != num_envs:
            raise ValueError(
                f"this VMAS environment has {env.num_envs} copies, and {num_envs} are wanted. Give "
                "vmas:SCENARIO, a scenario's class, or a function with an argument num_envs"
            )
        env.terminated_truncated = True
        self.num_envs = num_envs
        self.spaces = spaces
        self.render_mode = None
        self._streams: list[Any] = []
        self._infos: Any = None

    @contextmanager
    def _own_streams(self) -> Iterator[None]:
        """Every VMAS environment of a process draws from one list of random streams."""
        shared = self._env.vmas_random_state
        outside, shared[:] = shared[:], self._streams or shared
        try:
            with torch.no_grad():
                yield
        finally:
            self._streams, shared[:] = shared[:], outside

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        env, is_seeded = self._env, seed is not None or not self._streams
        with self._own_streams():
            if is_seeded:
                env.seed(one_seed(seed) % 2**32)
            if rows is None or len(rows) == self.num_envs:
                return Start(self._read(env.reset()), None, None)
            for row in rows.tolist():
                env.reset_at(row, return_observations=False)
            by_group = self._read(env.get_from_scenario(True, False, False, False)[0])
        return Start([tuple([x[rows] for x in arrays]) for arrays in by_group], None, None)

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        batch, device = (self.num_envs,), self._env.device
        tensors = [tuple([_to_device(x, device) for x in arrays]) for arrays in actions]
        with self._own_streams():
            seen, rewards, *flags, self._infos = self._env.step(
                list(unstack_actions(self.spaces, tensors, batch).values())
            )
        paid = stack_scalars(self.spaces, self._agents.split(rewards), batch, np.float32)
        terminated, truncated = (_to_host(x)[:, None].repeat(paid.shape[1], 1) for x in flags)
        ended = np.flatnonzero(terminated[:, 0] | truncated[:, 0])
        rewards = _to_host(paid).astype(np.float64)
        return Timestep(self._read(seen), None, None, rewards, None, terminated, truncated, ended)

    def _read(self, observations: Any) -> list[Arrays]:
        by_agent = self._agents.split(observations)
        by_group = stack_observations(self.spaces, by_agent, (self.num_envs,))
        move = _to_host if self.device is None else partial(_to_device, device=self.device)
        return [tuple(map(move, arrays)) for arrays in by_group]

    def links(self, read: LinkReader, rows: Sequence[int]) -> Any:
        links = _to_device(read(self._env, (self.num_envs,)), self._env.device).clone()
        return _to_host(links) if self.device is None else links.to(self.device)

    def batched_infos(self) -> Any:
        return self._infos and map_arrays(_to_host, self._agents.split(self._infos))

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self._env)] * len(rows)


def _to_host(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True)


def _to_device(array: Any, device: Any) -> torch.Tensor:
    return array.to(device) if torch.is_tensor(array) else torch.tensor(array, device=device)
