"""A Gymnasium `VectorEnv` on a few worker processes; `AsyncVectorEnv` takes one for each copy."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from fsc_wrappers.vector.simulator import build_copies
from fsc_wrappers.vector.workers import Workers

_SHOWN = ("observation_space", "action_space", "metadata", "render_mode")


class WorkerVectorEnv(SyncVectorEnv):
    """`SyncVectorEnv` over stand-ins, whose real steps the workers take all at once beforehand."""

    def __init__(
        self, build: Callable[[], Any], num_envs: int, workers: int, autoreset_mode: Any
    ) -> None:
        self._workers = pool = Workers(partial(_Share, build), num_envs, workers)
        self._stand_ins = [
            _StandIn(pool, worker, row)
            for worker, share in enumerate(pool.shares)
            for row in range(len(share))
        ]
        builders = [partial(self._stand_ins.__getitem__, row) for row in range(num_envs)]
        super().__init__(builders, autoreset_mode=autoreset_mode)

    def step(self, actions: Any) -> Any:
        rows = list(zip(iterate(self.action_space, actions), self._stand_ins, strict=True))
        is_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        requests = {
            worker: (
                [(action, env.has_ended) for action, env in rows[x.start : x.stop]],
                is_same_step,
            )
            for worker, x in enumerate(self._workers.shares)
        }
        shares = self._workers.call(_Share.step, requests)
        for env, results in zip(self._stand_ins, (row for share in shares for row in share)):
            env.ready = results
        return super().step(actions)

    def close_extras(self, **settings: Any) -> None:
        if hasattr(self, "_workers"):
            self._workers.close()


class _Share:
    """The environments of one worker."""

    def __init__(self, build: Callable[[], Any], count: int) -> None:
        self._envs = build_copies(build, count)

    def step(self, rows: list[tuple[Any, bool]], is_same_step: bool) -> list[list[Any]]:
        """For each row, the results of the calls that `SyncVectorEnv.step` is about to make."""
        results = []
        for env, (action, has_ended) in zip(self._envs, rows):
            calls: list[Any] = [env.reset() if has_ended else env.step(action)]
            if is_same_step and any(calls[0][2:4]):
                calls = [copy.deepcopy(calls[0]), env.reset()]
            results.append(calls)
        return results

    def call(self, row: int, name: str, arguments: Any, settings: Any) -> Any:
        found = self._envs[row].get_wrapper_attr(name)
        return found(*arguments, **settings) if callable(found) else found

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _StandIn(gymnasium.Env[Any, Any]):
    def __init__(self, workers: Workers, worker: int, row: int) -> None:
        self._address = workers, worker, row
        self.ready: list[Any] = []
        self.has_ended = False
        for name in _SHOWN:
            setattr(self, name, self._call(name))

    def _call(self, name: str, /, *arguments: Any, **settings: Any) -> Any:
        workers, worker, row = self._address
        return workers.call(_Share.call, {worker: (row, name, arguments, settings)})[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.has_ended = False
        return self.ready.pop() if self.ready else self._call("reset", seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = self.ready.pop(0)
        self.has_ended = any(result[2:4])
        return result

    def render(self) -> Any:
        return self._call("render")

    def get_wrapper_attr(self, name: str) -> Any:
        return partial(self._call, name)  # the vector calls whatever can be called

    def set_wrapper_attr(self, name: str, value: Any, **settings: Any) -> Any:
        return self._call("set_wrapper_attr", name, value, **settings)
