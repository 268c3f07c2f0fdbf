"""Random streams and running copies as plain arrays, for checkpoints."""

from __future__ import annotations

import json

import numpy as np

from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.team import TeamState
from fsc_wrappers.vector.copies import Copies
from fsc_wrappers.vector.game_simulator import GameSimulator

Arrays = dict[str, np.ndarray]


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Put a prefix before each name."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `under`, leaving out all other names."""
    start = prefix + "/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def save_json(content: object) -> np.ndarray:
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def save_rng(rng: np.random.Generator) -> np.ndarray:
    return save_json(rng.bit_generator.state)


def restore_rng(rng: np.random.Generator, saved: np.ndarray) -> None:
    rng.bit_generator.state = json.loads(saved.tobytes())


def save_copies(copies: Copies) -> Arrays:
    """The episodes in progress of a batched game. Other environments cannot be saved."""
    simulator = copies.simulator
    if not isinstance(simulator, GameSimulator):
        return {}
    groups, in_transit = copies.state
    planes = [plane for group in groups for part in group for plane in part] + list(in_transit)
    return {
        "rng": save_rng(simulator.rng),
        "game": simulator.state,
        "steps": copies.steps,
        "returns": copies.returns,
        **{f"spare/{number}": part for number, part in enumerate(simulator.spare)},
        **{str(number): plane for number, plane in enumerate(planes)},
    }


def restore_copies(copies: Copies, arrays: Arrays, rng: np.random.Generator) -> None:
    """Resume a batched game where it was; start any other environment on new episodes."""
    simulator = copies.simulator
    if not isinstance(simulator, GameSimulator):
        copies.reset(int(rng.integers(2**31)))
        return
    restore_rng(simulator.rng, arrays["rng"])
    simulator.state, simulator.steps = arrays["game"], arrays["steps"].copy()
    simulator.spare = [part for _, part in sorted(within("spare", arrays).items())]
    copies.steps, copies.returns = arrays["steps"], arrays["returns"]
    planes = (arrays[str(number)] for number in range(len(arrays)))
    groups = [
        GroupState._make([tuple([next(planes) for _ in part]) for part in group])
        for group in copies.state.groups
    ]
    copies.state = TeamState(groups, tuple([next(planes) for _ in copies.state.in_transit]))
