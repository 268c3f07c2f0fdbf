"""Upgrades the arrays of policies and checkpoints from format 2 to format 3."""

from __future__ import annotations

import numpy as np

from fsc_baselines.snapshots import Snapshot, pack_json, under, unpack_json, within

_HEADS = 5  # of a critic of format 3


def upgrade_actor(arrays: Snapshot) -> Snapshot:
    """A network read images as vectors, joined no actions, and gave spreads state by state."""
    return arrays if "table" in arrays else {**arrays, "design": np.zeros(5, bool)}


def upgrade_checkpoint(arrays: Snapshot) -> Snapshot:
    """Each actor and critic, wherever it stands in a learner's snapshot."""
    upgraded = dict(arrays)
    for name in arrays:
        if name.endswith("/critic/scalars"):
            prefix = name.removesuffix("/critic/scalars")
            upgraded |= under(prefix, _actor_critic(within(prefix, arrays)))
            upgraded[f"{prefix.rpartition('/')[0]}/iterations".lstrip("/")] = np.array(0)
    if "attempts" in arrays:  # of a learned memory, whose rounds were of two kinds
        attempts = unpack_json(arrays["attempts"])
        for record, _ in attempts:
            record.pop("imitates", None)
        # Its later rounds had more copies, so their episodes begin anew.
        upgraded = {
            k: x for k, x in upgraded.items() if k.split("/")[1:2] not in (["env"], ["log"])
        }
        upgraded["attempts"] = pack_json(attempts)
    return upgraded


def _actor_critic(arrays: Snapshot) -> Snapshot:
    """The critic had one head. Every new one starts as that."""
    actor, critic = upgrade_actor(within("actor", arrays)), within("critic", arrays)
    last = f"layers.{len(actor['hidden']) - 1}."
    for name, array in critic.items():
        if name.partition("/")[2].startswith(last):
            critic[name] = np.concatenate([array] * _HEADS)
    updates, centre, spread, time_weight = critic["scalars"]
    critic |= {"updates": np.array(int(updates)), "time_weight": np.array(time_weight)}
    critic["units"] = np.array([[centre] * _HEADS, [spread] * _HEADS])
    inputs = {"moments": arrays["moments"], "mean": actor["mean"], "scale": actor["scale"]}
    return under("actor", actor) | under("critic", critic) | under("inputs", inputs)
