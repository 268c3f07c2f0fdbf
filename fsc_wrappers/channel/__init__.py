"""Who hears whom, and when: teams, neighbours, delay, loss and pooling."""

from fsc_wrappers.channel.slots import Listener

__all__ = ["Listener"]
