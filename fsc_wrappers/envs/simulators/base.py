"""What the adapters of batched simulators have in common."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from fsc_wrappers.envs.libraries import simulator_of
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.namespaces import Array

_ADAPTERS = {
    "jaxmarl": "jaxmarl_agents:JaxMARLAgents",
    "jumanji": "jumanji_agents:JumanjiAgents",
    "vmas": "vmas_agents:VmasAgents",
}


class Agents:
    """The agents of a simulator `env`, with Gymnasium's spaces for one copy."""

    env: Any
    agents: list[Any]
    observation_spaces: ByAgent
    action_spaces: ByAgent


class Seen(NamedTuple):
    """What one copy shows at a step."""

    observations: ByAgent
    masks: ByAgent  # of the agents that have one
    global_state: Array | None


class Result(NamedTuple):
    """What one copy's step gave."""

    rewards: ByAgent
    terminated: ByAgent
    truncated: Array  # a time limit has ended the episode
    ended: Array
    infos: Any


class JaxAgents(Agents, ABC):
    """One copy as pure functions of dicts by agent. A step never restarts it."""

    @abstractmethod
    def check_steps(self) -> None:
        """Refuse wrappers that `step` cannot go through."""

    @abstractmethod
    def reset(self, key: Array) -> tuple[Any, Seen]:
        """A first state, and what it shows."""

    @abstractmethod
    def step(self, key: Array, state: Any, actions: ByAgent) -> tuple[Any, Seen, Result]:
        """The next state, what it shows, and what the step gave."""


def agents_of(env: Any, multi_agent: bool | None) -> Any:
    """The adapter for a simulator's environment. `multi_agent` is the option of that name."""
    if multi_agent is False:
        raise ValueError(
            f"multi_agent=False is for Gymnasium environments, and this is one of "
            f"{simulator_of(env)}, whose agents each get their own memory. Leave the option out"
        )
    name = _ADAPTERS[str(simulator_of(env))]
    return pkgutil.resolve_name(f"{__package__}.{name}")(env, multi_agent)


def read_through(state: Any, name: str) -> Any:
    """The `__getattr__` of a wrapper's state, which shows the fields of the state inside it."""
    if name.startswith("_") or name == "replace":  # that one would drop the wrapper's part
        raise AttributeError(f"{type(state).__name__} has no {name!r}; its env_state may")
    return getattr(state.env_state, name)
