"""The agents of a multi-agent Jumanji environment, and a time limit for one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jumanji import specs
from jumanji.types import StepType
from jumanji.wrappers import Wrapper

from fsc_wrappers.envs.foreign_spaces import box
from fsc_wrappers.envs.layers import layers
from fsc_wrappers.envs.simulators.base import JaxAgents, Result, Seen, read_through
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.masks import MASK

_COUNTS = ("num_agents", "_num_vehicles")


class JumanjiAgents(JaxAgents):
    """Agents are named "0", "1", ..., and each has a row of the action and of any mask.

    `view` is the field of the observation with a row for each agent, such as `agents_view`; that
    row is all that its agent sees. Where `view` is None, every agent sees all but the masks.
    """

    def __init__(self, env: Any, multi_agent: bool | None = None) -> None:
        self.env = env
        count = _count_agents(env, multi_agent)
        self.agents = [str(number) for number in range(count)]
        fields = spec_fields(env.observation_spec)
        rows = [name for name, x in fields.items() if getattr(x, "shape", ())[:1] == (count,)]
        self.view = next((name for name in rows if name.endswith(("view", "views"))), None)
        self._has_masks = MASK in rows
        common = spaces.Dict([(name, _space(x)) for name, x in fields.items() if name != MASK])
        self.observation_spaces, self.action_spaces = {}, {}
        for row, agent in enumerate(self.agents):
            self.observation_spaces[agent] = _space(fields[self.view], row) if self.view else common
            self.action_spaces[agent] = _space(env.action_spec, row)
            if self._has_masks and len(env.action_spec.shape) == 1:
                self.action_spaces[agent] = spaces.Discrete(fields[MASK].shape[1])

    def rows(self, array: jax.Array, batch: tuple[int, ...]) -> ByAgent:
        """Each agent's row of an array, or the whole of it if it has only the batch axes."""
        if array.shape == batch:
            return dict.fromkeys(self.agents, array)
        return dict(zip(self.agents, jnp.moveaxis(array, len(batch), 0)))

    def observations(self, observation: Any, batch: tuple[int, ...]) -> ByAgent:
        """What each agent sees of Jumanji's observation."""
        if self.view:
            return self.rows(getattr(observation, self.view), batch)
        common = {name: x for name, x in as_dicts(observation).items() if name != MASK}
        return dict.fromkeys(self.agents, common)

    def terminated(self, timestep: Any) -> ByAgent:
        """Jumanji shows that an agent has finished by a discount of 0."""
        return self.rows(timestep.discount == 0, timestep.step_type.shape)

    def check_steps(self) -> None:
        for name in wrapper_names(self.env):
            if "AutoReset" in name or "Vmap" in name:
                raise TypeError(
                    f"copies are batched and restarted here, so give the environment without {name}"
                )

    def reset(self, key: jax.Array) -> tuple[Any, Seen]:
        state, timestep = self.env.reset(key)
        return state, self._seen(timestep.observation)

    def step(self, key: jax.Array, state: Any, actions: ByAgent) -> tuple[Any, Seen, Result]:
        joint = jnp.stack([*actions.values()]).astype(self.env.action_spec.dtype)
        state, timestep = self.env.step(state, joint)
        rewards, ended = self.rows(timestep.reward, ()), timestep.last()
        truncated = ended & (timestep.discount != 0).any()
        result = Result(rewards, self.terminated(timestep), truncated, ended, timestep.extras)
        return state, self._seen(timestep.observation), result

    def _seen(self, observation: Any) -> Seen:
        masks = self.rows(getattr(observation, MASK), ()) if self._has_masks else {}
        return Seen(self.observations(observation, ()), masks, None)


class TimedState(NamedTuple):
    """A state with the steps of its episode."""

    env_state: Any
    steps: jax.Array

    def __getattr__(self, name: str) -> Any:
        return read_through(self, name)


class JumanjiTimeLimit(Wrapper):
    """Truncates an episode after `max_episode_steps`."""

    def __init__(self, env: Any, max_episode_steps: int) -> None:
        super().__init__(env)
        self.max_episode_steps = max_episode_steps

    def reset(self, key: jax.Array) -> tuple[TimedState, Any]:
        state, timestep = self._env.reset(key)
        return TimedState(state, jnp.zeros_like(timestep.step_type, jnp.int32)), timestep

    def step(self, state: TimedState, action: jax.Array) -> tuple[TimedState, Any]:
        inner, timestep = self._env.step(state.env_state, action)
        steps = state.steps + 1
        step_type = jnp.where(steps >= self.max_episode_steps, StepType.LAST, timestep.step_type)
        return TimedState(inner, steps), timestep.replace(step_type=step_type)

    def render(self, state: TimedState) -> Any:
        return self._env.render(state.env_state)


def wrapper_names(env: Any) -> list[str]:
    """The classes of its layers. Libraries such as Mava have their own, under Jumanji's names."""
    return [kind.__name__ for layer in layers(env) for kind in type(layer).__mro__]


def as_dicts(value: Any) -> Any:
    """Named tuples and dataclasses, at any depth, as dicts."""
    if isinstance(value, jax.Array):
        return value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    fields = value if isinstance(value, Mapping) else vars(value)
    return {name: as_dicts(part) for name, part in fields.items()}


def _count_agents(env: Any, multi_agent: bool | None) -> int:
    rows = getattr(env.action_spec, "shape", ())[:1]
    if rows and (multi_agent or rows[0] in [getattr(env, name, None) for name in _COUNTS]):
        return int(rows[0])
    raise ValueError(
        f"Jumanji's {type(env.unwrapped).__name__} declares no num_agents that fits its actions. "
        "If their first axis lists agents, pass multi_agent=True. For a single agent, wrap the "
        "result of jumanji.wrappers.JumanjiToGymWrapper"
    )


def spec_fields(spec: Any) -> dict[str, Any]:
    """The parts of a nested spec, by name."""
    return {name: getattr(spec, name) for name in as_dicts(spec.generate_value())}


def _space(spec: Any, row: int | None = None) -> spaces.Space[Any]:
    """The space of a spec's values, or of one `row` of them."""
    if not isinstance(spec, specs.Array):
        return spaces.Dict([(name, _space(part)) for name, part in spec_fields(spec).items()])
    ends = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    low, high = (np.broadcast_to(end, spec.shape)[() if row is None else row] for end in ends)
    if isinstance(spec, specs.DiscreteArray | specs.MultiDiscreteArray):
        return spaces.MultiDiscrete(high + 1) if high.shape else spaces.Discrete(int(high) + 1)
    return box(low, high, high.shape, spec.dtype)
