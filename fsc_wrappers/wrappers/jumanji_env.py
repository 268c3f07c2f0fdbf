"""Memory for a multi-agent Jumanji environment."""

from __future__ import annotations

from collections import namedtuple
from functools import cache, cached_property
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jumanji import specs
from jumanji.wrappers import NEXT_OBS_KEY_IN_EXTRAS, Wrapper

from fsc_wrappers.envs.simulators.base import agents_of
from fsc_wrappers.envs.simulators.jumanji_agents import spec_fields, wrapper_names
from fsc_wrappers.memory.joint import JointState
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.leaves import Leaf
from fsc_wrappers.spaces.stacking import Batch, stack_scalars
from fsc_wrappers.wrappers.device import DeviceMemory
from fsc_wrappers.wrappers.jax_state import MemoryState, loss_seeds, trace


class JumanjiMemory(Wrapper, DeviceMemory):
    """A Jumanji environment whose state carries the memory, for `jit`, `vmap` and `scan`.

    The observation's view, such as `agents_view`, holds each agent's information state in a row.
    An observation with no view gains `agents_view`. Its other fields, such as `action_mask`, stay
    as they are. `AutoResetWrapper` may go inside or outside.

    Args:
        env: The environment, with any of Jumanji's wrappers.
        **options: The fields of `Options`.
    """

    @takes_fields(Options)
    def __init__(self, env: Any, **options: Unpack[OptionKeywords]) -> None:
        self._env = env
        chosen = Options(**options)
        self._team = agents_of(env, chosen.multi_agent)
        self._space, *others = self._attach(self._team, chosen).values()
        if any(space != self._space for space in others):
            raise ValueError(
                "Jumanji holds every agent's view in one array, but these options give the agents "
                "different spaces. Give them memories with one space, or use make_vec"
            )
        first = self.memory.spaces.action_spaces[self.memory.agents[0]]
        if self.memory.spaces.signals and not isinstance(first, spaces.MultiDiscrete):
            raise ValueError(
                f"Jumanji holds every action in one array, and a signal would make it {first}. "
                "Use make_vec"
            )
        self._view = self._team.view or "agents_view"
        self._restarts = any("AutoReset" in name for name in wrapper_names(env))
        self._pays_each = chosen.reward != "individual" and chosen.teams is not None
        self._rehearse("JAX", trace)
        super().__init__(env)

    @cached_property
    def observation_spec(self) -> Any:
        inner = self._env.observation_spec
        fields = spec_fields(inner) | {self._view: _spec(self._space, len(self.memory.agents))}
        kind = type(inner.generate_value()) if self._team.view else _observation_class(*fields)
        return specs.Spec(kind, inner.name, **fields)

    @cached_property
    def action_spec(self) -> Any:
        inner, own = self._env.action_spec, self.memory.spaces
        if not own.signals:
            return inner
        sizes = jnp.array([x.action.sizes for x in own.of_agent], inner.dtype)
        return specs.MultiDiscreteArray(sizes, inner.dtype, inner.name)

    @cached_property
    def reward_spec(self) -> Any:
        inner = self._env.reward_spec
        shape = (len(self.memory.agents),) if self._pays_each else inner.shape
        is_own = self.memory.options.reward == "individual"
        return inner if is_own else specs.Array(shape, jnp.float32, inner.name)

    def reset(self, key: jax.Array) -> tuple[MemoryState, Any]:
        inner, timestep = self._env.reset(key)
        batch = timestep.step_type.shape
        first = self._team.observations(timestep.observation, batch)
        memory = self._begin(first, batch, loss_seeds(key))
        state = MemoryState(inner, memory, jnp.ones((*batch, len(self.memory.agents)), bool))
        return state, self._shown(timestep, memory, memory, self._team.rows(timestep.reward, batch))

    def step(self, state: MemoryState, action: jax.Array) -> tuple[MemoryState, Any]:
        links = self._links(state.env_state, state.alive.shape[:-1], state.alive)
        bare = self.memory.spaces.of_agent[0].signals.bare_value(action)
        inner, timestep = self._env.step(state.env_state, bare)
        team, batch = self._team, timestep.step_type.shape
        last = (timestep.extras or {}).get(NEXT_OBS_KEY_IN_EXTRAS, timestep.observation)
        reached, paid = self._advance(
            state.memory, team.rows(jnp.asarray(action), batch), team.observations(last, batch),
            team.rows(timestep.reward, batch), batch, state.alive, links,
        )  # fmt: skip
        memory, alive = (
            reached,
            ~stack_scalars(self.memory.spaces, team.terminated(timestep), batch, bool),
        )
        if self._restarts:
            first = team.observations(timestep.observation, batch)
            memory = self._restart(reached, timestep.last(), first, batch)
            alive |= timestep.last()[..., None]
        return MemoryState(inner, memory, alive), self._shown(timestep, memory, reached, paid)

    def _shown(self, timestep: Any, memory: JointState, reached: JointState, paid: Any) -> Any:
        batch, extras = timestep.step_type.shape, timestep.extras
        changes = {"observation": self._with_views(timestep.observation, memory, batch)}
        if NEXT_OBS_KEY_IN_EXTRAS in (extras or {}):
            last = self._with_views(extras[NEXT_OBS_KEY_IN_EXTRAS], reached, batch)
            changes["extras"] = {**extras, NEXT_OBS_KEY_IN_EXTRAS: last}
        if self.memory.options.reward != "individual":
            rewards = stack_scalars(self.memory.spaces, paid, batch, np.float32)
            changes["reward"] = rewards if self.reward_spec.shape else rewards[..., 0]
        return timestep.replace(**changes)

    def _with_views(self, observation: Any, memory: JointState, batch: Batch) -> Any:
        rows = self._observations(memory, batch).values()
        views = jax.tree.map(lambda *each: jnp.stack(each, len(batch)), *rows)
        spec = self.observation_spec
        fields = {x: views if x == self._view else getattr(observation, x) for x in spec._specs}
        return spec._constructor(**fields)

    def render(self, state: MemoryState) -> Any:
        return self._env.render(state.env_state)


class _DictSpec(specs.Spec):
    """Jumanji's own nested spec accepts no dict, and the dict encoding's keys are no names."""

    def validate(self, value: Any) -> Any:
        return {key: spec.validate(value[key]) for key, spec in self._specs.items()}


@cache
def _observation_class(*fields: str) -> type:
    """One class for these fields, so that two wrappers give pytrees of one structure."""
    return namedtuple("Observation", fields)


def _spec(space: spaces.Space[Any], agents: int) -> Any:
    """The spec of a row in `space` for each agent."""
    if isinstance(space, spaces.Dict):
        return _DictSpec(dict, **{key: _spec(part, agents) for key, part in space.items()})
    leaf, dtype = Leaf((), space), jax.dtypes.canonicalize_dtype(space.dtype)
    low, high = leaf.low.reshape(leaf.shape), leaf.high.reshape(leaf.shape)
    return specs.BoundedArray((agents, *leaf.shape), dtype, low, high)
