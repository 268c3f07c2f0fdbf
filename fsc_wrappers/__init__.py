"""Finite memory for the agents of any partially observable environment."""

import importlib
from typing import TYPE_CHECKING, Any

from fsc_wrappers.channel.channel import Channel
from fsc_wrappers.channel.radius import Radius
from fsc_wrappers.encodings.base import Encoding
from fsc_wrappers.envs.sources import make_env
from fsc_wrappers.games.base import BatchedGame, Outcome
from fsc_wrappers.games.catalog import make_game, register_games
from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.memory.agent import AgentMemory
from fsc_wrappers.memory.automata import Automaton, CodebookAutomaton, evidence_count, last_seen
from fsc_wrappers.memory.base import Memory, Rule
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.memory.options import Message, Options
from fsc_wrappers.memory.recurrent import GRU, Registers
from fsc_wrappers.memory.summaries import (
    Counts,
    First,
    Means,
    OutcomeCounts,
    Outcomes,
    Summary,
    Window,
)
from fsc_wrappers.spaces.records import Record
from fsc_wrappers.wrappers.aec import AECMemory
from fsc_wrappers.wrappers.dispatch import make, wrap
from fsc_wrappers.wrappers.gymnasium_env import GymMemory
from fsc_wrappers.wrappers.gymnasium_vector import GymVectorMemory
from fsc_wrappers.wrappers.parallel import ParallelMemory

if TYPE_CHECKING:
    from fsc_wrappers.games.problems import read_problem
    from fsc_wrappers.vector.batched_env import BatchedEnv
    from fsc_wrappers.vector.batched_memory import BatchedMemory, Transition
    from fsc_wrappers.vector.making import make_batched, make_sb3, make_vec
    from fsc_wrappers.vector.parallel_front import ParallelVectorMemory

__version__ = "0.2.0"

__all__ = [
    "GRU",
    "AECMemory",
    "AgentMemory",
    "Automaton",
    "BatchedEnv",
    "BatchedGame",
    "BatchedMemory",
    "Channel",
    "CodebookAutomaton",
    "Counts",
    "Encoding",
    "FiniteGame",
    "First",
    "GymMemory",
    "GymVectorMemory",
    "JointMemory",
    "JointState",
    "Means",
    "Memory",
    "Message",
    "Options",
    "Outcome",
    "OutcomeCounts",
    "Outcomes",
    "ParallelMemory",
    "ParallelVectorMemory",
    "Radius",
    "Record",
    "Registers",
    "Rule",
    "Summary",
    "Transition",
    "Window",
    "evidence_count",
    "last_seen",
    "make",
    "make_batched",
    "make_env",
    "make_game",
    "make_sb3",
    "make_vec",
    "read_problem",
    "wrap",
]

# Imported on first use, so that importing the package stays quick.
_LATER = {
    "read_problem": "fsc_wrappers.games.problems",
    "BatchedEnv": "fsc_wrappers.vector.batched_env",
    "BatchedMemory": "fsc_wrappers.vector.batched_memory",
    "Transition": "fsc_wrappers.vector.batched_memory",
    "make_batched": "fsc_wrappers.vector.making",
    "make_sb3": "fsc_wrappers.vector.making",
    "make_vec": "fsc_wrappers.vector.making",
    "ParallelVectorMemory": "fsc_wrappers.vector.parallel_front",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATER[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER})


register_games()
