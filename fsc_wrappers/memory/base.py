"""The interface of a memory, and memories given by a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from gymnasium import spaces

from fsc_wrappers.checks import check_flag
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.records import Record

MAX_STEPS_KEPT = 100_000


class Memory(ABC):
    """A rule for an internal state with values in `space`.

    The state is a separate value with a leading batch axis. Two laws let wrappers, rollouts and
    the exact solver share one definition: both methods are deterministic, and row k of a result
    depends on row k of the arguments alone.

    As a local memory, `update` gets one record: the agent's own last step. As a shared memory it
    gets one for each agent heard, starting after the listener and wrapping round, preceded by the
    agent's own delayed message if `hears_self`. A row with no record at all keeps its state.

    >>> import numpy as np, fsc_wrappers as fsc
    >>> class LastAction(Memory):
    ...     space = spaces.Discrete(3)
    ...     def initial(self, batch): return np.full(batch, 2)
    ...     def update(self, state, own): return own.action
    >>> env = fsc.make("matiger", local=LastAction())
    >>> _ = env.reset(seed=0)
    >>> env.describe("0", env.step({"0": 1, "1": 2})[0]["0"])["local"]
    1
    """

    space: spaces.Space[Any]
    hears_self: bool = False

    @abstractmethod
    def initial(self, batch: int) -> Any:
        """The state before the first step, as NumPy arrays with a leading axis of `batch`."""

    @abstractmethod
    def update(self, state: Any, *records: Record) -> Any:
        """The state after reading `records`, in the array library and the shape of `state`."""

    def check(self, *records: Record) -> None:  # noqa: B027
        """Raise ValueError if records like these, which have no rows, cannot be read."""

    def __str__(self) -> str:
        return f"{type(self).__name__} over {self.space}"


class Rule(Memory):
    """A memory given by a function on batches.

    Args:
        space: The space of the state.
        update: `update(state, *records)` gives the next state. All have a leading batch axis.
        initial: One state. By default, the value of `space` that is nearest to zero.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> parity = Rule(spaces.Discrete(2), lambda state, own: (state + own.action) % 2)
    >>> parity.initial(3)
    array([0, 0, 0])
    """

    def __init__(
        self,
        space: spaces.Space[Any],
        update: Callable[..., Any],
        *,
        initial: Any = None,
        hears_self: bool = False,
    ) -> None:
        self.space = space
        check_flag("hears_self", hears_self)
        self.hears_self = hears_self
        self._function = update
        self._codec = codec = Codec(space, "initial state")
        self._first = codec.nearest(0) if initial is None else codec.read_batch(initial, ())

    def initial(self, batch: int) -> Any:
        return self._codec.write(tuple(x[None].repeat(batch, axis=0) for x in self._first))

    def update(self, state: Any, *records: Record) -> Any:
        return self._function(state, *records)
