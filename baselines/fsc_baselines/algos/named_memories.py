"""The ready-made memories as `--memory` names them. This file needs no torch."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import fsc_wrappers as fsc

NAMED: dict[str, Any] = {
    "first": fsc.First(),
    "counts": fsc.Counts(),
    "outcomes": fsc.Outcomes(),
    "outcome-counts": fsc.OutcomeCounts(),
    "means": fsc.Means(),
    "strided": fsc.Window(4, stride=4),
}
SEARCHES = ("learned", "gru", "auto")  # which find a memory as they train
_NEED_ACTIONS = ("outcomes", "outcome-counts")


def check_memory_name(name: object) -> None:
    """Refuse anything but "window", one of `SEARCHES`, or keys of `NAMED` joined by "+"."""
    is_named = isinstance(name, str) and set(name.split("+")) <= NAMED.keys()
    if not is_named and name not in ("window", *SEARCHES):
        raise ValueError(
            f"memory must be window, {', '.join(SEARCHES)}, or any of {', '.join(NAMED)} joined "
            f"by +; got {name!r}"
        )


def check_has_windows(options: fsc.Options, name: str) -> None:
    """Refuse options that give memories of their own, which the memory `name` would replace."""
    if options.local is not None or options.shared is not None:
        raise ValueError(f"memory={name!r} replaces local and shared; give one or the other")
    if not isinstance(options.window, Integral):
        raise ValueError(f"memory={name!r} is the same for all agents, so it takes one window")


def is_shared(memory: fsc.JointMemory) -> bool:
    """Whether agents send messages, even if their windows keep none."""
    return memory.options.sends and len(memory.agents) > 1


def with_named(options: fsc.Options, name: str, is_heard: bool) -> fsc.Options:
    """Resolved `options`, with the memories of `name` beside their windows.

    They also read the messages, if any `is_heard` and they have what those memories need.
    """
    check_has_windows(options, name)
    names = name.split("+")
    heard = [x for x in names if is_heard and (x not in _NEED_ACTIONS or options.share == "both")]
    return replace(
        options,
        local=beside(options.longest_window, [NAMED[x] for x in names]),
        shared=beside(options.shared_length, [NAMED[x] for x in heard]) if heard else None,
    )


def beside(window: int, memories: list[Any]) -> Any:
    """A window of that length, unless it is 0, and `memories`: a list, or its only item."""
    hears_self = memories[0].hears_self
    listed = [fsc.Window(window, hears_self=hears_self)] * bool(window) + memories
    return listed if listed[1:] else listed[0]


def in_words(memory: fsc.JointMemory) -> str:
    """The keywords of `fsc.wrap` that say what is remembered."""
    options = memory.options
    shown: dict[str, Any] = {"window": options.window, "local": options.local}
    if options.local is not None and (options.shared is not None or not options.sends):
        del shown["window"]
    if isinstance(options.share, str) and len(memory.agents) > 1:
        shown["share"] = options.share
    if options.sends and options.shared is None:
        shown["shared_window"] = options.shared_window
    shown |= {"shared": options.shared, "clock": options.clock}
    shown |= {"remember_rewards": options.remember_rewards or None}
    return ", ".join(f"{name}={x!r}" for name, x in shown.items() if x is not None)
