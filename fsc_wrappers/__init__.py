"""Finite memory for the agents of any partially observable environment."""

import importlib
from typing import TYPE_CHECKING, Any

from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.games.catalog import make_game, register_games
from fsc_wrappers.memory.options import Message, Options
from fsc_wrappers.memory.records import Record
from fsc_wrappers.memory.rules import Automaton, Memory, Rule
from fsc_wrappers.memory.stock import evidence_count, last_seen
from fsc_wrappers.sources import make, make_env
from fsc_wrappers.wrappers.aec import AECMemory
from fsc_wrappers.wrappers.dispatch import wrap
from fsc_wrappers.wrappers.gymnasium_env import GymMemory
from fsc_wrappers.wrappers.gymnasium_vector import GymVectorMemory
from fsc_wrappers.wrappers.parallel import ParallelMemory

if TYPE_CHECKING:
    from fsc_wrappers.games.finite import FiniteGame
    from fsc_wrappers.games.problems import read_problem
    from fsc_wrappers.memory.codebook import CodebookAutomaton
    from fsc_wrappers.vector.making import make_sb3, make_vec
    from fsc_wrappers.vector.parallel_vector import ParallelVectorMemory

__version__ = "0.1.0"

__all__ = [
    "AECMemory",
    "Automaton",
    "BatchedGame",
    "CodebookAutomaton",
    "FiniteGame",
    "GymMemory",
    "GymVectorMemory",
    "Memory",
    "Message",
    "Options",
    "Outcome",
    "ParallelMemory",
    "ParallelVectorMemory",
    "Record",
    "Rule",
    "evidence_count",
    "last_seen",
    "make",
    "make_env",
    "make_game",
    "make_sb3",
    "make_vec",
    "read_problem",
    "wrap",
]

# Imported on first use, so that importing the package stays quick.
_LATER = {
    "FiniteGame": "fsc_wrappers.games.finite",
    "read_problem": "fsc_wrappers.games.problems",
    "CodebookAutomaton": "fsc_wrappers.memory.codebook",
    "make_sb3": "fsc_wrappers.vector.making",
    "make_vec": "fsc_wrappers.vector.making",
    "ParallelVectorMemory": "fsc_wrappers.vector.parallel_vector",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATER[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER})


register_games()
