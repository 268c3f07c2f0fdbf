"""Ready-made memories that suit any spaces."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from fsc_wrappers.checks import check_count, check_flag, check_positive
from fsc_wrappers.memory.base import MAX_STEPS_KEPT, Memory
from fsc_wrappers.spaces.arrays import map_arrays
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import Array, namespace
from fsc_wrappers.spaces.records import Record

MAX_NUMBERS = 2**22  # in one summary of one sender
_NEVER, _PENDING, _KNOWN = range(3)


@dataclass(frozen=True, repr=False)
class ReadyMade:
    """A memory that its class and arguments define. Its `repr` is the code that builds it."""

    name: ClassVar[str]
    hears_self: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_flag("hears_self", self.hears_self)

    def arguments(self) -> dict[str, Any]:
        """The keywords that build it again."""
        return {
            x.name: getattr(self, x.name)
            for x in sorted(fields(self), key=lambda x: x.kw_only is True)
        }

    def __repr__(self) -> str:
        defaults = {x.name: x.default for x in fields(self)}
        given = [f"{name}={x!r}" for name, x in self.arguments().items() if x != defaults[name]]
        return f"fsc.{type(self).__name__}({', '.join(given)})"

    def __str__(self) -> str:
        return repr(self).removeprefix("fsc.")


@dataclass(frozen=True, repr=False)
class Window(ReadyMade):
    """The last steps, oldest first: the `window` option, in a form that can join a list.

    Args:
        length: The number of steps kept.
        stride: Only steps 0, `stride`, 2 `stride` and so on are kept. The step number modulo
            `stride` is then part of the state.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> Window(4, stride=3)
    fsc.Window(length=4, stride=3)
    """

    name = "window"
    length: int
    stride: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("length", self.length, least=0, most=MAX_STEPS_KEPT)
        check_count("stride", self.stride, least=1, most=MAX_STEPS_KEPT)


class Summary(ReadyMade, Memory):
    """A `Memory` that takes its `space` from the records that it reads.

    `update` reads one record. As a shared memory it is run for each sender apart. The state begins
    as the value of its space that is nearest to zero.

    Args:
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> isinstance(Counts(), Summary)
    True
    """

    by_action: ClassVar[bool] = False  # each part of the state has entries for each action in turn

    @abstractmethod
    def space_for(self, example: Record) -> spaces.Space[Any]:
        """The space of the state, for records like the one row of `example`."""

    @abstractmethod
    def update(self, state: Any, record: Record) -> Any:  # type: ignore[override]
        """The state after reading `record`."""

    def fitted(self, example: Record) -> Self:
        """A copy whose `space` suits records like the one row of `example`."""
        fitted = copy.copy(self)
        object.__setattr__(fitted, "space", self.space_for(example))
        return fitted

    def initial(self, batch: int) -> Any:
        codec = Codec(self.space, "state")
        return codec.write(tuple(x[None].repeat(batch, axis=0) for x in codec.nearest(0)))

    def _shape(self, *sizes: int) -> tuple[int, ...]:
        if (count := math.prod(sizes)) > MAX_NUMBERS:
            raise ValueError(
                f"{self} would hold {count:,} numbers, past the limit of {MAX_NUMBERS:,}"
            )
        return sizes

    def _count_actions(self, example: Record) -> int:
        if not {"observation", "action"} <= set(example.fields):
            raise ValueError(
                f"{self} pairs actions with observations, but reads only {example.fields}. Over "
                "messages it needs share='both'"
            )
        return int(example.flags("action", joint=True).shape[-1])


@dataclass(frozen=True, repr=False)
class First(Summary):
    """The episode's first observation, or a sender's first message.

    The state has that `value`, and `seen`, which is 0 until there is one.

    Args:
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("tmaze", local=First())
    >>> _ = env.reset(seed=0)
    >>> env.describe(env.step({"0": 2})[0]["0"])["local"]["seen"]
    1
    """

    name = "first"

    def space_for(self, example: Record) -> spaces.Space[Any]:
        return spaces.Dict(seen=spaces.Discrete(2), value=example.space(example.fields[0]))

    def update(self, state: Any, record: Record) -> Any:  # type: ignore[override]
        seen, xp = state["seen"], namespace(state["seen"])

        def keep(old: Array, new: Array) -> Array:
            return xp.where(xp.reshape(seen > 0, (-1, *[1] * (old.ndim - 1))), old, new)

        value = map_arrays(keep, state["value"], getattr(record, record.fields[0]))
        return {"seen": seen * 0 + 1, "value": value}


@dataclass(frozen=True, repr=False)
class Counts(Summary):
    """How often each part of the observation, or of a message, has had each value.

    There is a count for each of `Record.flags`.

    Args:
        limit: Counts stop here. With 1 they say which values have been seen.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("mabc", share="actions", shared=Counts(limit=2))
    >>> _ = env.reset(seed=0)
    >>> steps = [env.step({"0": 0, "1": 1})[0] for _ in range(3)]
    >>> env.describe("0", steps[-1]["0"])["shared"]
    {'1': array([0, 2])}
    """

    name = "counts"
    limit: int = 31

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("limit", self.limit, least=1, most=MAX_STEPS_KEPT)

    def space_for(self, example: Record) -> spaces.Space[Any]:
        shape = self._shape(example.flags(example.fields[0]).shape[-1])
        return spaces.MultiDiscrete(np.full(shape, self.limit + 1))

    def update(self, state: Array, record: Record) -> Array:  # type: ignore[override]
        return namespace(state).clip(state + record.flags(record.fields[0]), 0, self.limit)


@dataclass(frozen=True, repr=False)
class Outcomes(Summary):
    """For each action, the observation that followed its last use: a board, as far as it is known.

    Each part of the state has a row for each of the action's joint `Record.flags`. `symbols` is 0
    for an action never taken, 1 for the latest (whose outcome is the current observation), and
    otherwise 2 plus each discrete part of the outcome. `numbers` holds its other parts, and
    `reward` the reward if that is remembered.

    Args:
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("tmaze", local=Outcomes())
    >>> _ = env.reset(seed=0)
    >>> env.describe(env.step({"0": 2})[0]["0"])["local"]["symbols"].tolist()
    [[0], [0], [1]]
    """

    name = "outcomes"
    by_action = True

    def space_for(self, example: Record) -> spaces.Space[Any]:
        actions, sizes = self._count_actions(example), example.sizes("observation")
        shape = self._shape(actions, max(len(sizes), 1))
        values = np.broadcast_to(sizes if len(sizes) else 1, shape)
        parts: dict[str, Any] = {"symbols": spaces.MultiDiscrete(values + _KNOWN)}
        if width := example.numbers("observation").shape[-1]:
            parts["numbers"] = _reals(self._shape(actions * width))
        if "reward" in example.fields:
            parts["reward"] = _reals((actions,))
        return spaces.Dict(parts)

    def update(self, state: Any, record: Record) -> Any:  # type: ignore[override]
        symbols, taken = state["symbols"], record.flags("action", joint=True)
        xp, is_pending = namespace(symbols), symbols[..., :1] == _PENDING
        seen = record.symbols("observation")[:, None] if len(record.sizes("observation")) else 0
        known = xp.where(is_pending, seen + _KNOWN, symbols)
        new = {"symbols": xp.where(taken[..., None], _PENDING, known)}
        if "numbers" in state:
            numbers = record.numbers("observation")[:, None]
            old = xp.reshape(state["numbers"], (*taken.shape, -1))
            new["numbers"] = xp.where(is_pending, numbers, old)
        if "reward" in state:
            new["reward"] = xp.where(taken, record.reward[:, None], state["reward"])
        return new


@dataclass(frozen=True, repr=False)
class OutcomeCounts(Summary):
    """For each action, how often each observation has followed it: a bandit's statistics.

    `counts` has an entry for each pair of the action's joint `Record.flags` and the observation's,
    the latter fastest. `shares` is each count's share of its action's total, once 1 is added to
    every count, less the even share. `pending` flags the latest action, whose outcome is the
    current observation and is not yet counted. If rewards are remembered, `reward` has each
    action's total.

    Args:
        limit: Counts stop here.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("tmaze", local=OutcomeCounts())
    >>> _ = env.reset(seed=0)
    >>> steps = [env.step({"0": 2})[0] for _ in range(4)]
    >>> env.describe(steps[-1]["0"])["local"]["counts"].reshape(3, 5).sum(axis=1)
    array([0, 0, 3])
    """

    name = "outcome-counts"
    by_action = True
    limit: int = 255

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("limit", self.limit, least=1, most=MAX_STEPS_KEPT)

    def space_for(self, example: Record) -> spaces.Space[Any]:
        actions = self._count_actions(example)
        shape = self._shape(actions * example.flags("observation").shape[-1])
        parts: dict[str, Any] = {
            "counts": spaces.Box(0, self.limit, shape, np.int32),
            "shares": spaces.Box(-1, 1, shape),
            "pending": spaces.MultiBinary(actions),
        }
        return spaces.Dict(
            parts | ({"reward": _reals((actions,))} if "reward" in example.fields else {})
        )

    def update(self, state: Any, record: Record) -> Any:  # type: ignore[override]
        xp, taken = namespace(state["counts"]), record.flags("action", joint=True)
        flags = record.flags("observation")[:, None]
        counts = xp.reshape(state["counts"], (*taken.shape, -1))
        counts = xp.clip(counts + ((state["pending"] > 0)[..., None] & flags), 0, self.limit)
        totals = xp.sum(counts, -1)[..., None]
        shares = (counts - totals / flags.shape[-1]) / (totals + flags.shape[-1])
        new = {"counts": counts, "shares": shares, "pending": taken}
        if "reward" in state:
            new["reward"] = state["reward"] + taken * record.reward[:, None]
        return new


@dataclass(frozen=True, repr=False)
class Means(Summary):
    """Running means of `Record.vector()`, which smooth noise and, between them, show trends.

    The state lists the means for each rate in turn, as float32. They begin at 0.

    Args:
        rates: At each step a mean moves this share of the way to the new value.
        hears_self: As a shared memory, also read the agent's own delayed message.

    >>> import fsc_wrappers as fsc
    >>> env = fsc.make("mabc", share="actions", shared=Means(rates=[0.5]))
    >>> _ = env.reset(seed=0)
    >>> env.describe("0", env.step({"0": 0, "1": 1})[0]["0"])["shared"]
    {'1': array([0. , 0.5], dtype=float32)}
    """

    name = "means"
    rates: Sequence[float] = (0.5, 0.25, 0.125, 0.0625)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.rates, Sequence | np.ndarray) or not len(self.rates):
            raise TypeError(f"rates must be a list of numbers, got {self.rates!r}")
        for rate in self.rates:
            check_positive("a rate", rate)
            if rate > 1:
                raise ValueError(f"a rate must be at most 1, got {rate}")
        object.__setattr__(self, "rates", tuple(map(float, self.rates)))

    def space_for(self, example: Record) -> spaces.Space[Any]:
        return _reals(self._shape(len(self.rates) * example.vector().shape[-1]))

    def update(self, state: Array, record: Record) -> Array:  # type: ignore[override]
        xp = namespace(state)
        vectors = xp.astype(record.vector(), np.float32)
        means = xp.reshape(state, (len(state), len(self.rates), -1))
        moved = [means[:, k] + x * (vectors - means[:, k]) for k, x in enumerate(self.rates)]
        return xp.concat(moved, -1)


READY_MADE = {x.name: x for x in (Window, First, Counts, Outcomes, OutcomeCounts, Means)}


def _reals(shape: tuple[int, ...]) -> spaces.Box:
    """Finite bounds, because the libraries' checkers warn of infinite ones."""
    return spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, shape)
