"""The environment of a run, as it is named, stored and built."""

from __future__ import annotations

import copy
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fsc_wrappers import BatchedGame, Options
from fsc_wrappers.games.catalog import is_game, is_problem_file, load_game
from fsc_wrappers.vector.copies import Copies, make_copies
from fsc_wrappers.wrappers.common import layers


@dataclass(frozen=True)
class Environment:
    """`source` is whatever `fsc_wrappers.make` takes; `kwargs` go to it."""

    source: Any
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    horizon: int | None = None

    @property
    def name(self) -> str:
        """A short name, for folders and reports."""
        if isinstance(self.source, str | os.PathLike):
            return Path(self.source).name if is_problem_file(self.source) else str(self.source)
        named = getattr(self.source, "game", self.source)
        return str(getattr(named, "name", getattr(named, "__name__", type(named).__name__)))

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments of `fsc_wrappers.make_env`."""
        return {**self.kwargs, **({} if self.horizon is None else {"horizon": self.horizon})}

    def game(self) -> BatchedGame | None:
        """The batched game, if the environment is one."""
        return load_game(self.source, **self.settings) if is_game(self.source) else None

    def describe(self) -> dict[str, Any]:
        """As JSON. The source is None if it was a Python object, or took any as arguments."""
        source = os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None
        if source is not None and is_problem_file(source):
            source = str(Path(source).resolve())
        try:
            kwargs = json.loads(json.dumps(self.kwargs))
        except TypeError:
            source, kwargs = None, {}
        return {"name": self.name, "source": source, "kwargs": kwargs, "horizon": self.horizon}

    @classmethod
    def from_description(cls, described: Mapping[str, Any]) -> Environment:
        """Undo `describe`."""
        if described["source"] is None:
            raise ValueError(
                f"the run's environment, {described['name']}, was a Python object and is not "
                "stored: give it again"
            )
        return cls(described["source"], described["kwargs"], described["horizon"])


class EnvFactory:
    """Makes copies of an environment in episodes of bounded length.

    `horizon` is where an episode truly ends, if that is known. An endless discounted game is cut
    off, by a time limit, where its discount, or the `discount` given, has fallen to 1%.
    """

    def __init__(self, environment: Environment, discount: float | None = None) -> None:
        self.environment = environment
        self.source = source = environment.source
        if hasattr(source, "reset") and not isinstance(source, type):  # an environment itself
            self.source = partial(copy.deepcopy, source)
        self.game = game = environment.game()
        self.horizon: int | None = environment.settings.get("horizon")
        self.discount: float | None = None
        if game is not None:
            self.horizon = game.horizon
            if game.horizon is None:
                self.discount = getattr(game, "discount", 1.0) if discount is None else discount
                if self.discount == 1:
                    raise ValueError(f"{environment.name} never ends: give a horizon")
                steps = math.ceil(math.log(0.01) / math.log(max(self.discount, 0.01)))
                self.game = game.with_horizon(steps)

    def copies(self, count: int, options: Options) -> Copies:
        """`count` copies with the memory of `options`."""
        if self.game is not None:
            return make_copies(self.game, count, **vars(options))
        return make_copies(
            self.source, count, env_kwargs=self.environment.settings, **vars(options)
        )


def time_limit(env: Any) -> int | None:
    """The most steps in an episode, where an environment says so in its library's usual way."""
    for layer in layers(env):
        for name in ("_max_episode_steps", "max_cycles"):
            if isinstance(limit := getattr(layer, "__dict__", {}).get(name), int):
                return limit
    return None
