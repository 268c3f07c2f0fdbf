"""The agents of a JaxMARL environment."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from gymnasium import spaces

from fsc_wrappers.envs.foreign_spaces import space_of, to_gymnasium
from fsc_wrappers.envs.simulators.base import JaxAgents, Result, Seen
from fsc_wrappers.envs.simulators.jaxmarl_layers import ALL, JaxMARLTimeLimit, check_has_step_env
from fsc_wrappers.spaces.agents import ByAgent

_MASK_METHODS = ("get_avail_actions", "get_legal_moves")


class JaxMARLAgents(JaxAgents):
    """Most environments give dicts by agent. A few number their agents, and give sequences."""

    def __init__(self, env: Any, multi_agent: bool | None = None) -> None:
        self.env = env
        self.agents = list(env.agents)
        example, _ = jax.eval_shape(env.reset, jax.random.key(0))
        self._is_keyed = isinstance(example, Mapping)
        listed = example if self._is_keyed else range(len(example))
        if missing := [agent for agent in self.agents if agent not in listed]:
            raise ValueError(
                f"{type(env).__name__} gives observations with the entries {list(listed)}, and "
                f"none for its agent {missing[0]!r}, so it is not known who may see what"
            )
        shown = jax.eval_shape(self.split, example)
        self.observation_spaces = {
            agent: space_of(shown[agent], env.observation_space(agent)) for agent in self.agents
        }
        self.action_spaces = {x: to_gymnasium(env.action_space(x)) for x in self.agents}

    def split(self, values: Any) -> ByAgent:
        """Each agent's entry of the observations, actions or rewards."""
        return {agent: values[agent] for agent in self.agents}

    def replace(self, values: Any, by_agent: ByAgent) -> Any:
        """`values` with other entries for the agents."""
        if isinstance(values, Mapping):
            return {**values, **by_agent}
        entries = tuple(by_agent.values())
        is_stacked = not isinstance(values, tuple | list)
        return jax.tree.map(lambda *x: jnp.stack(x), *entries) if is_stacked else entries

    def dones(self, dones: Any) -> ByAgent:
        """Each agent's flag, which is the episode's if it has none of its own."""
        return {agent: dones.get(agent, dones[ALL]) for agent in self.agents}

    def check_steps(self) -> None:
        check_has_step_env(self.env)

    def reset(self, key: jax.Array) -> tuple[Any, Seen]:
        observations, state = self.env.reset(key)
        return state, self._seen(observations, state)

    def step(self, key: jax.Array, state: Any, actions: ByAgent) -> tuple[Any, Seen, Result]:
        joint = actions if self._is_keyed else tuple(actions.values())
        observations, state, rewards, dones, infos = self.env.step_env(key, state, joint)
        is_timed = isinstance(self.env, JaxMARLTimeLimit)
        truncated = state.truncated if is_timed else jnp.zeros((), bool)
        terminated = {x: (done | dones[ALL]) & ~truncated for x, done in self.dones(dones).items()}
        result = Result(self.split(rewards), terminated, truncated, dones[ALL], infos)
        return state, self._seen(observations, state), result

    def _seen(self, observations: Any, state: Any) -> Seen:
        world = observations.get("world_state") if self._is_keyed else None
        return Seen(self.split(observations), self._masks(state), world)

    def _masks(self, state: Any) -> ByAgent:
        choosers = [x for x in self.agents if not isinstance(self.action_spaces[x], spaces.Box)]
        for name in _MASK_METHODS:
            if choosers and hasattr(self.env, name):
                with contextlib.suppress(NotImplementedError):
                    masks = getattr(self.env, name)(state)
                    return {agent: masks[agent] for agent in choosers}
        return {}
