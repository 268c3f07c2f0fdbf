"""What a central critic reads beside an agent's own information state. No policy reads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fsc_baselines.policies.parameter_sharing import ParameterSharing
from fsc_wrappers import AgentMemory, BatchedMemory, Channel, JointState
from fsc_wrappers.channel import Listener
from fsc_wrappers.memory import Block, Layout
from fsc_wrappers.spaces import Arrays, Codec, RecordSpec, namespace

_MOST_LISTED = 16  # the states of a larger team are averaged, so that the cost stays linear


class CentralView:
    """Adds the environment's `state()`, or else the teammates' observations and local states.

    With `teams` it is always the latter, as `state()` would show the other teams. `layouts` has
    the layout of what each actor's critic reads. The copies must have been reset.
    """

    def __init__(self, env: BatchedMemory, sharing: ParameterSharing) -> None:
        memory, self._sharing = env.memory, sharing
        example = env.env.global_state() if memory.options.teams is None else None
        self.reads_state = env.keeps_global_state = example is not None
        if example is not None:
            self._codec = Codec(_space_of(example), "state")
            spec = RecordSpec({"state": self._codec}, may_be_empty=False)
            added = [[Block("shared", spec, 1, None)]] * len(sharing.agents)
        else:
            specs = [_own_spec(own) for own in sharing.memories]
            actors = sharing.actor_of.tolist()
            is_crowd = max(map(len, memory.topology.teams)) > _MOST_LISTED
            self._channel = channel = Channel(
                memory.topology.without_neighbours(), [specs[k] for k in actors],
                [Listener(padded_with=f"actor {k}") for k in actors], keys=actors,
                pool="mean" if is_crowd else "none",
            )  # fmt: skip
            self._specs = specs
            added = [[Block("shared", *slots) for slots in parts] for parts in channel.slots]
        self.layouts = [Layout(x.layout.blocks + more) for x, more in zip(sharing.memories, added)]

    def states(self, state: JointState, global_state: np.ndarray | None) -> list[Arrays]:
        """For each actor, the arrays of its `layouts`: (copies, its agents, width)."""
        own = self._sharing.states(state)
        xp = namespace(own[0][0])
        if global_state is not None:
            rows = global_state.reshape(len(global_state), 1, -1)
            shown = xp.asarray(rows.astype(self._codec.leaves[0].dtype))
            return [(*x, xp.broadcast_to(shown, (*x[0].shape[:2], shown.shape[-1]))) for x in own]
        sent = [
            (xp.zeros((*x[0].shape[:2], 1), np.int64), *x[: len(spec.blank) - 1])
            for x, spec in zip(own, self._specs)
        ]
        inboxes: Sequence[Arrays] = self._channel.deliver((), sent)[0]
        return [(*x, *inbox) for x, inbox in zip(own, inboxes)]


def _own_spec(memory: AgentMemory) -> RecordSpec:
    """An observation and a local state as one record. A shared state would repeat the others'."""
    # The first discrete part says whether a slot is empty, and a window's own may be.
    fields = {"present": Codec(spaces.Discrete(1), "present")}
    for number, block in enumerate(memory.layout.blocks):
        if block.section in ("observation", "local"):
            fields |= {f"{number}/{name}": codec for name, codec in block.spec.fields.items()}
    return RecordSpec(fields)


def _space_of(states: np.ndarray) -> spaces.Space[Any]:
    if states.dtype == np.uint8:
        return spaces.Box(0, 255, states.shape[1:], np.uint8)
    dtype = np.float64 if states.dtype == np.float64 else np.float32
    return spaces.Box(-np.inf, np.inf, states.shape[1:], dtype)
