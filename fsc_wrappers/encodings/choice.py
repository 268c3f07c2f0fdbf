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


def encodings_for(memory: JointMemory) -> list[Encoding]:
    """The encodings that a memory's options ask for.

    Args:
        memory: The memory of all the agents.

    Returns:
        An encoding for each of its groups.

    >>> import fsc_wrappers as fsc
    >>> encodings_for(fsc.make("mabc", window=0, encoding="index").memory)[0].space
    Discrete(4)
    """
    encodings = []
    for group, own in zip(memory.spaces.groups, memory.groups):
        try:
            encodings.append(_ENCODINGS[memory.options.encoding](own))
        except ValueError as error:
            raise ValueError(f"agent {group.agents[0]!r}: {error}") from None
    return encodings
