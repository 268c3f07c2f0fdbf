"""Upgrades of the arrays in policies and checkpoints, one format at a time."""

from __future__ import annotations

from collections.abc import Hashable

from fsc_baselines.algos.settings import Training
from fsc_baselines.runs.migration import format_1, format_2
from fsc_baselines.snapshots import Snapshot
from fsc_wrappers import JointMemory


def upgrade_actor(arrays: Snapshot, version: int, memory: JointMemory, agent: Hashable) -> Snapshot:
    """The arrays of `agent`'s table or network in format `version`, in the current one."""
    arrays = format_1.upgrade_actor(arrays, memory, agent) if version < 2 else arrays
    return format_2.upgrade_actor(arrays) if version < 3 else arrays


def upgrade_checkpoint(
    arrays: Snapshot, version: int, memory: JointMemory, settings: Training
) -> Snapshot:
    """A learner's snapshot in format `version`, in the current one."""
    arrays = format_1.upgrade_checkpoint(arrays, memory, settings) if version < 2 else arrays
    return format_2.upgrade_checkpoint(arrays) if version < 3 else arrays
