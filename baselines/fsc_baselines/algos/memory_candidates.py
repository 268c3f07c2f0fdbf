"""The memories that `--memory auto` races."""

from __future__ import annotations

from dataclasses import replace

from fsc_baselines.algos.named_memories import in_words, is_shared, with_named
from fsc_wrappers import JointMemory, Options
from fsc_wrappers.encodings import encodings_for

_MOST_NUMBERS = 2**12  # that a candidate may add to an agent's information state
_MOST_CLOCKED = 64  # steps of an episode


def candidates(memory: JointMemory, longest: int | None, is_tabular: bool) -> list[Options]:
    """The options of `memory`, and then those with other memories that fit its spaces."""
    given, is_heard = memory.options, is_shared(memory)
    clock = given.clock or (longest if longest and 1 < longest <= _MOST_CLOCKED else None)
    short = replace(given, window=min(given.longest_window, 1), shared_window=given.shared_length)
    listed = [replace(given, window=n, shared_window=None) for n in (0, 4, 16)]
    listed += [replace(given, window=3, shared_window=None, clock=clock)] * (clock is not None)
    listed += [with_named(short, name, is_heard) for name in ("first", "means")]
    bare = replace(short, window=0)
    listed += [with_named(bare, x, is_heard) for x in ("counts", "outcomes", "outcome-counts")]
    fitting = {in_words(memory): given}
    for options in listed:
        try:
            own = memory.with_options(options)
            encodings_for(own)
        except ValueError:  # past a limit of size, or not for this encoding
            continue
        is_discrete = all(group.layout.is_discrete for group in own.groups)
        if _width(own) <= _width(memory) + _MOST_NUMBERS and (is_discrete or not is_tabular):
            fitting.setdefault(in_words(own), options)
    return list(fitting.values())


def _width(memory: JointMemory) -> int:
    return max(own.layout.width for own in memory.groups)
