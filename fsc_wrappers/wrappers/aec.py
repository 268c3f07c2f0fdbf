"""Memory for PettingZoo's turn-based (AEC) API."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Unpack

from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import BaseWrapper

from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.wrappers.base import NOT_RUNNING, AgentsWrapper, memory_for
from fsc_wrappers.wrappers.rounds import RoundMemory


class AECMemory(AgentsWrapper, BaseWrapper[Any, Any, Any]):
    """Gives each agent of an `AECEnv` its information state as its observation.

    An agent's own window counts its own moves. Delay, the window of messages and the clock count
    *rounds*: a round ends when the turn comes to an agent that has already moved in it, or when
    all who began it have moved or left. Where agents move in a fixed cycle, a round is a step of
    the parallel form and the observations are the same.

    Args:
        env: The environment, which must have `possible_agents`.
        **options: The fields of `Options`.

    >>> import fsc_wrappers as fsc
    >>> from pettingzoo.utils import parallel_to_aec
    >>> env = AECMemory(parallel_to_aec(fsc.make_game("mabc")), window=1)
    >>> env.reset(seed=0)
    >>> env.step(0)
    >>> env.describe("1", env.observe("1"))["shared"]  # the round is not over
    {'0': [None]}
    """

    @takes_fields(Options)
    def __init__(self, env: AECEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> None:
        super().__init__(env)
        self.observation_spaces = self._use(memory_for(env, Options(**options)))
        self.action_spaces = self.memory.spaces.action_spaces
        self.metadata = getattr(env, "metadata", {})
        self.rounds = RoundMemory(self.memory)
        self._positions = self.memory.spaces.positions
        self._is_individual = self.memory.options.reward == "individual"
        self._has_begun = False
        self._observations: dict[Any, Arrays] = {}  # read since the last move
        self._moved: set[Any] = set()  # in this round
        self._waiting: set[Any] = set()  # there when the round began, and yet to move in it
        self._paid: ByAgent = {}  # for the last move
        self._earned: ByAgent = {}  # since each agent's last move
        self._to_move: Any = None  # when rewards were last accounted for

    @property
    def rewards(self) -> ByAgent:
        self._settle()
        return self.env.rewards if self._is_individual else self._paid

    @property
    def _cumulative_rewards(self) -> ByAgent:
        self._settle()
        return self.env._cumulative_rewards if self._is_individual else self._earned

    @property
    def infos(self) -> ByAgent:
        infos: ByAgent = self.env.infos
        return self._with_signal_masks(infos) if self.memory.spaces.signals else infos

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        self._begin(seed)

    def _begin(self, seed: int | None = None) -> None:
        self.memory.spaces.check_agents(self.env.agents)
        self.rounds.reset(seed)
        self._has_begun = True
        self._observations, self._moved, self._waiting = {}, set(), set(self.env.agents)
        self._earned = {}
        self._pay(None, counts=False)

    def observe(self, agent: Hashable) -> Any:
        if (state := self.agent_state(agent)) is None:
            return None
        encoding = self._encoding(agent)
        return encoding.split(encoding.encode(state))[0]

    def agent_state(self, agent: Hashable) -> AgentState | None:
        """What `observe` encodes, as arrays of shape (1, width); None if there is nothing."""
        if (observation := self._observation(agent)) is None:
            return None
        self._settle()
        earned = self._earned.get(agent, 0)
        return self.rounds.agent_state(self._positions[agent], observation, earned)

    def step(self, action: Any) -> None:
        env = self.env
        if not self._has_begun or not (agents := env.agents):
            env.step(action)  # PettingZoo's own order check says what is wrong
            return
        self._settle()
        agent, was_last = env.agent_selection, len(agents) == 1
        moves = not self._is_done(agent)
        if moves:
            self._move(agent, action)
        else:
            env.step(action)
            if was_last and env.agents:  # a wrapper inside has begun the next episode
                self._begin()
                return
        self._waiting.discard(agent)
        self._observations = {}
        self._pay(agent, counts=moves)
        if self._moved and self._is_round_over():
            self.rounds.end_round()
            self._moved, self._waiting = set(), set(env.agents)

    def _move(self, agent: Hashable, action: Any) -> None:
        observation = self._observation(agent)
        if observation is None:
            raise ValueError(f"agent {agent!r} is to move, but its observation is None")
        position, earned = self._positions[agent], self._earned.get(agent, 0)
        turn = self.rounds.prepare(position, observation, action, earned, self.env)
        self.env.step(self.memory.spaces.of_agent[position].signals.bare_value(action))
        self.rounds.record(position, turn)
        self._moved.add(agent)

    def _observation(self, agent: Hashable) -> Arrays | None:
        if agent not in self._observations:
            self.memory.spaces.check_agents([agent])
            if not self._has_begun:
                raise RuntimeError(NOT_RUNNING)
            if (observation := self.env.observe(agent)) is None:
                return None
            position = self._positions[agent]
            self._observations[agent] = self.rounds.read_observation(position, observation)
        return self._observations[agent]

    def _is_done(self, agent: Hashable) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def _is_round_over(self) -> bool:
        if not self._waiting or not (agents := self.env.agents):
            return True
        if not self._is_done(turn := self.env.agent_selection):
            return turn in self._moved
        return all(agent not in agents or self._is_done(agent) for agent in self._waiting)

    def _pay(self, mover: Hashable, *, counts: bool) -> None:
        """Account for the environment's latest rewards, which only a real move earns."""
        if not self._needs_rewards:
            return
        rewards, to_move = self.env.rewards, self.env.agent_selection
        by_agent, paid = self._apply_reward_option(
            rewards if counts else dict.fromkeys(rewards, 0.0)
        )
        self._paid, earned = by_agent, {**self._earned, mover: 0.0}
        self._earned = {
            agent: earned.get(agent, 0.0) + amount
            for agent, amount in zip(self.memory.agents, paid.tolist())
            if agent in rewards
        }
        is_playing = to_move in self.env.agents and not self._is_done(to_move)
        self._to_move = to_move if is_playing else None

    def _settle(self) -> None:
        """Account for what a wrapper outside did in our place, such as punish an illegal move."""
        if not (self._has_begun and self._needs_rewards):
            return
        if self._to_move in self.env.agents and self._is_done(self._to_move):
            self._pay(self._to_move, counts=True)
        elif self.env.rewards.keys() != self._paid.keys():  # it has removed an agent
            self._pay(None, counts=False)
