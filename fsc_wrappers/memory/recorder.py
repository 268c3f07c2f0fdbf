"""Makes the records of one agent's step: the one that it keeps, and the one that it sends."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

import numpy as np
from gymnasium import spaces

from fsc_wrappers.memory.options import Message, Options
from fsc_wrappers.spaces.agents import AgentSpaces
from fsc_wrappers.spaces.arrays import Arrays, like, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.namespaces import NUMPY, Array, namespace
from fsc_wrappers.spaces.records import RecordSpec

GOALS = ("achieved_goal", "desired_goal")
_TRIAL_ROWS = 1024

# Finite, because the libraries' checkers warn of infinite bounds.
_REWARDS = spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, ())


class Recorder:
    """`own` is the spec of a step as its agent remembers it, and `message` as the others do."""

    def __init__(self, own: AgentSpaces, options: Options, owner: Hashable) -> None:
        self.spaces = own
        self._owner = owner
        self._share = share = options.share
        whole = remembered = own.observation
        if (keys := _remembered_keys(whole, options, owner)) is not None:
            remembered = Codec(spaces.Dict([(x, whole.space[x]) for x in keys]), "observation")  # type: ignore[index]
        leaves = [leaf for leaf in whole.leaves if keys is None or leaf.path[0] in keys]
        columns = [x.column + np.arange(x.width) for x in leaves if x.is_discrete]
        self._columns = np.concatenate(columns) if keys and columns else None
        self._arrays = sorted({leaf.array for leaf in leaves})
        self._is_whole = keys is None and own.is_plain
        self._clips = bool(own.action.numeric)

        fields = {"observation": remembered, "action": own.action}
        rewards = {"reward": Codec(_REWARDS, "reward")} if options.remember_rewards else {}
        self._keeps_rewards = options.remember_rewards
        self.own = RecordSpec(fields | rewards)
        sent = {"observation": remembered} if share in ("observations", "both") else {}
        sent |= {"action": own.signals.bare} if share in ("actions", "both") else {}
        if isinstance(share, Message):
            sent = {"message": Codec(share.space, "message", owner)}
        if own.signals.count:
            sent["signal"] = Codec(spaces.Discrete(own.signals.count), "signal")
        self.message = RecordSpec(sent)
        if isinstance(share, Message):
            check_repeats(
                "the message function",
                lambda seen, played: self.send(seen, played, None),
                [own.observation, own.action],
            )

    def _remembered(self, observation: Arrays) -> Arrays:
        kept = [observation[at] for at in self._arrays]
        if self._columns is not None:
            xp = namespace(kept[0])
            kept[0] = xp.take(kept[0], xp.asarray(self._columns), -1)
        return tuple(kept)

    def step(
        self, observation: Arrays, action: Arrays, reward: Array, acted: Array | None
    ) -> Arrays:
        """The agent's own record. A real-valued action past its bounds is kept as the bound."""
        arrays = observation if self._is_whole else self._remembered(observation)
        arrays += self.spaces.action.clip(action) if self._clips else action
        if self._keeps_rewards:
            arrays += (namespace(reward).astype(reward[..., None], np.float32),)
        return self.own.record(arrays, acted) if self.own.is_marked or acted is not None else arrays

    def send(self, observation: Arrays, action: Arrays, acted: Array | None) -> Arrays:
        """The record that the others will hear."""
        seen = observation if self._is_whole else self._remembered(observation)
        if self._share == "observations" and not self.spaces.signals.count:
            return self.message.record(seen, acted)
        if acted is not None:  # a function gets values of the spaces, whatever was passed
            action = select(acted, action, like(acted, self.spaces.absent_action))
        played, signal = self.spaces.signals.split(self.spaces.action.clip(action))
        if not isinstance(self._share, Message):
            fields = self.message.fields
            sent = seen * ("observation" in fields) + played * ("action" in fields)
            return self.message.record(sent + signal, acted)
        observations = self.own.fields["observation"].write(as_rows(seen))
        made = self._share.function(observations, self.spaces.signals.bare.write(as_rows(played)))
        sent = from_rows(self.message.fields["message"], made, action[0], acted, self._owner)
        return self.message.record(sent + signal, acted)


def as_rows(arrays: Arrays) -> Arrays:
    """Arrays with all their batch axes as one, as users' functions take them."""
    xp = namespace(arrays[0])
    return tuple([xp.reshape(x, (-1, x.shape[-1])) for x in arrays])


def from_rows(
    codec: Codec, nest: object, example: Array, used: Array | None, owner: Hashable
) -> Arrays:
    """What a user's function gave, with the batch axes of `example`.

    NumPy values are checked against the space, in the rows that are `used`.
    """
    batch = tuple(example.shape[:-1])
    if isinstance(example, np.ndarray):
        ignored = None if used is None else ~used.ravel()
        rows = codec.read_batch(nest, (math.prod(batch),), owner, ignored)
        return tuple([x.reshape(*batch, -1) for x in rows])
    arrays = codec.flatten(nest, batch)
    if namespace(arrays[0]) is NUMPY:
        raise TypeError(f"it gave NumPy arrays for the {codec.name}")
    return arrays


def check_repeats(name: str, function: Callable[..., Arrays], codecs: list[Codec]) -> None:
    """Refuse a user's function that gives two results for one batch of values of `codecs`."""
    rows = min(_TRIAL_ROWS, 1 + 2**18 // sum(len(x) for codec in codecs for x in codec.blank))
    rng = np.random.default_rng(0)
    try:
        with np.errstate(all="ignore"):
            values = [codec.samples(rows, rng) for codec in codecs]
            first, second = function(*values), function(*values)
    except Exception:  # it may be for another array library, or expect no such values
        return
    if not all(np.array_equal(x, y, equal_nan=True) for x, y in zip(first, second)):
        raise ValueError(
            f"{name} gave two results for the same input, so no seed could repeat a run. It must "
            "be deterministic; to lose messages at random, use drop"
        )


def has_goals(space: spaces.Space[object]) -> bool:
    """Whether `space` is that of a goal environment."""
    return isinstance(space, spaces.Dict) and set(GOALS) <= space.spaces.keys()


def _remembered_keys(observation: Codec, options: Options, owner: Hashable) -> list[str] | None:
    """The keys of the observation that are remembered, or None for all of it."""
    space, wanted = observation.space, options.remember
    keys = list(space.spaces) if isinstance(space, spaces.Dict) else []
    if wanted is None and options.encoding == "dict" and has_goals(space):
        # Hindsight replay replaces the goal, so a remembered one would contradict it.
        wanted = [key for key in keys if key != "desired_goal"]
    if wanted is None or wanted == "all":
        return None
    if not wanted or set(wanted) - set(keys):
        raise ValueError(
            f"agent {owner!r}: remember needs some keys of a Dict observation, but got "
            f"{list(wanted)} for {space}. Masks and parts with no fixed size are never remembered"
        )
    return [key for key in keys if key in wanted]
