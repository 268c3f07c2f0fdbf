"""A `BatchedEnv` with its agents' memory: what every vector API and every learner steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.memory.options import Options
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, seeds_for
from fsc_wrappers.vector.tracking import STOPPED, Tracker, TurnTracker
from fsc_wrappers.wrappers.base import NOT_RUNNING


class Transition(NamedTuple):
    """What one step of a `BatchedMemory` gave, before any restart.

    Args:
        next_state: What the agents then knew.
        rewards: Shape (copies, agents), with the `reward` option applied. A team's reward is also
            paid to those of its agents that are not playing.
        terminated: Shape (copies, agents).
        truncated: Shape (copies, agents).
        acted: Who acted, of shape (copies, agents); None if everyone did.
        playing: Likewise, who must act next, unless the episode is over.
        infos: For each copy, by agent; None if the environment has none.
        ended: The numbers of the copies whose episode is over.
        returns: Their agents' undiscounted returns, of shape (len(ended), agents).
        lengths: Their episodes' numbers of steps.
        global_state: The environment's, if the `BatchedMemory` `keeps_global_state`.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make_batched("mabc", 3, horizon=1)
    >>> env.reset(seed=0)
    >>> env.step([(np.zeros((3, 2, 1), int),)]).lengths
    array([1, 1, 1])
    """

    next_state: JointState
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    acted: np.ndarray | None
    playing: np.ndarray | None
    infos: list[ByAgent] | None
    ended: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    global_state: np.ndarray | None = None


class BatchedMemory:
    """Steps copies of an environment and the memory of their agents together.

    `state`, `playing` (None if everyone is), `infos` and `steps` describe the episodes now running.
    Set `keeps_global_state` for transitions to hold the state that they reached.

    Args:
        env: The copies.
        memory: A memory with the same groups of agents.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make_batched("mabc", 4, window=1)
    >>> env.reset(seed=0)
    >>> transition = env.step([(np.ones((4, 2, 1), int),)])  # for each group: copies, agents, width
    >>> [array.shape for array in env.memory.information_states(env.state)[0]][:2]
    [(4, 2, 1), (4, 2, 1)]
    """

    def __init__(self, env: BatchedEnv, memory: JointMemory) -> None:
        self.env = env
        self.memory = memory
        self.num_envs = env.num_envs
        self.keeps_global_state = False
        self._adds_signals = memory.spaces.signals != env.spaces.signals
        self._trackers: list[Tracker] = []
        self._track(memory)
        self.state = STOPPED
        self.playing: np.ndarray | None = None
        self.infos: list[ByAgent] | None = None
        self.steps = np.zeros(self.num_envs, np.int64)
        self._returns = np.zeros((self.num_envs, len(memory.agents)))

    def _track(self, memory: JointMemory) -> Tracker:
        first = sum(len(x.memory.groups) for x in self._trackers)
        own = self.memory.spaces
        tracker = TurnTracker(memory, first) if self.env.takes_turns else Tracker(memory, own)
        self._trackers.append(tracker)
        return tracker

    def follow(self, options: Options, audible: np.ndarray | None = None) -> Tracker:
        """Let a second memory follow the same episodes, from the next reset of every copy.

        Args:
            options: What it remembers and hears.
            audible: Shape (copies, agents). It hears only these agents. None is all True.

        Returns:
            An object with that `memory`, and its `state` now.
        """
        self.state = STOPPED
        if self.env.takes_turns:
            self.env.add_memory(options, audible)  # type: ignore[attr-defined]
        tracker = self._track(self.memory.with_options(options))
        tracker.audible = audible
        return tracker

    def reset(
        self,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        """Begin new episodes. The arguments are those of `BatchedEnv.reset`."""
        state, self.state = self.state, STOPPED
        if not state.groups and rows is not None:
            raise RuntimeError(NOT_RUNNING)
        observations, playing, infos = self.env.reset(rows, seed, options)
        seeds = None
        if seed is not None and any(tracker.memory.is_lossy for tracker in self._trackers):
            seeds = seeds_for(seed, self.num_envs if rows is None else len(rows))
        if rows is None or len(rows) == self.num_envs:
            for tracker in self._trackers:
                tracker.begin(observations, seeds)
            self.state, self.playing, self.infos = self._trackers[0].state, playing, infos
            self.steps, self._returns = np.zeros_like(self.steps), np.zeros_like(self._returns)
            return
        for tracker in self._trackers:
            tracker.restart(rows, observations, seeds)
        self.state, self.steps = self._trackers[0].state, self.steps.copy()
        self.steps[rows], self._returns[rows] = 0, 0.0
        if self.playing is not None or playing is not None:
            now = (
                np.ones(self._returns.shape, bool) if self.playing is None else self.playing.copy()
            )
            now[rows] = True if playing is None else playing
            self.playing = None if now.all() else now
        if self.infos is not None and infos is not None:
            self.infos = list(self.infos)
            for row, info in zip(rows.tolist(), infos):
                self.infos[row] = info

    def step(self, actions: Sequence[Arrays], *, restart: bool = True) -> Transition:
        """Play one joint step.

        Args:
            actions: As `BatchedEnv.step` takes them, with any signal as the last discrete column.
            restart: Whether a copy whose episode ends begins the next by itself: at once, or
                where the environment `restarts_late`, after sitting out one step. If not, it must
                be reset.
        """
        if not self.state.groups:
            raise RuntimeError(NOT_RUNNING)
        for tracker in self._trackers:
            tracker.look(self.env, self.playing)
        bare, groups = actions, self.memory.spaces.groups
        if self._adds_signals:
            bare = [x.spaces.signals.split(arrays)[0] for x, arrays in zip(groups, actions)]
        # If this fails some copies have stepped and others not, so only a reset can follow.
        self.state, acted = STOPPED, self.playing
        recorded = acted if self.env.alive is None else self.env.alive
        _, playing, infos, _, _, *flags, ended = timestep = self.env.step(bare)
        rewards, *_ = [tracker.advance(actions, timestep, recorded) for tracker in self._trackers]
        self.state = state = self._trackers[0].state
        reached = self.env.global_state() if self.keeps_global_state else None
        self.playing, self.infos = playing, infos
        self.steps = self.steps + 1
        self._returns = self._returns + rewards
        totals = self._returns.take(ended, axis=0), self.steps.take(ended), reached
        restarting = ended
        if self.env.restarts_late:
            self.steps[ended] = 0
            restarting = ended[:0] if acted is None else np.flatnonzero(~acted.any(axis=1))
        if restart and len(restarting):
            self.reset(rows=restarting)
        return Transition(state, rewards, flags[0], flags[1], acted, playing, infos, ended, *totals)

    def action_masks(self, checked: bool = True) -> list[np.ndarray | None]:
        """`BatchedEnv.action_masks`, with any signals. If `checked`, each must allow an action."""
        by_group, groups = self.env.action_masks(), self.memory.spaces.groups
        if self._adds_signals:
            by_group = [x.spaces.signals.flags(masks) for x, masks in zip(groups, by_group)]
        for group, masks in zip(groups, by_group):
            if checked and masks is not None:
                group.spaces.masks.check(masks.reshape(-1, masks.shape[-1]), group.agents)
        return by_group

    def snapshot(self) -> dict[str, np.ndarray]:
        """The episodes in progress as named arrays; empty if the environment cannot save them."""
        saved = {f"env/{name}": array for name, array in self.env.snapshot().items()}
        state = {f"state/{number}": array for number, array in enumerate(_arrays(self.state))}
        return saved and {**saved, **state, "steps": self.steps, "returns": self._returns}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Go on from the `arrays` of a `snapshot` that was not empty, after any `reset`."""
        self.env.restore(
            {x.removeprefix("env/"): arrays[x] for x in arrays if x.startswith("env/")}
        )
        self.steps, self._returns = arrays["steps"], arrays["returns"].copy()
        saved = (arrays[f"state/{number}"] for number in range(len(arrays)))

        def refill(part: Arrays) -> Arrays:
            return tuple([next(saved) for _ in part])

        groups = [AgentState(*[refill(part) for part in group]) for group in self.state.groups]
        queue = tuple([*map(refill, inboxes)] for inboxes in self.state.queue)
        key = None if self.state.key is None else next(saved)
        self.state = self._trackers[0].state = JointState(groups, queue, key)

    def close(self) -> None:
        """Release the environments."""
        self.env.close()


def _arrays(state: JointState) -> Iterator[np.ndarray]:
    yield from (x for parts in (*state.groups, *state.queue) for part in parts for x in part)
    yield from [] if state.key is None else [state.key]
