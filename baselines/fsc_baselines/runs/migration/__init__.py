"""Upgrades of stored files to the current format. No other package knows the earlier formats."""

from fsc_baselines.runs.migration.arrays import upgrade_actor, upgrade_checkpoint
from fsc_baselines.runs.migration.records import upgrade_options, upgrade_record

__all__ = ["upgrade_actor", "upgrade_checkpoint", "upgrade_options", "upgrade_record"]
