"""Memory for a VMAS environment."""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack

import gym.spaces
import numpy as np
import torch
from gymnasium import spaces
from vmas.simulator.environment import Environment

from fsc_wrappers.envs.foreign_spaces import from_gymnasium
from fsc_wrappers.envs.simulators.base import agents_of
from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointState
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.stacking import stack_observations
from fsc_wrappers.wrappers.device import DeviceMemory

_OWN = ("env", "memory", "encodings", "observation_space", "action_space")


class VmasMemory(Environment, DeviceMemory):
    """A VMAS environment whose observations are information states, as tensors on its device.

    `reset` and `reset_at` clear the memory of the copies that they restart, whether or not they
    return observations. Every other attribute is the inner environment's.

    Args:
        env: The environment.
        **options: The fields of `Options`.
    """

    @takes_fields(Options)
    def __init__(self, env: Any, **options: Unpack[OptionKeywords]) -> None:
        chosen = Options(**options)
        self.env = env
        self._team = agents_of(env, chosen.multi_agent)
        self._batch = (env.num_envs,)
        self._state: Any = None  # a JointState, once anyone has looked since the last reset
        self._restarted: list[int] = []  # copies whose first observation is yet to be read
        self._seeds: Any = None  # of the losses, for the next start
        self._before: JointState | None = None  # whose losses go on, if there are no seeds
        self.observation_space = self._joint_space(self._attach(self._team, chosen))
        if self.memory.spaces.signals:
            self.action_space = self._joint_space(self.memory.spaces.action_spaces)
        self.memory.check_copies(env.num_envs)
        self._rehearse("torch", lambda step: step(torch.zeros((), device=env.device)))

    def _joint_space(self, by_agent: ByAgent) -> Any:
        each = {agent: from_gymnasium(space, gym.spaces) for agent, space in by_agent.items()}
        return gym.spaces.Dict(each) if self.env.dict_spaces else gym.spaces.Tuple(each.values())

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN or name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)

    def seed(self, seed: int | None = None) -> Any:
        self._seed_losses(seed)
        return self.env.seed(seed)

    def _seed_losses(self, seed: int | None) -> None:
        if seed is not None and self.memory.is_lossy:
            self._seeds = np.random.SeedSequence(seed).generate_state(self.num_envs).tolist()

    def get_random_action(self, agent: Any) -> Any:
        action, signals = (
            self.env.get_random_action(agent),
            self.memory.of(agent.name).spaces.signals,
        )
        if not signals.count:
            return action
        signal = torch.randint(signals.count, self._batch, device=self.device)
        is_pair = isinstance(signals.action.space, spaces.Tuple)
        return (action, signal) if is_pair else torch.column_stack([action, signal])

    def get_random_actions(self) -> Any:
        return [self.get_random_action(agent) for agent in self.agents]

    def reset(
        self,
        seed: int | None = None,
        return_observations: bool = True,
        return_info: bool = False,
        return_dones: bool = False,
    ) -> Any:
        self._before, self._state, self._restarted = self._state or self._before, None, []
        self._seed_losses(seed)
        wanted = return_observations, return_info, return_dones
        return self._after_reset(self.env.reset(seed, *wanted), *wanted)

    def reset_at(
        self,
        index: int,
        return_observations: bool = True,
        return_info: bool = False,
        return_dones: bool = False,
    ) -> Any:
        wanted = return_observations, return_info, return_dones
        result = self.env.reset_at(index, *wanted)
        self._restarted.append(index)
        return self._after_reset(result, *wanted)

    def _after_reset(self, result: Any, has_observations: bool, *has_others: bool) -> Any:
        if not has_observations:
            return result
        return [self._show(result[0]), *result[1:]] if any(has_others) else self._show(result)

    def get_from_scenario(
        self,
        get_observations: bool,
        get_rewards: bool,
        get_infos: bool,
        get_dones: bool,
        dict_agent_names: bool | None = None,
    ) -> Any:
        wanted = get_observations, get_rewards, get_infos, get_dones, dict_agent_names
        result = self.env.get_from_scenario(*wanted)
        if get_observations:
            result[0] = self._show(result[0])
        if get_rewards:
            rewards = result[at := int(get_observations)]
            paid, _ = self._pay(self._team.split(rewards), self._batch)
            result[at] = self._team.like(rewards, paid)
        return result

    def step(self, actions: Any) -> Any:
        if self._state is None or self._restarted:  # no one has looked since the reset
            self._note(self.env.get_from_scenario(True, False, False, False)[0])
        team, own = self._team, self.memory.spaces
        links = self._links(self.env, self._batch, self._state.groups[0].observation[0])
        links = None if links is None else links.clone()  # the step may write into it
        bare = team.like(actions, own.bare_actions(team.split(actions))) if own.signals else actions
        observations, rewards, *rest = self.env.step(bare)
        played = {x: self._tensors(u, x) for x, u in team.split(actions).items()}
        seen, rewards_by_agent = team.split(observations), team.split(rewards)
        self._state, paid = self._advance(
            self._state, played, seen, rewards_by_agent, self._batch, None, links
        )
        wrapped = self._observations(self._state, self._batch)
        return [team.like(observations, wrapped), team.like(rewards, paid), *rest]

    def _tensors(self, action: Any, agent: str) -> Any:
        convert = partial(torch.as_tensor, device=self.device)
        is_pair = isinstance(self.memory.spaces.action_spaces[agent], spaces.Tuple)
        return tuple(map(convert, action)) if is_pair else convert(action)

    def _show(self, observations: Any) -> Any:
        self._note(observations)
        return self._team.like(observations, self._observations(self._state, self._batch))

    def _note(self, observations: Any) -> None:
        """Take in observations that follow no step."""
        seen = self._team.split(observations)
        if self._state is None:
            self._state = self._begin(seen, self._batch, self._seeds, self._before)
            self._seeds = self._before = None
        elif self._restarted:  # the others keep what they saw, as a scenario may add new noise
            is_new = torch.zeros(self._batch, dtype=torch.bool, device=self.device)
            is_new[[*map(int, self._restarted)]] = True
            self._state = self._restart(self._state, is_new, seen, self._batch)
        else:
            now = zip(stack_observations(self.memory.spaces, seen, self._batch), self._state.groups)
            groups = [AgentState(arrays, *own[1:]) for arrays, own in now]
            self._state = self._state._replace(groups=groups)
        self._restarted = []

    def to(self, device: Any) -> None:
        self.env.to(device)
        self._state = _moved(self._state, device)


def _moved(nest: Any, device: Any) -> Any:
    if not isinstance(nest, tuple | list):
        return nest if nest is None else nest.to(device)
    return getattr(type(nest), "_make", type(nest))(_moved(part, device) for part in nest)
