"""Copies of any environment, shared among worker processes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import Team
from fsc_wrappers.vector.env_simulator import EnvSimulator
from fsc_wrappers.vector.simulator import Move, Start, seeds_for
from fsc_wrappers.vector.workers import Workers


class WorkerSimulator:
    """Each worker runs an `EnvSimulator` over its share. The memories stay in this process."""

    def __init__(
        self, build: Callable[[], Any], num_envs: int, options: Options, workers: int
    ) -> None:
        check_count("num_envs", num_envs, least=1)
        self.num_envs = num_envs
        self._workers = Workers(partial(EnvSimulator, build, options=options), num_envs, workers)
        self._shares = self._workers.shares
        try:
            ((*spaces, self.render_mode),) = self._workers.call(_introduce, {0: ()})
            self.team = Team(spaces[0], spaces[1], options)
            self.team.check_copies(num_envs)
        except BaseException:
            self.close()
            raise

    def _call(self, function: Callable[..., Any], arguments: Callable[[slice], Any]) -> list[Any]:
        each = (arguments(slice(share.start, share.stop)) for share in self._shares)
        return self._workers.call(function, dict(enumerate(each)))

    def reset(self, seed: int | None, options: Sequence[Any] | None = None) -> Start:
        seeds = seeds_for(seed, self.num_envs)
        starts = self._call(
            EnvSimulator.restart,
            lambda rows: (range(rows.stop - rows.start), seeds[rows], options and options[rows]),
        )
        return self._join_starts(starts)

    def step(self, actions: Sequence[Planes]) -> Move:
        moves: list[Move] = self._call(
            EnvSimulator.step, lambda rows: ([tuple(x[rows] for x in each) for each in actions],)
        )
        sights, rewards, paid, terminated, truncated, playing, infos, ended, starts = zip(*moves)
        sizes = list(map(len, self._shares))
        restarts = [start for start in starts if start is not None]
        return Move(
            _join_sights(sights),
            np.concatenate(rewards),
            self._join_flags(paid, sizes),
            np.concatenate(terminated),
            np.concatenate(truncated),
            self._join_flags(playing, sizes),
            list(chain(*infos)),
            np.concatenate([rows + share.start for rows, share in zip(ended, self._shares)]),
            self._join_starts(restarts) if restarts else None,
        )

    def _join_starts(self, starts: list[Start]) -> Start:
        sights, playing, infos = zip(*starts)
        flags = self._join_flags(playing, list(map(len, infos)))
        return Start(_join_sights(sights), flags, list(chain(*infos)))

    def _join_flags(self, flags: Sequence[Any], sizes: list[int]) -> np.ndarray | None:
        if all(part is None for part in flags):
            return None
        agents = len(self.team.agents)
        return np.concatenate(
            [np.ones((size, agents), bool) if x is None else x for x, size in zip(flags, sizes)]
        )

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        arguments = {
            worker: (function, own)
            for worker, share in enumerate(self._shares)
            if (own := [row - share.start for row in rows if row in share])
        }
        return list(chain(*self._workers.call(EnvSimulator.visit, arguments)))

    def render(self) -> list[Any]:
        return list(chain(*self._call(EnvSimulator.render, lambda _: ())))

    def close(self) -> None:
        self._workers.close()


def _introduce(simulator: EnvSimulator) -> tuple[Any, Any, str | None]:
    return simulator.team.observation_spaces, simulator.team.action_spaces, simulator.render_mode


def _join_sights(shares: Sequence[list[Planes]]) -> list[Planes]:
    return [tuple(map(np.concatenate, zip(*group))) for group in zip(*shares)]
