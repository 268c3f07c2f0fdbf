"""A team as rows that one policy plays: row = copy x agents + agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.memory.agent import AgentState
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.spaces.arrays import EMPTY, Arrays, map_arrays, select
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.regrouping import Regrouping


class Rows:
    """Converts between a memory's arrays and batches with one leading axis, in plain spaces."""

    def __init__(self, memory: JointMemory, encodings: list[Encoding]) -> None:
        self._memory = memory
        self._encodings = encodings
        first, *others = groups = memory.spaces.groups
        for group, encoding in zip(others, encodings[1:]):
            pairs = {
                "observation": (encodings[0].space, encoding.space),
                "action": (first.spaces.action.space, group.spaces.action.space),
            }
            for part, (ours, theirs) in pairs.items():
                if Codec(ours, part).signature != Codec(theirs, part).signature:
                    raise ValueError(
                        f"one policy plays every row, but agents {first.agents[0]!r} and "
                        f"{group.agents[0]!r} have different {part} spaces: {ours} and {theirs}"
                    )
        self.observation_space = encodings[0].space
        # SB3 has no mixed actions, so beside a Box the signal is one more number.
        self._signals = signals = first.spaces.signals
        self._is_signal_real = bool(signals.count) and isinstance(signals.bare.space, spaces.Box)
        played = signals.bare if self._is_signal_real else signals.action
        self.action_space: Any = _plain_actions(played, first.agents[0])
        (leaf, *_) = played.leaves
        self._actions = Codec(
            leaf.space if isinstance(leaf.space, spaces.Box) else self.action_space, "action"
        )
        if self._is_signal_real:
            self.action_space = _with_real_signal(self.action_space)
        self._by_group = Regrouping([range(len(memory.agents))], memory.spaces.partition)
        self._order = np.concatenate([group.positions for group in groups]).argsort()

    def read(self, actions: Any, copies: int) -> Sequence[Arrays]:
        """Check a batch of actions, and give each group its arrays."""
        agents = self._memory.agents
        rows = copies * len(agents)
        if len(actions) != rows:
            raise ValueError(f"expected an action for each of {rows} rows, got {len(actions)}")
        signal: Arrays = ()
        if self._is_signal_real:
            numbers, count = np.reshape(actions, (rows, -1)), self._signals.count
            actions = numbers[:, :-1].reshape(rows, *self._actions.leaves[0].shape)
            signal = (np.digitize(numbers[:, -1:], np.linspace(-1, 1, count + 1)[1:-1]),)
        is_long = isinstance(actions, np.ndarray) and actions.ndim == 1
        arrays = signal + self._actions.read(actions.tolist() if is_long else actions, agents)
        return self._by_group([tuple([x.reshape(copies, len(agents), -1) for x in arrays])])

    def encode(
        self, state: JointState, copies: np.ndarray | None = None, absent: np.ndarray | None = None
    ) -> Any:
        """The observations of every row of all `copies`, or of some.

        An agent that is `absent`, by copy and agent, keeps its memory. But it has no identity, no
        clock and no discrete observation, which makes it unlike any agent that plays.
        """
        batches = []
        for group, encoding, own in zip(self._memory.spaces.groups, self._encodings, state.groups):
            if absent is not None:
                own = _blanked(
                    own, absent[:, group.positions], bool(group.spaces.observation.discrete)
                )
            if copies is not None:
                own = AgentState(*[tuple([x.take(copies, axis=0) for x in part]) for part in own])
            batches.append(encoding.encode(own))
        return map_arrays(self.join, *batches)

    def join(self, *by_group: np.ndarray) -> np.ndarray:
        """Arrays of shape (copies, agents of the group, ...) as one of shape (rows, ...)."""
        whole = (
            by_group[0] if len(by_group) == 1 else np.concatenate(by_group, 1).take(self._order, 1)
        )
        return whole.reshape(-1, *whole.shape[2:])

    def padding(self) -> Any:
        """An observation that no agent ever gets: flat, with not one of its flags set."""
        options, encoding = self._memory.options, self._encodings[0]
        own = encoding.memory.spaces
        has_flags = own.observation.discrete or options.clock or options.agent_id
        if options.encoding != "flat" or not has_flags:
            raise ValueError(
                "pad_absent needs encoding='flat' and agent_id=True, or else padding could look "
                "like a real observation"
            )
        box: Any = encoding.state_space
        flat = np.zeros(box.shape, box.dtype).clip(box.low, box.high)
        if own.mask is None:
            return flat
        mask, signals = own.mask.write(own.mask.nearest(1)), own.signals
        return encoding.with_mask(
            flat, signals.mask(mask, signals.allowed) if signals.count else mask
        )


def _blanked(state: AgentState, absent: np.ndarray, is_discrete: bool) -> AgentState:
    def blank(arrays: Arrays) -> Arrays:
        return select(absent, (EMPTY,) * len(arrays), arrays)

    seen = blank(state.observation[:is_discrete]) + state.observation[is_discrete:]
    return AgentState(seen, state.local, state.shared, blank(state.clock), blank(state.identity))


def _plain_actions(codec: Codec, agent: Any) -> spaces.Space[Any]:
    """The same actions in a space that has no nesting, and counts from 0."""
    if len(codec.blank) > 1:
        raise ValueError(
            f"agent {agent!r}: Stable-Baselines3 plays discrete parts, one Box or one MultiBinary, "
            f"but the action space is {codec.space}"
        )
    if codec.discrete:
        is_one = len(codec.leaves) == 1 and not codec.leaves[0].shape
        return spaces.Discrete(int(codec.sizes[0])) if is_one else spaces.MultiDiscrete(codec.sizes)
    (leaf,) = codec.leaves
    if leaf.is_binary:
        return spaces.MultiBinary(leaf.width)
    # SB3 stores actions in the space's dtype, which would cut a Gaussian's draws to whole numbers.
    low, high = (end.reshape(leaf.shape).astype(np.float32) for end in (leaf.low, leaf.high))
    return spaces.Box(low, high) if leaf.is_integer else leaf.space


def _with_real_signal(box: Any) -> spaces.Box:
    """A flat Box with one more number, whose range -1 to 1 is shared evenly among the symbols."""
    low, high = (np.append(end, x).astype(box.dtype) for end, x in ((box.low, -1), (box.high, 1)))
    return spaces.Box(low, high, dtype=low.dtype.type)
