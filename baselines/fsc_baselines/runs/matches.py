"""A policy against an opponent: who sits where, and who wins."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fsc_baselines.policies.parameter_sharing import Masks
from fsc_baselines.policies.play import Act, uniform_player
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import BatchedMemory, JointMemory, JointState
from fsc_wrappers.spaces import Arrays, Regrouping


class Match:
    """Copy k gives seat k, modulo their number, to the policy, and all others to `opponent`.

    A seat is a team if the policy has `teams`, and otherwise one agent. The policy wins an episode
    if its agents' mean return is above the others'. An opponent of None plays uniformly.
    """

    def __init__(self, opponent: Policy | None) -> None:
        self._opponent = opponent
        self._is_own = np.zeros((0, 0), bool)  # (copies, agents)
        self._returns: list[np.ndarray] = []  # NaN where the opponent sat
        self._margins: list[np.ndarray] = []

    def seats(self, memory: JointMemory) -> list[list[int]]:
        """The positions of the agents in each seat."""
        alone = [[position] for position in range(len(memory.agents))]
        seats = alone if memory.options.teams is None else memory.topology.teams
        if len(seats) < 2:
            raise ValueError("an opponent needs a game with at least two agents or teams")
        if memory.options.teams is None and memory.options.reward != "individual":
            raise ValueError(
                "every agent is paid the same, so no one can win: give teams or reward"
            )
        return seats

    def seat(self, env: BatchedMemory, own: Act, seed: int) -> Act:
        """Seat the players in copies that are yet to be reset. Returns how they act together."""
        seats, partition = self.seats(env.memory), env.memory.spaces.partition
        self._is_own = np.zeros((env.num_envs, len(env.memory.agents)), bool)
        for number, positions in enumerate(seats):
            self._is_own[number :: len(seats), positions] = True
        other = uniform_player(env, seed) if self._opponent is None else self._rival(env, seed)

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            return [
                tuple([np.where(self._is_own[:, agents, None], *pair) for pair in zip(*arrays)])
                for agents, *arrays in zip(partition, own(state, masks), other(state, masks))
            ]

        return act

    def _rival(self, env: BatchedMemory, seed: int) -> Act:
        """The opponent, with a memory of its own."""
        assert self._opponent is not None
        player = Policy(self._opponent.memory, self._opponent.actors, seed)
        tracker = env.follow(player.memory.options)
        player.check(tracker.memory)
        ours, theirs = (x.memory.spaces for x in (env, tracker))
        there = Regrouping(ours.partition, theirs.partition)
        back = Regrouping(theirs.partition, ours.partition)

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            filled = [
                (
                    np.ones((env.num_envs, len(x.agents), x.spaces.masks.width), bool)
                    if m is None
                    else m,
                )
                for x, m in zip(ours.groups, masks)
            ]
            return back(player.act_batch(tracker.state, [flags for (flags,) in there(filled)]))

        return act

    def add(self, copies: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Count some episodes, given (episodes, agents) returns. Returns the policy's in each."""
        is_own = self._is_own[copies]
        own = returns.mean(axis=1, where=is_own)
        self._margins.append(own - returns.mean(axis=1, where=~is_own))
        self._returns.append(np.where(is_own, returns, np.nan))
        return np.asarray(own)

    def rates(self) -> dict[str, float]:
        """The shares of the episodes that the policy won, drew and lost."""
        signs = np.sign(np.concatenate(self._margins))
        outcomes = {"win_rate": 1, "draw_rate": 0, "loss_rate": -1}
        return {name: float((signs == sign).mean()) for name, sign in outcomes.items()}

    def agent_returns(self) -> tuple[list[float], list[float | None]]:
        """The policy's mean return as each agent, and its standard error."""
        columns = [x[~np.isnan(x)] for x in np.concatenate(self._returns).T]
        errors = [float(x.std(ddof=1) / len(x) ** 0.5) if len(x) > 1 else None for x in columns]
        return [float(x.mean()) for x in columns], errors
