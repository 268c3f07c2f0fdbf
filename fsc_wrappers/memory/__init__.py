"""What agents remember. Knows no environment API."""

from fsc_wrappers.memory.automata import nearest_code
from fsc_wrappers.memory.layout import Block, Layout
from fsc_wrappers.memory.options import OptionKeywords, RewardName, Share

__all__ = ["Block", "Layout", "OptionKeywords", "RewardName", "Share", "nearest_code"]
