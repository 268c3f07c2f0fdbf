"""Every option of a wrapper, declared and checked once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypedDict

from gymnasium import spaces

from fsc_wrappers.channel.radius import Radius
from fsc_wrappers.checks import check_choice, check_count, check_flag, check_number
from fsc_wrappers.memory.base import MAX_STEPS_KEPT, Memory
from fsc_wrappers.memory.summaries import Window

Share = Literal["none", "observations", "actions", "both"]
Pooling = Literal["none", "sum", "mean"]
EncodingName = Literal["flat", "dict", "index", "image"]
RewardName = Literal["individual", "sum", "mean"]
Memories = Memory | Window | Sequence[Memory | Window]
Neighbours = Mapping[Any, Sequence[Any]] | Radius | Callable[[Any], Any]

DEFAULT_WINDOW = 2
_MOST_SIGNALS = _MOST_NEIGHBOURS = 2**16
_ABOUT_MESSAGES = (
    "teams", "neighbours", "max_neighbours", "drop", "pool", "delay", "shared_window", "shared"
)  # fmt: skip
_SHARED = {
    "none": [],
    "observations": ["observations"],
    "actions": ["actions"],
    "both": ["observations", "actions"],
}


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
            policy. In a mapping by agent, one that is left out has 2.
        share: What each agent sends. By default observations in a bundled game, or where another
            option says that agents are on one side; otherwise, and with `signals`, nothing.
        signals: Each agent also picks one of this many symbols, as the last part of its action,
            and sends it.
        teams: Lists of agents. Messages and team rewards stay inside a team, and an agent that is
            in none is alone. By default everyone is on one team.
        neighbours: Whom each agent hears: a mapping, in which an agent left out hears no one; a
            `Radius`; or a function of the environment, or of a JAX state, that gives a mapping or
            Booleans of shape (*copies, listener, sender) before each step. By default its team.
        max_neighbours: The slots that an agent has, which go to the first senders listed.
        drop: The probability that a message is lost to a listener.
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

    window: int | Mapping[Any, int] = DEFAULT_WINDOW
    share: Share | Message | None = None
    signals: int | None = None
    teams: Sequence[Sequence[Any]] | None = None
    neighbours: Neighbours | None = None
    max_neighbours: int | None = None
    drop: float | None = None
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
        for window in self.window.values() if isinstance(self.window, Mapping) else [self.window]:
            check_count("window", window, least=0, most=MAX_STEPS_KEPT)
        for name, least, most in (
            ("delay", 1, MAX_STEPS_KEPT),
            ("shared_window", 0, MAX_STEPS_KEPT),
            ("signals", 0, _MOST_SIGNALS),
            ("max_neighbours", 1, _MOST_NEIGHBOURS),
        ):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least=least, most=most)
        if self.drop is not None:
            check_number("drop", self.drop, least=0, most=1)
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
        if self.shared is not None and not self.sends:
            raise ValueError("a shared memory has nothing to read with share='none'")
        if not (isinstance(self.neighbours, Mapping | Radius | None) or callable(self.neighbours)):
            raise TypeError(
                "neighbours must map an agent to those it hears, or be a Radius or a function; "
                f"got {self.neighbours!r}"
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
        share = self.share or ("observations" if is_one_side and self.signals is None else "none")
        return replace(self, share=share, delay=self.delay or 1, pool=self.pool or "none")

    @property
    def sends(self) -> bool:
        """Whether agents send anything, unless that is left to the default."""
        return self.share != "none" or bool(self.signals)

    @property
    def longest_window(self) -> int:
        """The window, or the longest of those that are given by agent."""
        is_each = isinstance(self.window, Mapping)
        return max(self.window.values(), default=DEFAULT_WINDOW) if is_each else self.window  # type: ignore[union-attr,return-value]

    @property
    def shared_length(self) -> int:
        """The number of steps in the window of messages, or in the longest such window."""
        if not self.sends:
            return 0
        return self.longest_window if self.shared_window is None else self.shared_window

    def summary(self, agents: int) -> str:
        """Who remembers and hears what, in words, where there are that many `agents`."""
        own, window = self.resolved(), f"window {self.window}"
        if isinstance(self.window, Mapping):
            given = [f"{x} for {agent}" for agent, x in self.window.items()]
            given += [f"{DEFAULT_WINDOW} for others"] * (len(given) < agents)
            window = f"window {' / '.join(given)}" if len(given) <= 8 else "windows by agent"
        parts = [window if own.local is None else _title(own.local)]
        if own.shared is None and (agents == 1 or not own.shared_length):
            parts.append("nothing shared")
        else:
            parts.append(own._sharing(window))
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

    def _sharing(self, window: str) -> str:
        what = ["messages"] if isinstance(self.share, Message) else _SHARED[str(self.share)]
        what = [*what, f"{self.signals} signals"] if self.signals else what
        whom = "" if self.neighbours is None else " with neighbours"
        if isinstance(self.neighbours, Radius):
            whom = f" within {self.neighbours.radius:g}"
        kept = window if self.shared_window is None else f"window {self.shared_window}"
        details = [f"delay {self.delay}", kept if self.shared is None else _title(self.shared)]
        details += [f"at most {self.max_neighbours} heard"] * bool(self.max_neighbours)
        details += [f"{100 * (self.drop or 0):g}% lost"] * bool(self.drop)
        details += [f"pooled by {self.pool}"] * (self.pool != "none")
        return f"{' and '.join(what)} shared{whom} ({', '.join(details)})"


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options` as keywords, for editors and type checkers.

    >>> options: OptionKeywords = {"window": 3, "share": "actions"}
    >>> Options(**options).window
    3
    """

    window: int | Mapping[Any, int]
    share: Share | Message | None
    signals: int | None
    teams: Sequence[Sequence[Any]] | None
    neighbours: Neighbours | None
    max_neighbours: int | None
    drop: float | None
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
