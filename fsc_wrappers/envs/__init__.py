"""Environments by name, and adapters between their APIs. None of this adds a memory."""

from fsc_wrappers.envs.gymnasium_agents import SOLE_AGENT
from fsc_wrappers.envs.layers import declared_limit
from fsc_wrappers.envs.libraries import is_stateless, simulator_of
from fsc_wrappers.envs.sources import HorizonError

__all__ = ["SOLE_AGENT", "HorizonError", "declared_limit", "is_stateless", "simulator_of"]
