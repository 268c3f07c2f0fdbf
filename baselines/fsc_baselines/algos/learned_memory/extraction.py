"""From one group's trace to its local and shared memories."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from fsc_baselines.algos.learned_memory import reduction
from fsc_baselines.algos.learned_memory.cells import GRUCell, RegisterCell
from fsc_baselines.algos.learned_memory.fit import Predictor
from fsc_baselines.algos.learned_memory.traces import Reading, Trace, lagged
from fsc_baselines.algos.settings import Training
from fsc_baselines.tensors import flushing_subnormals
from fsc_wrappers import Automaton, Memory

_REGISTERS, _VALUES, _UNITS = 16, 6, 64
_FEW_STATES = 48  # that the chosen registers may reach, unless more are asked for
_MOST_LAGS = 4  # of a window, that the fit is shown
_AFFORDABLE = 0.2  # the share of what the registers explain that a reduction may lose


class Effort(NamedTuple):
    """A fit ends after `steps` of Adam, or after `seconds` of CPU time."""

    steps: int
    seconds: float


class Learned(NamedTuple):
    """The memories by "local" and "shared", and whether the windows should stay beside them."""

    memories: dict[str, Memory]
    keeps_windows: bool


def learn_memories(
    trace: Trace, window: int, settings: Training, effort: Effort, rng: np.random.Generator
) -> Learned:
    """The memories of a group whose policy has, or had, windows of that length."""
    hears_self = "local" not in trace.readings
    with torch.random.fork_rng(devices=[]), flushing_subnormals():
        torch.manual_seed(int(rng.integers(2**31)))
        if settings.memory == "gru":
            units, longest = settings.memory_size or _UNITS, int(trace.times.max())
            cells = {name: GRUCell(x, units, longest) for name, x in trace.readings.items()}
            Predictor(trace, [*cells.values()], 0).fit(*effort, rng)
            return Learned({name: x.memory(hears_self) for name, x in cells.items()}, False)
        lags = 0 if settings.memory_states else min(window, _MOST_LAGS)
        can_judge = reduction.can_judge(trace)
        registers = {name: _registers(x, settings, can_judge) for name, x in trace.readings.items()}
        predictor = Predictor(trace, [*registers.values()], 0 if can_judge else lags)
        predictor.fit(*effort, rng)
    if can_judge and (reduced := _reduced(trace, predictor, registers, lags, settings)):
        return reduced
    memories: dict[str, Memory] = {}
    for name, cell in registers.items():
        is_table = cell.shape[0] == 1 and (reading := trace.readings[name]).symbols is not None
        memories[name] = (
            _automaton(cell.tables()[0], cell, reading, hears_self)
            if is_table
            else cell.memory(hears_self)
        )
    return Learned(memories, bool(lags))


def _automaton(table: np.ndarray, cell: RegisterCell, reading: Any, hears_self: bool) -> Automaton:
    """`table` is over the cell's distinct vectors. A record that was never seen changes nothing."""
    _, present, symbols, counts = reading
    by_symbol = np.arange(len(table))[:, None].repeat(np.prod(counts), axis=1)
    by_symbol[:, symbols[present]] = table[:, cell.numbers[present]]
    return Automaton(by_symbol.reshape(-1, *counts), hears_self=hears_self)


def _registers(reading: Reading, settings: Training, can_judge: bool) -> RegisterCell:
    most = settings.memory_states
    if most and (reading.symbols is None or not can_judge):  # so its states cannot be merged
        return RegisterCell(reading, 1, most)
    return RegisterCell(reading, settings.memory_size or _REGISTERS, min(_VALUES, most or _VALUES))


def _reduced(
    trace: Trace,
    predictor: Predictor,
    cells: dict[str, RegisterCell],
    lags: int,
    settings: Training,
) -> Learned | None:
    """The fewest states that predict about as well as all the registers; None if they are many."""
    judge = reduction.Judge(trace, predictor.targets)
    rows, most = np.arange(len(judge.starts)), settings.memory_states
    tables = {name: cell.tables() for name, cell in cells.items()}
    values = {
        name: np.column_stack(
            [reduction.run_table(x, cells[name].numbers, judge.starts) for x in own]
        )
        for name, own in tables.items()
    }
    columns = [(name, k) for name, own in values.items() for k in range(own.shape[1])]
    everything = np.hstack([*values.values()])
    limit = max(_FEW_STATES, 2 * (most or 0)) ** len(cells)
    chosen = reduction.select_registers(judge, everything, limit)
    errors = judge.errors(reduction.numbered(everything[:, chosen]))
    with torch.no_grad():
        states = [cell.features(values[name]) for name, cell in cells.items()]
        own_errors = judge.by_episode(predictor.errors(rows, states)[:, :2].sum(1).numpy())
    if not most and judge.is_better(own_errors, errors, _AFFORDABLE):
        return None

    kept = {name: [k for own, k in (columns[x] for x in chosen) if own == name] for name in cells}
    visited = {name: reduction.numbered(values[name][:, kept[name]]) for name in cells}
    memories: dict[str, Memory] = {}
    for name, cell in cells.items():
        if trace.readings[name].symbols is None:
            memories[name] = cell.memory("local" not in cells, kept[name] or [0])
            continue
        others: Any = sum((x for key, x in visited.items() if key != name), 0 * rows)
        table = reduction.product(tables[name][kept[name]], values[name][:, kept[name]])
        table = reduction.minimised(judge, table, cell.numbers, others, most or len(table))
        visited[name] = reduction.run_table(table, cell.numbers, judge.starts)
        memories[name] = _automaton(table, cell, trace.readings[name], "local" not in cells)
    windows = judge.errors(reduction.numbered(lagged(trace, rows, lags)))
    return Learned(memories, judge.is_better(windows, errors))
