"""Memory for PettingZoo's turn-based (AEC) API."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import (
    AssertOutOfBoundsWrapper,
    BaseWrapper,
    ClipOutOfBoundsWrapper,
    OrderEnforcingWrapper,
)

from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.rounds import rounds_for
from fsc_wrappers.wrappers.common import NOT_RUNNING, inside, team_for

CHECKS = (OrderEnforcingWrapper, AssertOutOfBoundsWrapper, ClipOutOfBoundsWrapper)


class AECMemory(BaseWrapper[Any, Any, Any]):
    """Gives each agent of an `AECEnv` its information state as its observation.

    An agent's own window counts its own moves. Delay, the window of messages and the clock count
    *rounds*: a round ends when the turn comes to an agent that has already moved in it, or when
    all who began it have moved or left. Where agents move in a fixed cycle, a round is a step of
    the parallel form and the observations are the same.

    >>> import fsc_wrappers as fsc
    >>> from pettingzoo.utils import parallel_to_aec
    >>> env = AECMemory(parallel_to_aec(fsc.make_game("mabc")), window=1)
    >>> env.reset(seed=0)
    >>> env.step(0)
    >>> env.describe("1", env.observe("1"))["shared"]  # the round is not over
    {'0': [None]}
    """

    def __init__(self, env: AECEnv[Any, Any, Any], **options: Any) -> None:
        super().__init__(env)
        self.team = team_for(env, Options(**options), apart=True)
        self.observation_spaces = self.team.spaces
        self.action_spaces = self.team.action_spaces
        self.metadata = getattr(env, "metadata", {})
        self._rounds = rounds_for(self.team)
        self._positions = {agent: at for at, agent in enumerate(self.team.agents)}
        # Attributes are slow to reach through wrappers, and these never have their own.
        self._table = inside(env, CHECKS)
        self._is_individual = self.team.options.reward == "individual"
        self._keeps_accounts = self.team.options.remember_rewards or not self._is_individual
        self._has_begun = False
        self._sights: dict[Any, Any] = {}  # read since the last move
        self._moved: set[Any] = set()  # in this round
        self._waiting: set[Any] = set()  # there when the round began, and yet to move in it
        self._team_rewards: dict[Any, float] = {}
        self._earnings: dict[Any, float] = {}  # since each agent's last move

    @property
    def rewards(self) -> dict[Any, float]:
        return self.env.rewards if self._is_individual else self._team_rewards

    @property
    def _cumulative_rewards(self) -> dict[Any, float]:
        return self.env._cumulative_rewards if self._is_individual else self._earnings

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.team.group(agent).space

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one of an agent's observations back into readable parts."""
        return self.team.describe(agent, observation)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        self._begin()

    def _begin(self) -> None:
        self._rounds.begin()
        self._has_begun = True
        self._sights, self._moved, self._waiting = {}, set(), set(self.env.agents)
        self._team_rewards = dict.fromkeys(self.env.agents, 0.0)
        self._earnings = dict.fromkeys(self.env.agents, 0.0)

    def observe(self, agent: Hashable) -> Any:
        sight = self._sights.get(agent) or self._see(agent)
        if sight is None:
            return None
        return self._rounds.show(self._positions[agent], sight, self._earnings.get(agent, 0.0))

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        table = self._table if self._has_begun else self.env
        agent = table.agent_selection
        return (
            self.observe(agent) if observe else None,
            (table._cumulative_rewards if self._is_individual else self._earnings)[agent],
            table.terminations[agent],
            table.truncations[agent],
            table.infos[agent],
        )

    def step(self, action: Any) -> None:
        table = self._table
        if not self._has_begun or not table.agents:
            self.env.step(action)  # PettingZoo's own order check says what is wrong
            return
        agent = table.agent_selection
        moves = not self._is_done(agent)
        if moves:
            self._move(agent, action)
        else:
            was_last = len(table.agents) == 1
            self.env.step(action)
            if was_last and table.agents:  # a wrapper inside has begun the next episode
                self._begin()
                return
        self._waiting.discard(agent)
        self._sights = {}
        if self._keeps_accounts:
            self._pay(agent, moved=moves)
        if self._moved and self._is_round_over():
            self._rounds.end_round()
            self._moved, self._waiting = set(), set(table.agents)

    def _move(self, agent: Hashable, action: Any) -> None:
        sight = self._sights.get(agent) or self._see(agent)
        if sight is None:
            raise ValueError(f"agent {agent!r} is to move, but its observation is None")
        position = self._positions[agent]
        move = self._rounds.read(position, sight, action, self._earnings.get(agent, 0.0))
        self.env.step(action)
        self._rounds.record(position, move)
        self._moved.add(agent)

    def _see(self, agent: Hashable) -> Any:
        self.team.group(agent)
        if not self._has_begun:
            raise RuntimeError(NOT_RUNNING)
        observation = self.env.observe(agent)
        if observation is None:
            return None
        sight = self._sights[agent] = self._rounds.see(self._positions[agent], observation)
        return sight

    def _is_done(self, agent: Hashable) -> bool:
        return bool(self._table.terminations[agent] or self._table.truncations[agent])

    def _is_round_over(self) -> bool:
        table = self._table
        if not self._waiting or not table.agents:
            return True
        if not self._is_done(table.agent_selection):
            return table.agent_selection in self._moved
        return all(agent not in table.agents or self._is_done(agent) for agent in self._waiting)

    def _pay(self, mover: Hashable, *, moved: bool) -> None:
        rewards = self.env.rewards
        own = np.array([*rewards.values()], np.float64) * moved
        self._team_rewards = dict(zip(rewards, self.team.pay(own).tolist()))
        earnings = {**self._earnings, mover: 0.0}
        self._earnings = {
            agent: earnings.get(agent, 0.0) + paid for agent, paid in self._team_rewards.items()
        }
