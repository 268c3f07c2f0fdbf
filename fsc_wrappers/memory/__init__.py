"""What agents remember. Knows no environment API."""

from fsc_wrappers.memory.layout import Block, Layout
from fsc_wrappers.memory.options import OptionKeywords, RewardName, Share
from fsc_wrappers.memory.recurrent import side_by_side
from fsc_wrappers.memory.summaries import READY_MADE

__all__ = [
    "READY_MADE",
    "Block",
    "Layout",
    "OptionKeywords",
    "RewardName",
    "Share",
    "side_by_side",
]
