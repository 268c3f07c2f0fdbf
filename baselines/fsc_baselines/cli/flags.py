"""The flags that several commands share, and what a command hands back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import tyro

from fsc_wrappers import Options
from fsc_wrappers.memory.options import Share

T = TypeVar("T")


def _json_object(arguments: list[str]) -> dict[str, Any]:
    value = json.loads(arguments[0])
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, got {arguments[0]}")
    return value


JsonObject = Annotated[
    dict[Any, Any] | None,
    tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="JSON",
        instance_from_str=_json_object,
        is_instance=lambda value: value is None or isinstance(value, dict),
        str_from_instance=lambda value: [json.dumps(value)],
    ),
]


class Report(NamedTuple):
    """What a command prints: `data` with --json, and `text` without."""

    data: dict[str, Any]
    text: str
    status: int = 0


@dataclass(frozen=True, kw_only=True)
class Output:
    json: bool = False
    """Print one JSON object and nothing else."""


@dataclass(frozen=True, kw_only=True)
class EnvFlags:
    env_kwargs: JsonObject = None
    """Arguments of the environment, such as '{"force_coop": true}'."""
    horizon: int | None = None
    """The length of an episode."""


@dataclass(frozen=True, kw_only=True)
class PlayFlags(EnvFlags):
    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DIR")]
    """A run folder."""
    env: str | None = None
    """Another environment with the same agents and spaces."""
    greedy: bool = False
    """Play the likeliest action. Otherwise actions are sampled."""
    seed: int = 0
    """Seeds the episodes and the actions."""


@dataclass(frozen=True, kw_only=True)
class MemoryFlags(Options):
    """What each agent remembers and hears."""

    share: Share = "observations"
    """What each agent sends to the others."""
    neighbours: JsonObject = None
    """Whom each agent hears, such as '{"0": ["1"]}'. By default, everyone."""
    # Only Python can give these.
    local: tyro.conf.Suppress[None] = None
    shared: tyro.conf.Suppress[None] = None


def parse(command: type[T], prog: str, arguments: Sequence[str]) -> T:
    """Build a command from its flags. Nested dataclasses are groups of flags with no prefix."""
    markers = (tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)
    return tyro.cli(command, prog=prog, args=arguments, config=markers)


def changed(flags: Any) -> dict[str, Any]:
    """The fields of a dataclass of flags that differ from their defaults."""
    values = {field: getattr(flags, field.name) for field in fields(flags)}
    return {field.name: value for field, value in values.items() if value != field.default}


def plus_minus(mean: float, error: float | None) -> str:
    """A figure with its standard error."""
    return f"{mean:.3f}" if error is None else f"{mean:.3f} +/- {error:.3f}"
