"""Memories that users define: by a subclass, by a function or by a table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.codec import Codec
from fsc_wrappers.memory.records import Record


class Memory(ABC):
    """A rule for an internal state with values in `space`.

    The state is a separate value with a leading batch axis. Two laws let wrappers, rollouts and
    the exact solver share one definition: both methods are deterministic, and row k of a result
    depends on row k of the arguments alone.

    As a local memory, `update` gets one record: the agent's own last step. As a shared memory it
    gets one for each agent heard, in the order of the window of messages, preceded by the
    agent's own delayed message if `hears_self`. A row with no record at all keeps its state.
    """

    space: spaces.Space[Any]
    hears_self: bool = False

    @abstractmethod
    def initial(self, batch: int) -> Any:
        """The state before the first step, `batch` times."""

    @abstractmethod
    def update(self, state: Any, *records: Record) -> Any:
        """The state after reading `records`."""

    def check(self, *records: Record) -> None:  # noqa: B027
        """Raise ValueError if records like these, which have no rows, cannot be read."""

    def __str__(self) -> str:
        return f"{type(self).__name__} over {self.space}"


class Rule(Memory):
    """A memory given by a function `update(state, *records)` on batches.

    The state begins at `initial`, by default the value of `space` that is nearest to zero.

    >>> from gymnasium.spaces import Discrete
    >>> parity = Rule(Discrete(2), lambda state, own: (state + own.action) % 2, initial=0)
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
        self.hears_self = hears_self
        self._function = update
        self._codec = Codec(space, "initial state")
        self._first = tuple(plane[None] for plane in self._codec.nearest(0))
        if initial is not None:
            self._first = self._codec.read([initial], [None])

    def initial(self, batch: int) -> Any:
        return self._codec.write(tuple(plane.repeat(batch, axis=0) for plane in self._first))

    def update(self, state: Any, *records: Record) -> Any:
        return self._function(state, *records)


class Automaton(Memory):
    """A memory given by a table of next states.

    `table[state, x]` reads a record's first field (the observation, or whatever was sent), and
    `table[state, observation, action]` reads both. A field with several discrete parts is counted
    from 0 with its last part fastest. Several senders are read one after another, and a sender
    who sent nothing is skipped.

    >>> ever_saw_one = Automaton([[0, 1], [1, 1]])
    """

    def __init__(self, table: ArrayLike, *, initial: int = 0, hears_self: bool = False) -> None:
        self.table = np.array(table)
        if (
            self.table.ndim not in (2, 3)
            or self.table.dtype.kind not in "iu"
            or not self.table.size
        ):
            raise ValueError(
                "an Automaton needs a table of whole numbers indexed [state, input] or "
                f"[state, observation, action], got {self.table.dtype} of shape {self.table.shape}"
            )
        self.states = len(self.table)
        if self.table.min() < 0 or self.table.max() >= self.states:
            raise ValueError(
                f"the table has {self.states} states, so its entries must lie in 0.."
                f"{self.states - 1}; got {self.table.min()}..{self.table.max()}"
            )
        check_count("initial", initial, least=0, most=self.states - 1)
        self.table = self.table.astype(np.int64)
        self.initial_state = int(initial)
        self.hears_self = hears_self
        self.space = spaces.Discrete(self.states)

    def initial(self, batch: int) -> np.ndarray:
        return np.full(batch, self.initial_state)

    def check(self, *records: Record) -> None:
        for record in records:
            read = record.fields[: self.table.ndim - 1]
            counts = tuple(record.count(name) for name in read)
            if counts != self.table.shape[1:]:
                raise ValueError(
                    f"the Automaton's table has shape {self.table.shape}, but reading "
                    f"{' and '.join(read)} needs {(self.states, *counts)}"
                )

    def update(self, state: np.ndarray, *records: Record) -> np.ndarray:
        for record in records:
            read = record.fields[: self.table.ndim - 1]
            moved = self.table[(state, *(record.number(name) for name in read))]
            state = np.where(record.present, moved, state)
        return state

    def __str__(self) -> str:
        return f"automaton of {self.states} states"
