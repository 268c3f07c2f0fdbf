"""Collects rewards and ends of episodes, for any learner."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from fsc_baselines.algos.episodes import EpisodeLog
from fsc_baselines.algos.offsets import RewardOffsets
from fsc_baselines.algos.task import Task
from fsc_baselines.policies.play import Act, play
from fsc_baselines.snapshots import Snapshot, pack_json, under, unpack_json, within
from fsc_wrappers import JointState, Transition

_DROPPED = JointState([], ())


class Rollout(NamedTuple):
    """Some steps of every copy. Arrays have shape (steps, copies, agents).

    An agent's return runs to the end of the episode, also over steps in which it does not act.
    """

    rewards: np.ndarray
    acted: np.ndarray
    acts_next: np.ndarray  # it acts at the next step of the same episode
    is_cut: np.ndarray  # by a time limit, so the return goes on from the state reached
    continues: np.ndarray  # the next step adds to the same return
    times: np.ndarray  # (steps + 1, copies): the step of the episode
    cut_states: dict[int, Transition]  # each step at which anyone was cut
    teams: np.ndarray | None  # (agents,): the team of each, if teams share their rewards
    waiting: np.ndarray | None = None  # (copies, agents): who has a turn to come, at the end

    def owed_values(self, values: np.ndarray, next_values: np.ndarray) -> np.ndarray | None:
        """What an agent that does not act next is still to earn, where the rollout stops short.

        One that waits for its turn is taken to be worth what it was at its last move, and one
        that has left what its teammates are. The result is None if nothing is owed.
        """
        owed = None
        if self.teams is not None and not (has_value := self.acts_next | self.is_cut).all():
            is_member = (self.teams[:, None] == np.unique(self.teams)).astype(float)
            means = ((next_values * has_value) @ is_member) / np.maximum(has_value @ is_member, 1)
            is_last = ~self.continues
            is_last[-1] = True
            owed = (means @ is_member.T) * (is_last & ~has_value)
        if self.waiting is not None:
            owed = np.zeros(values.shape) if owed is None else owed
            last_moves = len(values) - 1 - self.acted[::-1].argmax(axis=0)
            own = np.take_along_axis(values, last_moves[None], axis=0)[0]
            owed[-1] = np.where(self.waiting, own, owed[-1])
        return owed


class Collector:
    """Plays a task's copies on from one rollout to the next. `rng` is the learner's stream."""

    def __init__(self, task: Task, seed: int) -> None:
        self._task = task
        self.rng = np.random.default_rng([seed, 1])
        self.offsets = RewardOffsets(len(task.env.memory.agents))
        self._log = EpisodeLog(task.env.num_envs, len(task.env.memory.agents))
        task.env.reset(seed)

    def collect(self, act: Act, length: int) -> tuple[Rollout, int, np.ndarray]:
        """Play `length` steps. Returns them, and then what `EpisodeLog.add` does."""
        env, transitions, began = self._task.env, [], []
        for _, steps, _, transition in islice(play(env, act), length):
            if not np.count_nonzero(transition.truncated):  # images would fill the memory
                transition = transition._replace(next_state=_DROPPED, global_state=None)
            transitions.append(transition)
            began.append(steps)
        rewards = np.array([x.rewards for x in transitions], np.float64)
        times = np.array([*began, env.steps])
        ended = np.broadcast_to(times[1:, :, None] == 0, rewards.shape)
        acted, acts_next, is_cut = np.ones(rewards.shape, bool), ~ended, np.zeros_like(ended)
        has_teams = env.memory.options.reward != "individual"
        cut_states = {}
        for t, transition in enumerate(transitions):
            if transition.acted is not None:
                acted[t] = transition.acted
            if transition.playing is not None:
                acts_next[t] &= transition.playing
            if transition.next_state is not _DROPPED:
                is_early = times[t, :, None] + 1 != (self._task.horizon or 0)
                # An agent that is cut from a team's episode has left it, and still shares its pay.
                stops = ended[t] if has_teams else ~acts_next[t]
                is_cut[t] = transition.truncated & ~transition.terminated & is_early & stops
                is_cut[t] &= acted[t] | env.env.takes_turns
                if is_cut[t].any():
                    cut_states[t] = transition
        rewards = self.offsets.subtract(rewards, times, bool(acted.all()))
        teams = env.memory.topology.team_of if has_teams else None
        flags = acted, acts_next, is_cut, ~(ended | is_cut)
        waiting = _waiting(transitions, acted, acts_next | ended) if env.env.takes_turns else None
        rollout = Rollout(rewards, *flags, times, cut_states, teams, waiting)
        return rollout, *self._log.add(transitions)

    def snapshot(self) -> Snapshot:
        arrays = {"rng": pack_json(self.rng.bit_generator.state)}
        if running := self._task.env.snapshot():
            arrays |= under("env", running) | under("log", vars(self._log))
        return arrays | under("offsets", self.offsets.snapshot())

    def restore(self, arrays: Snapshot) -> None:
        """Resume the episodes in progress if they were saved, and otherwise begin new ones."""
        self.rng.bit_generator.state = unpack_json(arrays["rng"])
        self.offsets.restore(within("offsets", arrays))
        if running := within("env", arrays):
            self._task.env.restore(running)
            self._log.finished, self._log.sums = arrays["log/finished"].copy(), arrays["log/sums"]
        else:
            self._task.env.reset(int(self.rng.integers(2**31)))


def _waiting(
    transitions: list[Transition], acted: np.ndarray, stops_waiting: np.ndarray
) -> np.ndarray:
    """Who has moved in a rollout, and at its end still waits for its next turn."""
    waiting = np.zeros(acted.shape[1:], bool)
    for transition, moved, stops in zip(transitions, acted, stops_waiting):
        waiting = (waiting | moved) & ~(transition.terminated | transition.truncated | stops)
    return waiting
