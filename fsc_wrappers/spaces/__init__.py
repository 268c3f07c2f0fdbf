"""Values of Gymnasium spaces as arrays: observations, actions, masks and rewards."""

from fsc_wrappers.spaces.agents import JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, from_integers, map_arrays, to_integers
from fsc_wrappers.spaces.codec import Codec
from fsc_wrappers.spaces.masks import MaskCodec, mask_in
from fsc_wrappers.spaces.namespaces import namespace
from fsc_wrappers.spaces.records import Record, RecordSpec
from fsc_wrappers.spaces.regrouping import Regrouping

__all__ = [
    "Arrays",
    "Codec",
    "JointSpaces",
    "MaskCodec",
    "Record",
    "RecordSpec",
    "Regrouping",
    "from_integers",
    "map_arrays",
    "mask_in",
    "namespace",
    "to_integers",
]
