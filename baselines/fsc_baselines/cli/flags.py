"""The flags that several commands share, and what a command hands back."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import tyro

from fsc_baselines.learners.settings import Training
from fsc_wrappers import Options
from fsc_wrappers.memory.options import Share

T = TypeVar("T")
Typed = dict[str, Any]  # the values of the flags that were typed, by the name of their field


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
    """What a command prints: `data` with --json, and `lines` without."""

    data: dict[str, Any]
    lines: list[str]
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


class Unchecked:
    """Settings as flags. The command checks those typed, since defaults may not go with them."""

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class TrainingFlags(Unchecked, Training):
    """How to learn."""


@dataclass(frozen=True, kw_only=True)
class MemoryFlags(Unchecked, Options):
    """What each agent remembers and hears."""

    share: Share = "observations"
    """What each agent sends to the others."""
    neighbours: JsonObject = None
    """Whom each agent hears, such as '{"0": ["1"]}'. By default, everyone."""
    # Only Python can give these.
    local: tyro.conf.Suppress[None] = None
    shared: tyro.conf.Suppress[None] = None


def parse(command: type[T], prog: str, arguments: Sequence[str]) -> tuple[T, Typed]:
    """Build a command from its flags. Nested dataclasses are groups of flags with no prefix.

    Also returns the flags that were typed, at any value, less --json. Only they are passed on.
    """
    markers = (tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)
    parsed = tyro.cli(command, prog=prog, args=arguments, config=markers)
    values: Typed = {}
    for name, value in vars(parsed).items():
        values |= vars(value) if is_dataclass(value) else {name: value}
    words = itertools.takewhile(lambda word: word != "--", arguments)
    flags = {x[2:].partition("=")[0].replace("-", "_") for x in words if x.startswith("--")}
    del values["json"]
    return parsed, {name: x for name, x in values.items() if {name, f"no_{name}"} & flags}


def plus_minus(mean: float, error: float | None) -> str:
    """A figure with its standard error."""
    return f"{mean:.3f}" if error is None else f"{mean:.3f} +/- {error:.3f}"
