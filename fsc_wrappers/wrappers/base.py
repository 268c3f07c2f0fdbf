"""What every wrapper has: a memory, its encodings, and `describe`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.encodings.choice import encodings_for
from fsc_wrappers.envs.layers import layers
from fsc_wrappers.memory.joint import JointMemory
from fsc_wrappers.memory.options import Options
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.masks import MASK, mask_in
from fsc_wrappers.spaces.rewards import read_scalars

NOT_RUNNING = (
    "no episode is running: call reset() first. If the environment resets itself inside step(), "
    "put the memory inside that wrapper, so that no history crosses from one episode to the next"
)


class MemoryWrapper:
    """`memory` is the agents' `JointMemory`, and `encodings` has one for each of its groups."""

    memory: JointMemory
    encodings: list[Encoding]

    def _use(self, memory: JointMemory, keeps_unsized: bool = True) -> ByAgent:
        """Take on a memory, and return each agent's wrapped observation space."""
        self.memory, self.encodings = memory, encodings_for(memory, keeps_unsized)
        self._needs_rewards = (
            memory.options.remember_rewards or memory.options.reward != "individual"
        )
        numbers = memory.spaces.group_numbers
        return {agent: self.encodings[at].space for agent, at in zip(memory.agents, numbers)}

    def _apply_reward_option(self, rewards: ByAgent) -> tuple[ByAgent, np.ndarray]:
        """What is paid for one copy's `rewards`, by agent and as an array."""
        agents = self.memory.agents
        own = read_scalars([rewards], agents)[0]
        if self.memory.options.reward == "individual":
            return rewards, own
        paid = self.memory.pay(own, np.array([agent in rewards for agent in agents]))
        return {**rewards, **{a: x for a, x in zip(agents, paid.tolist()) if a in rewards}}, paid

    def _encoding(self, agent: Hashable) -> Encoding:
        spaces = self.memory.spaces
        return self.encodings[spaces.group_numbers[spaces.position(agent)]]

    def describe(self, *agent_and_observation: Any) -> dict[str, Any]:
        """Turn a wrapped observation back into readable parts.

        Args:
            *agent_and_observation: The agent, which may be left out where there is only one, and
                one observation of its own, with no batch axis.

        Returns:
            A dict of "observation", "local" and "shared", and of "clock" and "agent" where they
            are used. A window is a list, oldest first, with None for an empty slot.
        """
        *named, observation = agent_and_observation
        if len(self.memory.agents) > 1 and len(named) != 1:
            raise TypeError("describe() takes an agent and its observation")
        (agent,) = named if len(self.memory.agents) > 1 else self.memory.agents
        arrays = self._encoding(agent).decode([observation], [agent])
        return self.memory.describe(agent, tuple(array[0] for array in arrays))


class AgentsWrapper(MemoryWrapper):
    """A wrapper with PettingZoo's way to ask for a space."""

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        """The space of one wrapped observation of `agent`."""
        return self._encoding(agent).space

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        """The space of one action of `agent`, with its signal if it has one."""
        own = self.memory.spaces
        if not own.signals and hasattr(self, "env"):  # which may change its spaces as it goes
            return self.env.action_space(agent)
        own.check_agents([agent])
        return own.action_spaces[agent]

    def _with_signal_masks(self, infos: ByAgent) -> ByAgent:
        """Infos by agent, whose action masks also allow every signal."""
        own, extended = self.memory.spaces, dict(infos)
        for agent, at in own.positions.items():
            if (mask := mask_in(infos.get(agent))) is not None:
                signals = own.of_agent[at].signals
                extended[agent] = {**infos[agent], MASK: signals.mask(mask, signals.allowed.copy())}
        return extended


def memory_for(env: Any, options: Options) -> JointMemory:
    """The memory of a PettingZoo environment's agents."""
    if not hasattr(env, "possible_agents"):
        raise TypeError(f"{env} has no possible_agents, so the size of a memory is not known")
    for layer in layers(env):
        # These hide the end of an episode, so nothing outside them could clear a history.
        if type(layer).__name__ in ("MultiEpisodeEnv", "MultiEpisodeParallelEnv"):
            raise ValueError(
                f"{type(layer).__name__} resets the environment inside step(), so history would "
                "cross episodes. Add the memory first, and that wrapper outside it"
            )
    return JointMemory(
        {agent: env.observation_space(agent) for agent in env.possible_agents},
        {agent: env.action_space(agent) for agent in env.possible_agents},
        options.resolved(getattr(env, "metadata", {}).get("shares_by_default", False)),
    )


def check_has_no_memory(env: Any) -> None:
    """Refuse to add a memory to an environment that already has one.

    Args:
        env: An environment of any API, with its wrappers.

    >>> import fsc_wrappers as fsc
    >>> check_has_no_memory(fsc.make_game("mabc"))
    """
    for layer in layers(env):
        if isinstance(layer, MemoryWrapper):
            raise ValueError(
                f"the environment already has a memory ({layer.memory.information}), and would get "
                "a second. Give the bare environment, with the memory's options beside it"
            )
