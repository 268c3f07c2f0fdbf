"""The flags that several commands share, and what a command hands back."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import tyro

from fsc_baselines.algos.settings import MOST_AGENTS_LISTED, Training
from fsc_wrappers import Options, Radius
from fsc_wrappers.memory import Share

if TYPE_CHECKING:
    from fsc_baselines.runs.scoring import Score

T = TypeVar("T")
Typed = dict[str, Any]  # the values of the flags that were typed, by the name of their field


def _json_flag(kind: Any, name: str, metavar: str = "JSON") -> Any:
    def read(arguments: list[str]) -> Any:
        value = json.loads(arguments[0])
        if not isinstance(value, kind):
            raise ValueError(f"expected a JSON {name}, got {arguments[0]}")
        return value

    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar=metavar,
        instance_from_str=read,
        is_instance=lambda value: value is None or isinstance(value, kind),
        str_from_instance=lambda value: [json.dumps(value)],
    )


JsonObject = Annotated[dict[Any, Any] | None, _json_flag(dict, "object")]
JsonList = Annotated[list[Any] | None, _json_flag(list, "list")]
Windows = Annotated[int | dict[Any, Any] | None, _json_flag(int | dict, "integer or object", "INT")]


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

    network: str | None = None
    """Your own network in place of ours: module:callable, from the wrapped observation space to a
    torch module that gives a batch of features."""


@dataclass(frozen=True, kw_only=True)
class MemoryFlags(Unchecked, Options):
    """What each agent remembers and hears."""

    window: Windows = 2  # type: ignore[assignment]
    """Own past steps (observation and action) that an agent keeps. 0 is the reactive policy. By
    agent, it is such as '{"0": 3, "1": 1}'."""
    share: Share | None = None
    """What each agent sends. By default observations in a bundled game, or where another flag
    says that agents are on one side; otherwise nothing."""
    teams: JsonList = None
    """Lists of agents, such as '[["a", "b"], ["c"]]'. Messages and team rewards stay in a team."""
    neighbours: JsonObject = None
    """Whom each agent hears, such as '{"0": ["1"]}'. By default, its team. Those in range are
    '{"radius": 0.5, "positions": "world.agents.state.p_pos"}'."""
    remember: tuple[str, ...] | None = None
    """The keys of a Dict observation that enter memories and messages. By default all."""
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
    if isinstance((values.get("neighbours") or {}).get("radius"), int | float):
        values["neighbours"] = Radius(**values["neighbours"])
    return parsed, {name: x for name, x in values.items() if {name, f"no_{name}"} & flags}


def heading(result: Any) -> str:
    """A report's environment, who remembers and hears what, and how much is sent."""
    return f"{result.env} with {result.information}; {sent(result.bits)}"


def sent(bits: float) -> str:
    """The size of a message in words."""
    return (
        f"{bits:,.4g} bit{'s' * (bits != 1)} sent in a step"
        if bits < 1e4
        else f"{bits:,.0f} bits sent in a step"
    )


def plus_minus(mean: float, error: float | None) -> str:
    """A figure with its standard error."""
    return f"{mean:.3f}" if error is None else f"{mean:.3f} +/- {error:.3f}"


def score_lines(score: Score, episodes: str, greedy: bool = False) -> list[str]:
    """A score in words: the return, each agent's if they differ, and a table's unknown states."""
    lines = [
        f"return {plus_minus(score.mean_return, score.return_se)} over {score.episodes:,} "
        f"{episodes} of {score.length:.2f} steps "
        f"({'greedy' if greedy else 'sampled'} actions, undiscounted)"
    ]
    returns, errors = score.agent_returns, score.agent_return_ses
    if len(set(zip(returns.values(), errors.values()))) > 1:
        if len(returns) > MOST_AGENTS_LISTED:
            least, most = min(returns.values()), max(returns.values())
            lines.append(f"  the agents' returns run from {least:.3f} to {most:.3f}")
        else:
            lines += [f"  agent {x}: {plus_minus(returns[x], errors[x])}" for x in returns]
    if score.unknown_share:
        share = f"{100 * score.unknown_share:.3g}%"
        lines.append(f"{share} of the actions were random, in states that the table does not have")
    return lines
