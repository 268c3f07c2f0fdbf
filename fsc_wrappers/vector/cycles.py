"""Steps PettingZoo's own environments without the checks that our copies make needless.

Most are written turn by turn. Their parallel form reaches them through wrappers that check the
order of calls and the actions, and computes each observation twice. That can be half of a step.
"""

from __future__ import annotations

from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel_wrapper
from pettingzoo.utils.wrappers import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

from fsc_wrappers.memory.team import ByAgent
from fsc_wrappers.wrappers.common import inside


def without_cycle_checks(env: ParallelEnv[Any, Any, Any]) -> ParallelEnv[Any, Any, Any]:
    """An equivalent of `env` for a caller that resets first and checks discrete actions."""
    if type(env) is not aec_to_parallel_wrapper:
        return env
    needless: list[type] = [OrderEnforcingWrapper]
    if all(isinstance(env.action_space(agent), spaces.Discrete) for agent in env.possible_agents):
        needless.append(AssertOutOfBoundsWrapper)
    return _Cycles(inside(env.aec_env, needless), env)


class _Cycles(ParallelEnv[Any, Any, Any]):
    def __init__(self, env: AECEnv[Any, Any, Any], whole: ParallelEnv[Any, Any, Any]) -> None:
        self._env = env
        self._whole = whole
        self.possible_agents = whole.possible_agents

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        start = self._whole.reset(seed=seed, options=options)
        self.agents = self._whole.agents
        return start

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        env = self._env
        rewards: ByAgent = {}
        for agent in env.agents[:]:
            if agent != env.agent_selection:
                raise ValueError(
                    f"agent {env.agent_selection!r} is to move in place of {agent!r}, but a "
                    "parallel form needs agents that move in a cycle and leave at its end"
                )
            env.step(actions[agent])
            for paid, reward in env.rewards.items():
                rewards[paid] = rewards.get(paid, 0) + reward
        observations = {agent: env.observe(agent) for agent in env.agents}
        terminations, truncations = dict(env.terminations), dict(env.truncations)
        infos = dict(env.infos)
        while env.agents and (
            env.terminations[env.agent_selection] or env.truncations[env.agent_selection]
        ):
            env.step(None)
        self.agents = env.agents
        return observations, rewards, terminations, truncations, infos

    def render(self) -> Any:
        return self._whole.render()

    def close(self) -> None:
        self._whole.close()
