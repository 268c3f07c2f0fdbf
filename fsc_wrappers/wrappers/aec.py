"""Memory for PettingZoo's turn-based (AEC) API."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import BaseWrapper

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.options import Options
from fsc_wrappers.wrappers.common import NOT_RUNNING, team_for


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
        self._states: dict[Any, GroupState] = {}
        self._in_transit: Planes = ()
        self._sights: dict[Any, Planes] = {}  # read since the last move
        # A move enters its window at the mover's next move, once its reward is complete.
        self._last_moves: dict[Any, tuple[Planes, Planes]] = {}
        self._sent: dict[Any, Planes] = {}  # in this round
        self._waiting: set[Any] = set()  # there when the round began, and yet to move in it
        self._team_rewards: dict[Any, float] = {}
        self._earnings: dict[Any, float] = {}  # since each agent's last move

    @property
    def rewards(self) -> dict[Any, float]:
        return self.env.rewards if self._is_individual else self._team_rewards

    @property
    def _cumulative_rewards(self) -> dict[Any, float]:
        return self.env._cumulative_rewards if self._is_individual else self._earnings

    @property
    def _is_individual(self) -> bool:
        return self.team.options.reward == "individual"

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self.team.group(agent).space

    def describe(self, agent: Hashable, observation: Any) -> dict[str, Any]:
        """Turn one of an agent's observations back into readable parts."""
        return self.team.describe(agent, observation)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        blanks = [tuple(plane[None] for plane in g.senses.blank_sight) for g in self.team.groups]
        states, self._in_transit = self.team.initial(blanks)
        self._states = dict(zip(self.team.agents, states))
        self._sights, self._last_moves, self._sent = {}, {}, {}
        self._waiting = set(self.env.agents)
        self._team_rewards = dict.fromkeys(self.env.agents, 0.0)
        self._earnings = dict.fromkeys(self.env.agents, 0.0)

    def observe(self, agent: Hashable) -> Any:
        group = self.team.group(agent)
        sight = self._sight(agent)
        if sight is None:
            return None
        state = GroupState(sight, self._local(agent), *self._states[agent][2:])
        return group.observe_each(state)[0]

    def step(self, action: Any) -> None:
        env = self.env
        if not self._states or not env.agents:
            env.step(action)  # PettingZoo's own order check says what is wrong
            return
        agent = env.agent_selection
        if self._is_done(agent):
            env.step(action)
            self._waiting.discard(agent)
            self._pay(agent, moved=False)
        else:
            self._move(agent, action)
        self._sights = {}
        if self._sent and self._is_round_over():
            self._end_round()

    def _move(self, agent: Hashable, action: Any) -> None:
        senses = self.team.group(agent).senses
        move = senses.action.clip(senses.action.read([action], [agent]))
        sight = self._sight(agent)
        if sight is None:
            raise ValueError(f"agent {agent!r} is to move, but its observation is None")
        seen, local = sight[: senses.seen], self._local(agent)
        sent = senses.send(seen, move, None) if self.team.shares else ()
        self.env.step(action)
        state = self._states[agent]
        self._states[agent] = GroupState(state.sight, local, *state[2:])
        self._last_moves[agent] = seen, move
        self._sent[agent] = sent
        self._waiting.discard(agent)
        self._pay(agent, moved=True)

    def _sight(self, agent: Hashable) -> Planes | None:
        if not self._states:
            raise RuntimeError(NOT_RUNNING)
        if agent not in self._sights:
            observation = self.env.observe(agent)
            if observation is None:
                return None
            self._sights[agent] = self.team.group_of[agent].senses.read([observation], [agent])
        return self._sights[agent]

    def _local(self, agent: Hashable) -> Planes:
        local = self._states[agent].local
        if agent not in self._last_moves:
            return local
        earned = None
        if self.team.options.remember_rewards:
            earned = np.array([self._earnings.get(agent, 0.0)])
        return self.team.group_of[agent].remember(local, *self._last_moves[agent], earned, None)

    def _is_done(self, agent: Hashable) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def _is_round_over(self) -> bool:
        env = self.env
        if not self._waiting or not env.agents:
            return True
        if not self._is_done(env.agent_selection):
            return env.agent_selection in self._sent
        return all(agent not in env.agents or self._is_done(agent) for agent in self._waiting)

    def _end_round(self) -> None:
        team = self.team
        board: Planes = ()
        if team.shares:
            sent = [
                self._sent.get(agent) or group.senses.message.blanks(1)
                for agent, group in zip(team.agents, team.groups)
            ]
            board, self._in_transit = team.deliver(sent, self._in_transit)
        self._states = {
            agent: GroupState(sight, local, group.hear(shared, board), group.tick(clock), identity)
            for group, (agent, (sight, local, shared, clock, identity)) in zip(
                team.groups, self._states.items()
            )
        }
        self._sent, self._waiting = {}, set(self.env.agents)

    def _pay(self, mover: Hashable, *, moved: bool) -> None:
        if self._is_individual and not self.team.options.remember_rewards:
            return
        rewards = self.env.rewards
        own = np.array([*rewards.values()], np.float64) * moved
        self._team_rewards = dict(zip(rewards, self.team.pay(own).tolist()))
        earnings = {**self._earnings, mover: 0.0}
        self._earnings = {
            agent: earnings.get(agent, 0.0) + paid for agent, paid in self._team_rewards.items()
        }
