"""Collects experience, and reduces it to distinct information states and samples of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fsc_baselines.learners.log import Log
from fsc_baselines.learners.task import Task, check_rewards
from fsc_baselines.policies.distinct import distinct, row_keys
from fsc_baselines.policies.distribution import Draws
from fsc_baselines.policies.neural import NeuralActor
from fsc_baselines.policies.policy import rows_of, seat_together
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.team import TeamState


class Seat(NamedTuple):
    """The agents that one actor plays: a slice of one group."""

    actor: NeuralActor
    group: int
    members: slice


class Experience(NamedTuple):
    """One actor's batch. A *visit* is a state at a step. Those that were acted in come first."""

    symbols: np.ndarray  # of each distinct state
    numbers: np.ndarray
    masks: np.ndarray | None
    states: np.ndarray  # for each visit, its distinct state
    times: np.ndarray  # and its step of the episode
    draws: Draws
    rewards: np.ndarray  # this and the rest: (steps, streams)
    reached: np.ndarray  # the visit that each step led to
    discounts: np.ndarray
    continues: np.ndarray
    acted: np.ndarray


class _Tape:
    """What one seat saw and did."""

    def __init__(self, seat: Seat, task: Task) -> None:
        self.seat = seat
        self._task = task
        self._group = task.copies.team.groups[seat.group]
        self._agents = self._group.positions[seat.members]
        self._visits: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._masks: list[np.ndarray | None] = []
        self._draws: list[Draws] = []

    def _read(self, state: TeamState, copies: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        planes = self._group.planes(state.groups[self.seat.group])
        symbols, numbers = self.seat.actor.reader.split(
            tuple([plane[copies, self.seat.members] for plane in planes])
        )
        if numbers.size and not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).all(axis=1).argmin())
            agent = self._group.agents[self.seat.members][row % len(self._agents)]
            raise ValueError(f"agent {agent!r}: the environment gave a NaN or infinite observation")
        return symbols, numbers

    def visit(self, state: TeamState, times: np.ndarray, copies: slice | np.ndarray) -> None:
        self._visits.append((*self._read(state, copies), times[copies].repeat(len(self._agents))))

    def act(self, masks: np.ndarray | None, rng: np.random.Generator) -> Planes:
        """Sample actions in the latest visit."""
        actor = self.seat.actor
        masks = None if masks is None else rows_of(masks, self.seat.members)
        parameters = actor.parameters(actor.reader.inputs(*self._visits[-1][:2]), masks)
        self._masks.append(masks)
        self._draws.append(actor.distribution.sample(parameters, rng, greedy=False))
        return actor.distribution.planes(self._draws[-1])

    def finish(self, log: Log) -> Experience:
        steps, streams = len(self._draws), self._task.copies.num_envs * len(self._agents)
        rewards, acted, continues, is_cut = (
            table[:, :, self._agents].reshape(steps, streams)
            for table in (log.rewards, log.acted, log.continues, log.is_cut)
        )
        reached = np.arange(streams, (steps + 1) * streams).reshape(steps, streams)
        visits = (steps + 1) * streams
        for t, state, times in log.cuts:
            copies = np.flatnonzero(is_cut[t].reshape(-1, len(self._agents)).any(axis=1))
            if len(copies):
                self.visit(state, times, copies)
                added = np.arange(visits, visits + len(copies) * len(self._agents))
                visits += len(added)
                ahead = reached[t].reshape(-1, len(self._agents))
                is_own = is_cut[t].reshape(ahead.shape)[copies]
                ahead[copies] = np.where(is_own, added.reshape(is_own.shape), ahead[copies])
        symbols, numbers, times = map(np.concatenate, zip(*self._visits))
        masks = self._joined_masks(visits, streams)
        states = np.arange(visits)
        if not numbers.shape[1]:
            firsts, states = distinct(
                row_keys(symbols if masks is None else np.hstack([symbols, masks]))
            )
            symbols, numbers = symbols[firsts], numbers[firsts]
            masks = None if masks is None else masks[firsts]
        draws = Draws._make(np.concatenate(parts, axis=1) for parts in zip(*self._draws))
        discounts = np.float32(self._task.gamma) * np.logical_or(continues, is_cut)
        return Experience(
            symbols, numbers, masks, states, times, draws, rewards, reached, discounts, continues,
            acted,
        )  # fmt: skip

    def _joined_masks(self, visits: int, streams: int) -> np.ndarray | None:
        given = [(t, masks) for t, masks in enumerate(self._masks) if masks is not None]
        if not given:
            return None
        joined = np.ones((visits, given[0][1].shape[1]), bool)
        for t, masks in given:
            joined[t * streams : (t + 1) * streams] = masks
        return joined


def collect(
    task: Task, seats: list[Seat], steps: int, rng: np.random.Generator
) -> tuple[list[Experience], dict[str, float | str]]:
    """Play `steps` steps in every copy. Returns each seat's batch, and the episodes that ended."""
    copies = task.copies
    tapes = [_Tape(seat, task) for seat in seats]
    by_group = [[x for x in tapes if x.seat.group == n] for n in range(len(copies.team.groups))]
    log = Log(task, steps)
    for t in range(steps + 1):
        times = copies.steps
        for tape in tapes:
            tape.visit(copies.state, times, slice(None))
        if t < steps:
            actions = []
            for number, group_tapes in enumerate(by_group):
                masks = copies.masks(number)
                chosen = [tape.act(masks, rng) for tape in group_tapes]
                actions.append(seat_together(chosen, copies.num_envs))
            log.add(t, copies.step(actions), times)
    check_rewards(log.rewards, copies.team.agents)
    return [tape.finish(log) for tape in tapes], log.episodes()
