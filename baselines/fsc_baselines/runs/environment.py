"""The environment of a run, as it is named and stored."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium

from fsc_baselines.digests import digest, file_digest
from fsc_wrappers import BatchedGame
from fsc_wrappers.checks import check_count
from fsc_wrappers.games import is_game, is_problem_file, load_game


@dataclass(frozen=True)
class Environment:
    """Which environment a run uses.

    Attributes:
        source: Whatever `fsc_wrappers.make` takes.
        kwargs: The environment's own arguments.
        horizon: The horizon that the user gave, here or in `kwargs`. None leaves the
            environment its own, unless `kwargs` has a horizon of None, which makes a game endless.
        digest: A hash of the content of a problem file, a Python object or a Gymnasium
            registration. It is computed unless given, and is None for any other name.
        name: A short name, for folders and reports. It is taken from `source` unless given.
    """

    source: Any
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    horizon: int | None = None
    digest: str | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.kwargs, Mapping):
            raise TypeError(f"env_kwargs must map names to values, got {self.kwargs!r}")
        kwargs = dict(self.kwargs)
        horizon = kwargs.get("horizon") if self.horizon is None else self.horizon
        if horizon is not None:
            check_count("horizon", horizon, least=1)
            object.__setattr__(self, "horizon", int(horizon))
            kwargs.pop("horizon", None)
        object.__setattr__(self, "kwargs", kwargs)
        object.__setattr__(self, "digest", self.digest or self._content_digest())
        object.__setattr__(self, "name", self.name or self._source_name())

    def _content_digest(self) -> str | None:
        if is_problem_file(self.source):
            return file_digest(self.source)
        objects = self.kwargs if _as_json(self.kwargs) is None else None
        if not isinstance(self.source, str | None):
            return digest([self.game_or_source, objects])
        if spec := gymnasium.registry.get(self.source or ""):
            return digest([spec.entry_point, spec.kwargs, spec.max_episode_steps, objects])
        return None if objects is None else digest([self.source, objects])

    @property
    def game_or_source(self) -> Any:
        """The game behind one of `make_game`'s environments, or else the source."""
        return getattr(self.source, "game", self.source) if is_game(self.source) else self.source

    def _source_name(self) -> str:
        if isinstance(self.source, str | os.PathLike):
            return Path(self.source).name if is_problem_file(self.source) else str(self.source)
        named = getattr(self.source, "game", self.source)
        return str(getattr(named, "name", getattr(named, "__name__", type(named).__name__)))

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments of `fsc_wrappers.make_env`."""
        return {**self.kwargs, **({} if self.horizon is None else {"horizon": self.horizon})}

    def game(self) -> BatchedGame | None:
        """The batched game, if the environment is one. A file that has changed is refused."""
        if is_problem_file(self.source) and file_digest(self.source) != self.digest:
            raise ValueError(
                f"{self.source} has changed since the run began. To score or show the policy on "
                "the file as it is now, give its path as the environment (--env)"
            )
        return load_game(self.source, **self.settings) if is_game(self.source) else None

    def describe(self) -> dict[str, Any]:
        """As JSON. The source is None if it was a Python object, or took any as arguments."""
        source = os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None
        horizon, kwargs = self.horizon, _as_json(self.kwargs)
        if is_problem_file(self.source):
            source = str(Path(self.source).resolve())
        elif horizon is None:
            horizon = getattr(self.game(), "horizon", None)
        return {
            "name": self.name,
            "source": None if kwargs is None else source,
            "kwargs": kwargs or {},
            "horizon": horizon,
            "given_horizon": self.horizon,
            "digest": self.digest,
        }

    @classmethod
    def from_description(cls, described: Mapping[str, Any]) -> Environment:
        """Undo `describe`."""
        if described["source"] is None:
            raise ValueError(
                f"the run's environment, {described['name']}, was a Python object and is not "
                "stored: give it again"
            )
        return cls(*(described[key] for key in ("source", "kwargs", "given_horizon", "digest")))


def _as_json(kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    try:
        return dict(json.loads(json.dumps(kwargs)))
    except (TypeError, ValueError):
        return None
