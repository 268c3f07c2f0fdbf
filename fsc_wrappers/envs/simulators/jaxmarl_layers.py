"""The base of our wrappers for JaxMARL, and a time limit."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxmarl.environments.multi_agent_env import MultiAgentEnv

from fsc_wrappers.envs.simulators.base import read_through

ALL = "__all__"


class JaxMARLLayer(MultiAgentEnv):
    """An environment round another, whose `state_class` holds the inner state as `env_state`.

    The inner environment's methods, such as `get_avail_actions`, take either state.
    """

    state_class: ClassVar[type]

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_env":
            raise AttributeError(name)
        found = getattr(self._env, name)
        is_method = inspect.ismethod(found) or isinstance(found, partial)
        return partial(self._call, found) if is_method else found

    def _call(self, method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        keywords = {name: self._inner(x) for name, x in keywords.items()}
        return method(*map(self._inner, arguments), **keywords)

    def _inner(self, state: Any) -> Any:
        return state.env_state if isinstance(state, self.state_class) else state  # type: ignore[attr-defined]

    def get_avail_actions(self, state: Any) -> Any:
        return self._env.get_avail_actions(self._inner(state))

    def get_obs(self, state: Any) -> Any:
        return self._env.get_obs(self._inner(state))

    def observation_space(self, *agent: Any) -> Any:
        return self._env.observation_space(*agent)

    def action_space(self, *agent: Any) -> Any:
        return self._env.action_space(*agent)

    @property
    def name(self) -> str:
        return str(self._env.name)

    @property
    def agent_classes(self) -> Any:
        return self._env.agent_classes


class TimedState(NamedTuple):
    """`truncated` says that the limit, and not the environment, has ended the episode."""

    env_state: Any
    steps: jax.Array
    truncated: jax.Array

    def __getattr__(self, name: str) -> Any:
        return read_through(self, name)


class JaxMARLTimeLimit(JaxMARLLayer):
    """Ends an episode after `max_episode_steps`, with every flag set as JaxMARL sets them."""

    state_class = TimedState

    def __init__(self, env: Any, max_episode_steps: int) -> None:
        check_has_step_env(env)
        super().__init__(env)
        self.max_episode_steps = max_episode_steps

    def reset(self, key: jax.Array) -> tuple[Any, TimedState]:
        observations, state = self._env.reset(key)
        return observations, TimedState(state, jnp.zeros((), jnp.int32), jnp.zeros((), bool))

    def step_env(self, key: jax.Array, state: TimedState, actions: Any) -> tuple[Any, ...]:
        observations, inner, rewards, dones, infos = self._env.step_env(key, state[0], actions)
        steps = state.steps + 1
        truncated = (steps >= self.max_episode_steps) & ~dones[ALL]
        dones = {name: done | truncated for name, done in dones.items()}
        return observations, TimedState(inner, steps, truncated), rewards, dones, infos


def check_has_step_env(env: Any) -> None:
    """Refuse a wrapper that changes `step` alone, since `step_env` would go round it."""
    owners = [vars(kind) for kind in type(env).__mro__]
    if not any("step_env" in own for own in owners):
        raise TypeError(
            f"{type(env).__name__} has no step_env of its own, which is needed here to see the "
            "last observation of an episode. Give the environment without that wrapper"
        )
