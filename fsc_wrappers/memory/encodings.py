"""Three ways to show an information state: a vector, a Dict or a number.

Each encodes planes and decodes them. It can also be built from parts: `piece` encodes one leaf,
`stretches` says in which order pieces make up arrays, and `assemble` turns those arrays into each
agent's observation, as `assemble_one` does for the arrays of a single agent.
"""

from fsc_wrappers.memory.flat import Flat
from fsc_wrappers.memory.index import Index
from fsc_wrappers.memory.named import Named

__all__ = ["ENCODINGS", "Encoding", "Flat", "Index", "Named"]

Encoding = Flat | Index | Named
ENCODINGS: dict[str, type[Encoding]] = {"flat": Flat, "index": Index, "dict": Named}
