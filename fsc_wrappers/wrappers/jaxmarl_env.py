"""Memory for a JaxMARL environment."""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack

import jax
import jax.numpy as jnp
from jaxmarl.environments import spaces as jaxmarl_spaces

from fsc_wrappers.envs.foreign_spaces import from_gymnasium
from fsc_wrappers.envs.simulators.base import agents_of
from fsc_wrappers.envs.simulators.jaxmarl_layers import ALL, JaxMARLLayer
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.stacking import stack_scalars
from fsc_wrappers.wrappers.device import DeviceMemory
from fsc_wrappers.wrappers.jax_state import MemoryState, loss_seeds, trace

_jit = partial(jax.jit, static_argnums=0)


class JaxMARLMemory(JaxMARLLayer, DeviceMemory):
    """A JaxMARL environment whose state carries the memory, for `jit`, `vmap` and `scan`.

    `step` restarts the memory where it restarts the episode, and `step_env` restarts neither.
    Entries that are no agent's, such as "world_state", pass through. An agent whose own flag is
    set leaves empty slots.

    Args:
        env: The environment, with any of JaxMARL's wrappers.
        **options: The fields of `Options`.
    """

    state_class = MemoryState

    @takes_fields(Options)
    def __init__(self, env: Any, **options: Unpack[OptionKeywords]) -> None:
        super().__init__(env)
        chosen = Options(**options)
        self._team = agents_of(env, chosen.multi_agent)
        # JaxMARL has an array for each agent, and XLA would copy to stack and to unstack them.
        wrapped = self._attach(self._team, chosen, grouped=False)
        self.observation_spaces = {
            agent: from_gymnasium(space, jaxmarl_spaces) for agent, space in wrapped.items()
        }
        if self.memory.spaces.signals:
            each = self.memory.spaces.action_spaces.items()
            self.action_spaces = {x: from_gymnasium(space, jaxmarl_spaces) for x, space in each}
        self._rehearse("JAX", trace)

    def action_space(self, *agent: Any) -> Any:
        """The space of one action of an agent, with its signal if it has one."""
        if not self.memory.spaces.signals:
            return self._env.action_space(*agent)
        return self.action_spaces[(*agent, *self.action_spaces)[0]]

    def observation_space(self, *agent: Any) -> Any:
        """The space of one wrapped observation of an agent; by default the first."""
        return self.observation_spaces[(*agent, *self.observation_spaces)[0]]

    @_jit
    def reset(self, key: jax.Array) -> tuple[Any, MemoryState]:
        observations, inner = self._env.reset(key)
        memory = self._begin(self._team.split(observations), (), loss_seeds(key))
        state = MemoryState(inner, memory, jnp.ones(len(self.memory.agents), bool))
        return self._team.replace(observations, self._observations(memory, ())), state

    @_jit
    def step(
        self, key: jax.Array, state: MemoryState, actions: Any, reset_state: Any = None
    ) -> tuple[Any, ...]:
        first = () if reset_state is None else (self._inner(reset_state),)
        stepped = self._env.step(key, state.env_state, self._bare(actions), *first)
        return self._follow(state, actions, *stepped, restarts=True)

    @_jit
    def step_env(self, key: jax.Array, state: MemoryState, actions: Any) -> tuple[Any, ...]:
        stepped = self._env.step_env(key, state.env_state, self._bare(actions))
        return self._follow(state, actions, *stepped, restarts=False)

    def _bare(self, actions: Any) -> Any:
        if not self.memory.spaces.signals:
            return actions
        team = self._team
        return team.replace(actions, self.memory.spaces.bare_actions(team.split(actions)))

    def _follow(self, state: MemoryState, actions: Any, *stepped: Any, restarts: bool) -> Any:
        observations, inner, rewards, dones, infos = stepped
        team, seen = self._team, self._team.split(observations)
        links = self._links(state.env_state, (), state.alive)
        memory, paid = self._advance(
            state.memory, team.split(actions), seen, team.split(rewards), (), state.alive, links
        )
        alive = ~stack_scalars(self.memory.spaces, team.dones(dones), (), bool)
        if restarts:
            memory, alive = self._restart(memory, dones[ALL], seen, ()), alive | dones[ALL]
        wrapped = team.replace(observations, self._observations(memory, ()))
        return wrapped, MemoryState(inner, memory, alive), team.replace(rewards, paid), dones, infos

    def get_obs(self, state: MemoryState) -> Any:
        """The wrapped observations in `state`, by agent."""
        return self._observations(state.memory, ())
