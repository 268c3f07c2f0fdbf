"""One thin wrapper for each environment API, all on a `JointMemory`."""

from fsc_wrappers.wrappers.base import check_has_no_memory

__all__ = ["check_has_no_memory"]
