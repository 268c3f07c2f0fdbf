"""The encodings by name."""

from __future__ import annotations

from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.encodings.dictionary import DictEncoding
from fsc_wrappers.encodings.flat import FlatEncoding
from fsc_wrappers.encodings.image import ImageEncoding
from fsc_wrappers.encodings.index import IndexEncoding
from fsc_wrappers.memory.joint import JointMemory

_ENCODINGS: dict[str, type[Encoding]] = {
    "flat": FlatEncoding,
    "dict": DictEncoding,
    "index": IndexEncoding,
    "image": ImageEncoding,
}


def encodings_for(memory: JointMemory, keeps_unsized: bool = True) -> list[Encoding]:
    """The encodings that a memory's options ask for.

    Args:
        memory: The memory of all the agents.
        keeps_unsized: Whether to show the parts of an observation that have no fixed size.

    Returns:
        An encoding for each of its groups.

    >>> import fsc_wrappers as fsc
    >>> encodings_for(fsc.make("mabc", window=0, encoding="index").memory)[0].space
    Discrete(4)
    """
    encodings = []
    for group, own in zip(memory.spaces.groups, memory.groups):
        try:
            encodings.append(_ENCODINGS[memory.options.encoding](own, keeps_unsized))
        except ValueError as error:
            raise ValueError(f"agent {group.agents[0]!r}: {error}") from None
    return encodings
