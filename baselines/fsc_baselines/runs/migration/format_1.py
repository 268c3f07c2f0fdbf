"""Upgrades the arrays of policies and checkpoints from format 1 to format 2."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from fsc_baselines.algos.settings import Training
from fsc_baselines.policies.descriptions import CODE, build_options
from fsc_baselines.runs.migration.records import upgrade_options
from fsc_baselines.runs.migration.slots import old_actors, old_columns
from fsc_baselines.snapshots import Snapshot, pack_json, under, unpack_json, within
from fsc_wrappers import JointMemory


def upgrade_actor(arrays: Snapshot, memory: JointMemory, agent: Hashable) -> Snapshot:
    """The arrays of `agent`'s table or network, in format 2."""
    if "table" in arrays:
        return {**arrays, "states": _padded_states(arrays["states"], memory, agent)}
    return _Network(memory, agent, arrays).actor()


def upgrade_checkpoint(arrays: Snapshot, memory: JointMemory, settings: Training) -> Snapshot:
    """A learner's snapshot, in format 2.

    Format 1's episodes in progress are dropped, so new ones begin.
    """
    if "attempts" not in arrays:
        return _upgrade_learner(arrays, memory, settings)
    attempts, upgraded = unpack_json(arrays["attempts"]), {"rng": arrays["rng"]}
    for number, attempt in enumerate(attempts):
        attempt[1] = described = upgrade_options(attempt[1], 1)
        code = {"share": memory.options.share} if described["share"] == CODE else {}
        learned = memory.with_options(build_options(described, {}, code))
        own = _upgrade_learner(within(str(number), arrays), learned, settings)
        upgraded |= under(str(number), own)
    return {**upgraded, "attempts": pack_json(attempts)}


def _upgrade_learner(arrays: Snapshot, memory: JointMemory, settings: Training) -> Snapshot:
    numbers = old_actors(memory, settings.separate)
    owners = dict(zip(numbers, memory.agents))  # in the order in which today's actors are counted
    renumbered = {old: new for new, old in enumerate(owners)}
    upgraded = {
        "rng": arrays["rng"],
        "actor_of": np.array([renumbered[old] for old in numbers]),
        "offsets/offsets": np.zeros((0, len(numbers))),
        "offsets/length": np.array(-1),
    }
    if table := within("table", arrays):
        keys = np.zeros((len(table["keys"]), 1 + max(x.layout.width for x in memory.groups)), int)
        for old, agent in owners.items():
            rows = table["keys"][:, 0] == old
            stored = table["keys"][rows, 1 : 1 + len(old_columns(memory, agent))]
            states = _padded_states(stored, memory, agent)
            keys[rows, 0], keys[rows, 1 : 1 + states.shape[1]] = renumbered[old], states
        return upgraded | under("table", {**table, "keys": keys})
    for old, agent in owners.items():
        own = within(str(old), arrays)
        network = _Network(memory, agent, within("actor", own))
        upgraded |= under(str(renumbered[old]), network.actor_critic(own))
    return upgraded


def _padded_states(states: np.ndarray, memory: JointMemory, agent: Hashable) -> np.ndarray:
    blank = np.concatenate([array.blank for array in memory.of(agent).layout.arrays]).astype(int)
    padded = np.tile(blank, (len(states), 1))
    padded[:, old_columns(memory, agent)] = states
    return padded


class _Network:
    """Format 1 kept a network as one vector: each layer's (inputs, outputs) matrix, then its bias.

    The first matrix had the rows of the Box values, and then those of the one-hot inputs.
    """

    def __init__(self, memory: JointMemory, agent: Hashable, actor: Snapshot) -> None:
        from fsc_baselines.networks.inputs import InputEncoder  # tables load without torch

        layout, columns = memory.of(agent).layout, old_columns(memory, agent)
        self._actor = actor
        self._encoder = encoder = InputEncoder(layout, convolves=False)
        is_discrete = np.concatenate([np.full(len(x.low), x.is_discrete) for x in layout.arrays])
        is_old_discrete = is_discrete[columns]
        self._values = (np.cumsum(~is_discrete) - 1)[columns[~is_old_discrete]]
        ends = [*encoder.first_indices, encoder.one_hots]
        discrete = (np.cumsum(is_discrete) - 1)[columns[is_old_discrete]]
        self._one_hots = np.array([x for at in discrete for x in range(*ends[at : at + 2])], int)

    def actor(self) -> Snapshot:
        old = self._actor
        scaling = {"mean": self._by_value(old["mean"], 0), "scale": self._by_value(old["scale"], 1)}
        return {
            "hidden": old["hidden"],
            **scaling,
            **under("network", self._weights(old["weights"])),
        }

    def actor_critic(self, arrays: Snapshot) -> Snapshot:
        count, total, squares = arrays["sums"]
        mean = total / np.maximum(count, 1)
        moments = [self._by_value(x, 0) for x in (count, mean, (squares - total * mean).clip(0))]
        critic = under("network", self._weights(arrays["critic/weights"], least_outputs=3))
        for name, vector in zip(("means", "squares"), arrays["critic/moments"]):
            critic |= under(name, self._layers(vector, least_outputs=3))
        parts = under("actor", self.actor()) | under("critic", critic)
        scalars = np.append(arrays["critic/scalars"], 1.0)  # its functions of time had full weight
        return {"moments": np.array(moments), "critic/scalars": scalars, **parts}

    def _by_value(self, old: np.ndarray, padding: float) -> np.ndarray:
        new = np.full((self._encoder.values, *old.shape[1:]), padding, old.dtype)
        new[self._values] = old
        return new

    def _weights(self, vector: np.ndarray, least_outputs: int = 0) -> Snapshot:
        """The zeros of an empty slot were standardised too. Its one-hot input takes that over."""
        layers = self._layers(vector, least_outputs)
        if self._encoder.values and self._encoder.one_hots:
            empty = self._by_value(-self._actor["mean"] / self._actor["scale"], 0)
            added = self._encoder.sum_by_empty_slot(layers["first.values"] * empty[:, None])
            layers["first.one_hots"] += added
        return layers

    def _layers(self, vector: np.ndarray, least_outputs: int) -> Snapshot:
        widths = [len(self._values) + len(self._one_hots), *self._actor["hidden"].tolist()]
        sizes = [(inputs + 1) * outputs for inputs, outputs in pairwise(widths)]
        first, *rest = (
            part.reshape(inputs + 1, -1)
            for part, inputs in zip(np.split(vector, np.cumsum(sizes)), widths)
        )
        rest[-1] = np.pad(rest[-1], [(0, 0), (0, max(least_outputs - rest[-1].shape[1], 0))])
        one_hots = np.zeros((self._encoder.one_hots, first.shape[1]), first.dtype)
        one_hots[self._one_hots] = first[len(self._values) : -1]
        values = self._by_value(first[: len(self._values)], 0)
        layers = {"first.one_hots": one_hots, "first.values": values, "first.bias": first[-1]}
        for number, layer in enumerate(rest):
            layers |= {f"layers.{number}.weight": layer[:-1].T, f"layers.{number}.bias": layer[-1]}
        return {name: array for name, array in layers.items() if array.size}
