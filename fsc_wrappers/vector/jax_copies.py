"""Copies of a JaxMARL or Jumanji environment, stepped by one compiled call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fsc_wrappers.channel.links import LinkReader, are_flags
from fsc_wrappers.envs.simulators.base import JaxAgents, Seen, agents_of
from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.stacking import stack_observations, stack_scalars, unstack_actions
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, one_seed


class Shown(NamedTuple):
    """What every copy shows, by group."""

    observations: list[Arrays]
    masks: list[Any]
    global_state: Any


class JaxCopies(BatchedEnv):
    """The simulator's state stays with JAX. Observations come as NumPy arrays or as tensors.

    First states are drawn ahead, a batch at a time. JaxMARL's own `step` draws one for every copy
    at every step.
    """

    is_vectorised = True

    def __init__(self, agents: JaxAgents, num_envs: int, spaces: JointSpaces) -> None:
        agents.check_steps()
        self.num_envs = num_envs
        self.spaces = spaces
        self.render_mode = None
        self._env = agents.env
        self._programs = _programs(agents.env, num_envs, tuple(map(tuple, spaces.partition)))
        self._key: Any = None
        self._state: Any = None
        self._shown = Shown([], [], None)
        self._spare: tuple[Any, Shown] = None, self._shown
        self._used = num_envs  # of the spare first states
        self._infos: Any = None
        self._readers: dict[LinkReader, Any] = {}  # compiled

    def compile(self) -> None:
        self._programs.compile()

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        self.compile()
        if seed is not None or self._key is None:
            self._key, self._used = jax.random.key(one_seed(seed) % 2**32), self.num_envs
        if rows is None or len(rows) == self.num_envs:
            self._state, self._shown = self._draw()
            self.alive = None
            return Start(self._shown.observations, None, None)
        if self._used + len(rows) > self.num_envs:
            self._spare, self._used = self._draw(), 0
        picks = np.full(self.num_envs, -1, np.int32)
        picks[rows] = chosen = np.arange(self._used, self._used + len(rows))
        self._used += len(rows)
        states, spare = self._spare
        self._state = self._programs.place(self._state, states, picks)

        def place(now: np.ndarray, first: np.ndarray) -> np.ndarray:
            now = now.copy()
            now[rows] = first[chosen]
            return now

        self._shown = Shown([], *jax.tree.map(place, self._shown[1:], spare[1:]))
        if self.alive is not None:
            self.alive = self.alive | (picks >= 0)[:, None]
        return Start([tuple([x[chosen] for x in own]) for own in spare.observations], None, None)

    def _draw(self) -> tuple[Any, Shown]:
        self._key, state, shown = self._programs.start(self._key)
        return state, self._fetch(shown)

    def _fetch(self, shown: Shown) -> Shown:
        observations = [
            tuple(map(self._take, arrays, group.spaces.absent_observation))
            for arrays, group in zip(shown.observations, self.spaces.groups)
        ]
        return Shown(observations, *jax.tree.map(np.asarray, shown[1:]))

    def _take(self, array: jax.Array, example: np.ndarray) -> Any:
        """JAX has no 64-bit numbers by default, so the dtype is taken from `example`."""
        if self.device is None:
            return np.asarray(array).astype(example.dtype, copy=False)
        import torch

        return torch.from_dlpack(array).to(self.device, getattr(torch, example.dtype.name))

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        if self.device is not None:
            (home,) = self._key.devices()
            actions = jax.tree.map(
                lambda x: jax.device_put(jnp.from_dlpack(x.contiguous()), home), actions
            )
        self._key, self._state, shown, rewards, flags, self._infos = self._programs.step(
            self._key, self._state, list(actions)
        )
        self._shown, flags = self._fetch(shown), np.asarray(flags)
        terminated, truncated = flags[:, 2:], flags[:, 1:2] > flags[:, 2:]
        self.alive = ~terminated if terminated.any() else None
        rewards, ended = np.asarray(rewards).astype(np.float64), np.flatnonzero(flags[:, 0])
        observations = self._shown.observations
        return Timestep(observations, None, None, rewards, None, terminated, truncated, ended)

    def action_masks(self) -> list[np.ndarray | None]:
        return self._shown.masks

    def links(self, read: LinkReader, rows: Sequence[int]) -> Any:
        if read not in self._readers:
            self._readers[read] = jax.jit(jax.vmap(lambda state: jnp.asarray(read(state))))
        links = self._readers[read](self._state)
        return self._take(links, np.zeros((), bool if are_flags(links) else np.int64))

    def global_state(self) -> np.ndarray | None:
        state: np.ndarray | None = self._shown.global_state
        return state

    def batched_infos(self) -> Any:
        return jax.tree.map(np.asarray, self._infos)

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self._env)] * len(rows)


class _Programs:
    """The compiled functions for some copies of one environment."""

    def __init__(self, env: Any, copies: int, partition: Sequence[Sequence[int]]) -> None:
        self._agents = agents = agents_of(env, True)
        self._copies = copies
        self._spaces = JointSpaces(agents.observation_spaces, agents.action_spaces)
        self._spaces.regroup([*map(list, partition)])
        self.start, self.step = jax.jit(self._start), jax.jit(self._step)
        self.place = jax.jit(_place)
        self._is_compiled = False

    def compile(self) -> None:
        """Compile all three, unless that is done."""
        if self._is_compiled:
            return
        key, state, _ = self.start(jax.random.key(0))
        actions = [
            tuple(
                [
                    np.tile(x, (self._copies, len(group.agents), 1))
                    for x in group.spaces.absent_action
                ]
            )
            for group in self._spaces.groups
        ]
        stepped = self.step(key, state, actions)[1]
        jax.block_until_ready(self.place(stepped, state, np.zeros(self._copies, np.int32)))
        self._is_compiled = True

    def _start(self, key: jax.Array) -> Any:
        keys = jax.random.split(key, self._copies + 1)
        state, seen = jax.vmap(self._agents.reset)(keys[1:])
        # Weakly typed numbers would make the first step another program than the second.
        return keys[0], _typed_as(state, state), self._shown(seen)

    def _step(self, key: jax.Array, state: Any, actions: Sequence[Arrays]) -> Any:
        keys, spaces, batch = jax.random.split(key, self._copies + 1), self._spaces, (self._copies,)
        by_agent = unstack_actions(spaces, actions, batch)
        reached, seen, result = jax.vmap(self._step_one)(keys[1:], state, [*by_agent.values()])
        rewards = stack_scalars(spaces, result.rewards, batch, np.float32)
        terminated = stack_scalars(spaces, result.terminated, batch, bool)
        flags = jnp.column_stack([result.ended, result.truncated, terminated])
        return keys[0], _typed_as(reached, state), self._shown(seen), rewards, flags, result.infos

    def _step_one(self, key: jax.Array, state: Any, actions: list[Any]) -> Any:
        # JAX sorts the keys of a dict, so the actions cross `vmap` as a list.
        return self._agents.step(key, state, dict(zip(self._agents.agents, actions)))

    def _shown(self, seen: Seen) -> Shown:
        batch, masks = (self._copies,), list[Any]()
        observations = stack_observations(self._spaces, seen.observations, batch)
        for group, arrays in zip(self._spaces.groups, observations):
            flags = arrays[-1] if group.spaces.mask else None
            if group.agents[0] in seen.masks:
                flags = jnp.stack([seen.masks[x].reshape(*batch, -1) for x in group.agents], 1)
            # An agent that has finished may have no legal action, and must still be given one.
            masks.append(None if flags is None else (flags != 0) | ~flags.any(-1, keepdims=True))
        return Shown(observations, masks, seen.global_state)


_programs = lru_cache(maxsize=8)(_Programs)  # so training and scoring compile once between them


def _place(state: Any, first: Any, picks: jax.Array) -> Any:
    """`state`, with the row `picks[k]` of `first` in each row k where that is not negative."""

    def place(now: jax.Array, new: jax.Array) -> jax.Array:
        return jnp.where((picks >= 0).reshape(-1, *[1] * (now.ndim - 1)), new[picks], now)

    return jax.tree.map(place, state, first)


def _typed_as(state: Any, example: Any) -> Any:
    def convert(x: jax.Array, wanted: jax.Array) -> jax.Array:
        is_key = jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
        return x if is_key else jax.lax.convert_element_type(x, wanted.dtype)

    return jax.tree.map(convert, state, example)
