"""Copies of any environment, shared among worker processes."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, seeds_for
from fsc_wrappers.vector.workers import Workers


class WorkerCopies(BatchedEnv):
    """Each worker runs `share(count)`, a `BatchedEnv` of that many of the copies."""

    def __init__(
        self, share: Callable[[int], BatchedEnv], num_envs: int, spaces: JointSpaces, workers: int
    ) -> None:
        self.num_envs = num_envs
        self.spaces = spaces
        self._workers = Workers(share, num_envs, workers)
        self._shares = self._workers.shares
        self._sizes = list(map(len, self._shares))
        kept = attrgetter("render_mode", "takes_turns")
        ((self.render_mode, self.takes_turns),) = self._workers.call(kept, {0: ()})
        self._start_up = float(sum(self._on_all(_cpu_seconds)))  # imports, which are not counted
        self._seconds = 0.0

    def _on_all(self, method: Callable[..., Any]) -> list[Any]:
        return self._workers.call(method, dict.fromkeys(range(len(self._shares)), ()))

    def _places(self, rows: Sequence[int]) -> dict[int, list[int]]:
        """For each worker that holds any of `rows`, where they stand in `rows`."""
        each = ([at for at, row in enumerate(rows) if row in share] for share in self._shares)
        return {worker: places for worker, places in enumerate(each) if places}

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        chosen = np.arange(self.num_envs) if rows is None else rows
        seeds, places = seeds_for(seed, len(chosen)), self._places(chosen.tolist())
        arguments = {
            worker: (
                chosen[own] - self._shares[worker].start,
                [seeds[at] for at in own],
                options and [options[at] for at in own],
            )
            for worker, own in places.items()
        }
        observations, playing, infos = zip(*self._workers.call(_reset, arguments))
        sizes = list(map(len, places.values()))
        return Start(_join(observations), _join_flags(playing, sizes), list(chain(*infos)))

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        arguments = {
            worker: ([tuple(x[share.start : share.stop] for x in arrays) for arrays in actions],)
            for worker, share in enumerate(self._shares)
        }
        steps = self._workers.call(_step, arguments)
        observations, playing, infos, rewards, rewarded, terminated, truncated, ended = zip(*steps)
        return Timestep(
            _join(observations),
            _join_flags(playing, self._sizes),
            list(chain(*infos)),
            np.concatenate(rewards),
            _join_flags(rewarded, self._sizes),
            np.concatenate(terminated),
            np.concatenate(truncated),
            np.concatenate([rows + share.start for rows, share in zip(ended, self._shares)]),
        )

    def action_masks(self) -> list[np.ndarray | None]:
        return [
            _join_flags(x, self._sizes) for x in zip(*self._on_all(methodcaller("action_masks")))
        ]

    def global_state(self) -> np.ndarray | None:
        states = self._on_all(methodcaller("global_state"))
        return None if any(state is None for state in states) else np.concatenate(states)

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        arguments = {
            worker: (function, [rows[at] - self._shares[worker].start for at in own])
            for worker, own in self._places(rows).items()
        }
        return list(chain(*self._workers.call(_visit, arguments)))

    def render(self) -> list[Any]:
        return list(chain(*self._on_all(methodcaller("render"))))

    def worker_seconds(self) -> float:
        if self._workers.close.alive:
            self._seconds = sum(self._on_all(_cpu_seconds)) - self._start_up
        return self._seconds

    def close(self) -> None:
        self._workers.close()


def _step(copies: BatchedEnv, actions: Sequence[Arrays]) -> Timestep:
    return copies.step(actions)


def _visit(copies: BatchedEnv, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
    return copies.visit(function, rows)


def _cpu_seconds(copies: BatchedEnv) -> float:
    return time.process_time()


def _reset(copies: BatchedEnv, rows: np.ndarray, seeds: list[int | None], options: Any) -> Start:
    if seeds[0] is not None:  # no code of the user's could seed a worker's own `random`
        random.seed(seeds[0])
    return copies.reset(rows, seeds, options)


def _join(shares: Sequence[Sequence[Arrays]]) -> list[Arrays]:
    return [tuple(map(np.concatenate, zip(*group))) for group in zip(*shares)]


def _join_flags(shares: Sequence[np.ndarray | None], sizes: list[int]) -> np.ndarray | None:
    """Each worker's flags as one array, where None stands for all True."""
    given = next((flags for flags in shares if flags is not None), None)
    if given is None:
        return None
    each = zip(shares, sizes)
    return np.concatenate(
        [np.ones((n, *given.shape[1:]), bool) if x is None else x for x, n in each]
    )
