"""Several policies in one game: who sits where, who hears whom, and who wins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from fsc_baselines.digests import digest
from fsc_baselines.policies.parameter_sharing import Masks
from fsc_baselines.policies.play import Act, uniform_player
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import BatchedMemory, JointMemory, JointState, Message, Options
from fsc_wrappers.spaces import Arrays, Regrouping


class Lineup:
    """Copy k plays the seating k, modulo their number. A seating names a player for each agent.

    Each player keeps its own memory of the same episodes, and a player of None plays uniformly.
    An agent sends what its own player was trained to send. To a listener that reads anything else,
    its slot is empty.
    """

    def __init__(self, players: Sequence[Policy | None], seatings: np.ndarray) -> None:
        self.players = players
        self.seatings = seatings  # (seatings, agents)

    def options(self, paid_as: Options) -> Options:
        """Those of copies that remember nothing, carry every player's signals, and pay alike."""
        signals = max(player.memory.spaces.signals for player in self.players if player)
        kept = {name: getattr(paid_as, name) for name in ("reward", "teams", "multi_agent")}
        return Options(window=0, share="none", encoding="dict", signals=signals, **kept)

    def seat(self, env: BatchedMemory, seed: int, greedy: Sequence[bool]) -> Act:
        """Seat the players in copies that are yet to be reset. Returns how they act together."""
        seats = self.seatings[np.arange(env.num_envs) % len(self.seatings)]
        acts = [
            self._follow(env, Policy(x.memory, x.actors, seed + at), seats, greedy[at])
            if x
            else uniform_player(env, seed + at)
            for at, x in enumerate(self.players)
        ]

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            each = zip(env.memory.spaces.partition, *[own(state, masks) for own in acts])
            return [
                tuple([np.choose(seats[:, agents, None], x) for x in zip(*arrays)])
                for agents, *arrays in each
            ]

        return act

    def _follow(self, env: BatchedMemory, player: Policy, seats: np.ndarray, greedy: bool) -> Act:
        is_read = np.array([_is_understood(player.memory, x) for x in self.players])
        audible = is_read[seats, np.arange(seats.shape[1])]
        tracker = env.follow(player.memory.options, None if audible.all() else audible)
        player.check(tracker.memory)
        ours, theirs = (x.memory.spaces for x in (env, tracker))
        there = Regrouping(ours.partition, theirs.partition)
        back = partial(
            theirs.converted, other=ours, regroup=Regrouping(theirs.partition, ours.partition)
        )

        def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
            filled = [
                (
                    np.ones((env.num_envs, len(x.agents), x.spaces.masks.width), bool)
                    if m is None
                    else m,
                )
                for x, m in zip(ours.groups, masks)
            ]
            flags = [
                x.spaces.signals.flags(x.spaces.signals.bare_flags(own, ours.signals))
                for x, (own,) in zip(theirs.groups, there(filled))
            ]
            return back(player.act_batch(tracker.state, flags, greedy=greedy))

        return act


def _is_understood(listener: JointMemory, sender: Policy | None) -> list[bool]:
    """For each agent, whether `sender` has it send all that `listener` reads of it."""
    if sender is None:  # a random player has no rule of its own
        return [True] * len(listener.agents)
    ours, theirs = listener.options.share, sender.memory.options.share
    if isinstance(ours, Message) and digest(ours) != digest(theirs):
        return [False] * len(listener.agents)
    pairs = (
        (x.of(agent).recorder.message for x in (listener, sender.memory))
        for agent in listener.agents
    )
    return [read.is_part_of(sent) for read, sent in pairs]


class Match(Lineup):
    """A policy takes each seat in turn, and `opponent` plays all the other agents.

    A seat is a team if the policy has `teams`, and otherwise one agent. The policy wins an episode
    if its agents' mean return is above the others'.
    """

    def __init__(self, policy: Policy, opponent: Policy | None, options: Options) -> None:
        memory = policy.memory
        alone = [[position] for position in range(len(memory.agents))]
        seats = alone if options.teams is None else memory.topology.teams
        if len(seats) < 2:
            raise ValueError("an opponent needs a game with at least two agents or teams")
        if options.teams is None and options.reward != "individual":
            raise ValueError(
                "every agent is paid the same, so no one can win: give teams or reward"
            )
        seatings = np.ones((len(seats), len(memory.agents)), np.int64)
        for seating, positions in zip(seatings, seats):
            seating[positions] = 0
        super().__init__([policy, opponent], seatings)
        self._returns: list[np.ndarray] = []  # NaN where the opponent sat
        self._margins: list[np.ndarray] = []

    def add(self, copies: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Count some episodes, given (episodes, agents) returns. Returns the policy's in each."""
        is_own = self.seatings[copies % len(self.seatings)] == 0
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
