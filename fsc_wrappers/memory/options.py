"""Every option of a wrapper, declared and checked once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypedDict

from gymnasium import spaces

from fsc_wrappers.checks import check_choice, check_count, check_flag
from fsc_wrappers.memory.base import MAX_STEPS_KEPT, Memory
from fsc_wrappers.memory.summaries import Window

Share = Literal["none", "observations", "actions", "both"]
Pooling = Literal["none", "sum", "mean"]
EncodingName = Literal["flat", "dict", "index", "image"]
RewardName = Literal["individual", "sum", "mean"]
Memories = Memory | Window | Sequence[Memory | Window]

_ABOUT_MESSAGES = ("teams", "neighbours", "pool", "delay", "shared_window", "shared")


class Message(NamedTuple):
    """What an agent sends, as a function of its observation and action.

    Args:
        function: `function(observations, actions)` gives the messages. All have a leading batch
            axis. It must be deterministic, and treat each row alone.
        space: The space of one message.

    >>> listened = Message(lambda observation, action: action == 2, spaces.Discrete(2))
    """

    function: Callable[[Any, Any], Any]
    space: spaces.Space[Any]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What each agent remembers and hears.

    Args:
        window: Own past steps (observation and action) that an agent keeps. 0 is the reactive
            policy.
        share: What each agent sends. By default observations in a bundled game, or where another
            option says that agents are on one side; otherwise nothing.
        teams: Lists of agents. Messages and team rewards stay inside a team, and an agent that is
            in none is alone. By default everyone is on one team.
        neighbours: Whom each agent hears. By default its team; an agent left out hears no one.
        delay: Steps before a message arrives. At least 1, which is the default.
        shared_window: Past steps of the others' messages that an agent keeps. By default, the
            window.
        pool: Keep the sum (counts, for discrete parts) or the mean of the messages. By default
            each one is kept.
        encoding: The form of an observation: a float32 vector, a one-level Dict, a Discrete, or
            one image.
        agent_id: Add the agent's identity, where there are several.
        clock: Add the step number modulo this.
        reward: Give every agent its own reward, or the sum or mean of its team's.
        remember_rewards: Keep in the agent's own window the reward that followed each action.
        remember: The keys of a Dict observation that enter memories and messages, or "all". By
            default all do, except a goal environment's `desired_goal` in the dict encoding.
        local: A memory in place of the agent's own window, a list of memories to run side by
            side, or a mapping from agents to either.
        shared: The same, in place of the window of messages.
        multi_agent: Whether a Gymnasium environment's Tuples or Dicts hold an entry for each
            agent. By default they do if it declares that many agents.

    >>> Options(window=1, reward="sum").summary(agents=2)
    'window 1, observations shared (delay 1, window 1)'
    """

    window: int = 2
    share: Share | Message | None = None
    teams: Sequence[Sequence[Any]] | None = None
    neighbours: Mapping[Any, Sequence[Any]] | None = None
    delay: int | None = None
    shared_window: int | None = None
    pool: Pooling | None = None
    encoding: EncodingName = "flat"
    agent_id: bool = True
    clock: int | None = None
    reward: RewardName = "individual"
    remember_rewards: bool = False
    remember: Sequence[str] | Literal["all"] | None = None
    local: Memories | Mapping[Any, Memories] | None = None
    shared: Memories | Mapping[Any, Memories] | None = None
    multi_agent: bool | None = None

    def __post_init__(self) -> None:
        check_count("window", self.window, least=0, most=MAX_STEPS_KEPT)
        for name, least in (("delay", 1), ("shared_window", 0)):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least=least, most=MAX_STEPS_KEPT)
        if self.clock is not None:
            check_count("clock", self.clock, least=1)
        if self.pool is not None:
            check_choice("pool", self.pool, Pooling)
        check_choice("encoding", self.encoding, EncodingName)
        check_choice("reward", self.reward, RewardName)
        for name in ["agent_id", "remember_rewards"] + ["multi_agent"] * (
            self.multi_agent is not None
        ):
            check_flag(name, getattr(self, name))
        if isinstance(self.share, tuple) and len(self.share) == 2 and callable(self.share[0]):
            object.__setattr__(self, "share", Message(*self.share))
        elif callable(self.share):
            raise TypeError("a message function needs its space: share=Message(function, space)")
        elif self.share is not None:
            check_choice("share", self.share, Share)
        for name in ("local", "shared"):
            _check_memories(name, getattr(self, name))
        if self.share == "none" and self.shared is not None:
            raise ValueError("a shared memory has nothing to read with share='none'")
        if self.neighbours is not None and not isinstance(self.neighbours, Mapping):
            raise TypeError(
                f"neighbours must map an agent to those it hears, got {self.neighbours!r}"
            )
        if self.teams is not None and not _is_list(self.teams):
            raise TypeError(f"teams must be a list of lists of agents, got {self.teams!r}")
        if not _is_list(self.remember) and self.remember not in (None, "all"):
            raise TypeError(f"remember must be a list of keys or 'all', got {self.remember!r}")

    def resolved(self, shares_by_default: bool = False) -> Options:
        """The same options with `share`, `delay` and `pool` decided.

        Args:
            shares_by_default: Whether the environment's agents are known to be on one side.
        """
        is_one_side = shares_by_default or self.reward != "individual"
        is_one_side |= any(getattr(self, name) is not None for name in _ABOUT_MESSAGES)
        share = self.share or ("observations" if is_one_side else "none")
        return replace(self, share=share, delay=self.delay or 1, pool=self.pool or "none")

    @property
    def shared_length(self) -> int:
        """The number of steps in the window of messages."""
        if self.share == "none":
            return 0
        return self.window if self.shared_window is None else self.shared_window

    def summary(self, agents: int) -> str:
        """Who remembers and hears what, in words, where there are that many `agents`."""
        own = self.resolved()
        parts = [f"window {own.window}" if own.local is None else _title(own.local)]
        if own.shared is None and (agents == 1 or not own.shared_length):
            parts.append("nothing shared")
        else:
            what = "messages" if isinstance(own.share, Message) else str(own.share)
            what = "observations and actions" if what == "both" else what
            kept = f"window {own.shared_length}" if own.shared is None else _title(own.shared)
            whom = "" if own.neighbours is None else " with neighbours"
            pooled = "" if own.pool == "none" else f", pooled by {own.pool}"
            parts.append(f"{what} shared{whom} (delay {own.delay}, {kept}{pooled})")
        if own.teams is not None:
            named = " | ".join(" ".join(map(str, team)) for team in own.teams)
            parts.append(f"teams {named}" if 0 < len(named) <= 100 else f"{len(own.teams)} teams")
        if own.remember not in (None, "all"):
            parts.append(f"only {' and '.join(map(str, own.remember or ()))} remembered")
        if own.remember_rewards:
            parts.append("rewards remembered")
        if own.clock:
            parts.append(f"clock {own.clock}")
        if not own.agent_id:
            parts.append("no agent id")
        return ", ".join(parts)


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options` as keywords, for editors and type checkers.

    >>> options: OptionKeywords = {"window": 3, "share": "actions"}
    >>> Options(**options).window
    3
    """

    window: int
    share: Share | Message | None
    teams: Sequence[Sequence[Any]] | None
    neighbours: Mapping[Any, Sequence[Any]] | None
    delay: int | None
    shared_window: int | None
    pool: Pooling | None
    encoding: EncodingName
    agent_id: bool
    clock: int | None
    reward: RewardName
    remember_rewards: bool
    remember: Sequence[str] | Literal["all"] | None
    local: Memories | Mapping[Any, Memories] | None
    shared: Memories | Mapping[Any, Memories] | None
    multi_agent: bool | None


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def listed(memories: Memories) -> list[Memory | Window]:
    """One memory, or several, as a list."""
    return list(memories) if isinstance(memories, list | tuple) else [memories]  # type: ignore[list-item]


def _for_agents(given: Any) -> list[list[Any]]:
    """The list of memories that each agent named has, or the one that all have."""
    each = given.values() if isinstance(given, Mapping) else [given]
    return [listed(own) for own in each if own is not None]


def _check_memories(name: str, given: Any) -> None:
    for memories in _for_agents(given):
        if not memories:
            raise ValueError(f"{name} is an empty list. For no memory, give fsc.Window(0)")
        for memory in memories:
            if not isinstance(memory, Memory | Window):
                raise TypeError(
                    f"{name} must be a Memory, such as fsc.Counts() or a Rule, or a list of them; "
                    f"got {memory!r}"
                )
        if name == "shared" and len({memory.hears_self for memory in memories}) > 1:
            raise ValueError("the memories of one shared list must agree on hears_self")


def _title(given: Any) -> str:
    return " / ".join(dict.fromkeys(" + ".join(map(str, own)) for own in _for_agents(given)))
