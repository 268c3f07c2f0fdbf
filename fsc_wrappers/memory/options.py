"""Every option of a wrapper, declared and checked once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gymnasium import spaces

from fsc_wrappers.memory.checks import check_choice, check_count
from fsc_wrappers.memory.rules import Memory

Share = Literal["none", "observations", "actions", "both"]
Pool = Literal["none", "sum", "mean"]
EncodingName = Literal["flat", "dict", "index"]
RewardName = Literal["individual", "sum", "mean"]

MAX_STEPS_KEPT = 100_000


class Message(NamedTuple):
    """What an agent sends: `function(observations, actions)` on batches, valued in `space`."""

    function: Callable[[Any, Any], Any]
    space: spaces.Space[Any]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What each agent remembers and hears."""

    window: int = 2
    """Own past steps (observation and action) that an agent keeps. 0 is the reactive policy."""
    share: Share | Message = "observations"
    """What each agent sends to the others."""
    delay: int = 1
    """Steps before a message arrives. At least 1."""
    shared_window: int | None = None
    """Past steps of the others' messages that an agent keeps. By default, the window."""
    neighbours: Mapping[Hashable, Sequence[Hashable]] | None = None
    """Whom each agent hears. By default, everyone; an agent left out hears no one."""
    pool: Pool = "none"
    """Keep the sum (counts, for discrete parts) or the mean of the messages, not each one."""
    encoding: EncodingName = "flat"
    """The form of an observation: a float32 vector, a one-level Dict or a Discrete."""
    agent_id: bool = True
    """Add the agent's identity, where there are several."""
    clock: int | None = None
    """Add the step number modulo this."""
    reward: RewardName = "individual"
    """Give every agent its own reward, or the sum or mean of all rewards."""
    remember_rewards: bool = False
    """Keep in the agent's own window the reward that followed each action."""
    local: Memory | Mapping[Hashable, Memory] | None = None
    """A memory in place of the agent's own window, or one for each agent."""
    shared: Memory | Mapping[Hashable, Memory] | None = None
    """A memory in place of the window of messages, or one for each agent."""

    def __post_init__(self) -> None:
        check_count("window", self.window, least=0, most=MAX_STEPS_KEPT)
        check_count("delay", self.delay, least=1, most=MAX_STEPS_KEPT)
        if self.shared_window is not None:
            check_count("shared_window", self.shared_window, least=0, most=MAX_STEPS_KEPT)
        if self.clock is not None:
            check_count("clock", self.clock, least=1)
        check_choice("pool", self.pool, Pool)
        check_choice("encoding", self.encoding, EncodingName)
        check_choice("reward", self.reward, RewardName)
        for flag in ("agent_id", "remember_rewards"):
            if getattr(self, flag) not in (True, False):
                raise TypeError(f"{flag} must be True or False, got {getattr(self, flag)!r}")
        if isinstance(self.share, tuple) and len(self.share) == 2 and callable(self.share[0]):
            object.__setattr__(self, "share", Message(*self.share))
        elif callable(self.share):
            raise TypeError("a message function needs its space: share=Message(function, space)")
        else:
            check_choice("share", self.share, Share)
        if self.share == "none" and self.shared is not None:
            raise ValueError("a shared memory has nothing to read with share='none'")
        if self.neighbours is not None and not isinstance(self.neighbours, Mapping):
            raise TypeError(
                f"neighbours must map an agent to those it hears, got {self.neighbours!r}"
            )

    @property
    def shared_length(self) -> int:
        """The number of slots in the window of messages."""
        if self.share == "none":
            return 0
        return self.window if self.shared_window is None else self.shared_window

    def summary(self, agents: int) -> str:
        """Name in words the information structure that these options give that many agents."""
        parts = [f"window {self.window}" if self.local is None else _title(self.local)]
        if self.shared is None and (agents == 1 or not self.shared_length):
            parts.append("nothing shared")
        else:
            what: str = "messages" if isinstance(self.share, Message) else self.share
            what = "observations and actions" if what == "both" else what
            kept = f"window {self.shared_length}" if self.shared is None else _title(self.shared)
            whom = "" if self.neighbours is None else " with neighbours"
            pooled = "" if self.pool == "none" else f", pooled by {self.pool}"
            parts.append(f"{what} shared{whom} (delay {self.delay}, {kept}{pooled})")
        if self.remember_rewards:
            parts.append("rewards remembered")
        if self.clock:
            parts.append(f"clock {self.clock}")
        if not self.agent_id:
            parts.append("no agent id")
        return ", ".join(parts)


def _title(memory: Memory | Mapping[Hashable, Memory]) -> str:
    memories = memory.values() if isinstance(memory, Mapping) else [memory]
    return " / ".join(dict.fromkeys(map(str, memories)))
