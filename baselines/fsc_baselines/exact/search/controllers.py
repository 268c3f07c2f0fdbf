"""Controllers whose next node is one more action, so that the exact update learns the memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.model.memories import WrapperMemory
from fsc_baselines.exact.model.solution import Solution
from fsc_baselines.exact.search.merging import merged
from fsc_wrappers import Automaton, FiniteGame, Options
from fsc_wrappers.games import Tables


class ChosenNodes:
    """A local memory of `nodes` states that each agent sets itself, and a clock of `period`.

    A choice is `action * nodes + next node`. A row holds every agent's node, then the clock.
    """

    def __init__(self, tables: Tables, nodes: int, period: int) -> None:
        agents = len(tables.action_counts)
        self.nodes = nodes
        self.period = period
        self.choice_counts = tuple(count * nodes for count in tables.action_counts)
        actions, picked = np.divmod(np.indices(self.choice_counts).reshape(agents, -1), nodes)
        self.joint_actions = np.asarray(np.ravel_multi_index(tuple(actions), tables.action_counts))
        self.initial = np.zeros(agents + 1, np.int64)
        self.carried = np.array([agents])
        self.views: Sequence[np.ndarray] = [np.array([agent, agents]) for agent in range(agents)]
        self.losses = np.ones(1)
        self._picked = picked.T

    def update(
        self,
        rows: np.ndarray,
        observations: np.ndarray,
        choices: np.ndarray,
        rewards: np.ndarray,
        loss: np.ndarray,
    ) -> np.ndarray:
        return np.column_stack([self._picked[choices], (rows[:, -1] + 1) % self.period])


class ControllerTables(NamedTuple):
    """One agent's deterministic controller, in tables indexed [phase, node, observation].

    It starts in phase 0 at node 0, and the phase is the time step modulo the period.
    """

    actions: np.ndarray
    next_node: np.ndarray
    visits: np.ndarray

    @classmethod
    def read(
        cls, views: np.ndarray, memory: ChosenNodes, table: np.ndarray, visits: np.ndarray
    ) -> ControllerTables:
        """The likeliest choices of a table over `views` of `memory`, with their visits."""
        shape = (memory.period, memory.nodes, len(table) // len(views))
        choices, entry_visits = np.zeros(shape, np.int64), np.zeros(shape)
        choices[views[:, 1], views[:, 0]] = table.argmax(axis=1).reshape(len(views), -1)
        entry_visits[views[:, 1], views[:, 0]] = visits.reshape(len(views), -1)
        return cls(*np.divmod(choices, memory.nodes), entry_visits)

    @property
    def used(self) -> np.ndarray:
        """Which nodes are ever visited, by phase."""
        return np.asarray(self.visits.any(axis=-1))

    def folded(self) -> ControllerTables:
        """An equivalent controller with the phase folded into its nodes, and no unused node."""
        used = self.used
        numbers = np.where(used, used.cumsum().reshape(used.shape) - 1, 0)
        phases = np.roll(np.arange(len(used)), -1)[:, None, None]
        next_node = numbers[phases, self.next_node]
        return ControllerTables(
            *(table[used][None] for table in (self.actions, next_node, self.visits))
        )

    def choices(self, nodes: int, rng: np.random.Generator) -> np.ndarray:
        """An equivalent table of choices with `nodes` nodes a phase, no fewer than are in use.

        Spare nodes are copies of used ones and take over some of their entries at random, which
        breaks the symmetry between a copy and its original.
        """
        originals = np.zeros((len(self.actions), nodes), np.int64)
        for phase, weights in enumerate(np.sqrt(self.visits.sum(axis=-1))):
            if weights.any():
                used = np.flatnonzero(weights)
                spare = rng.choice(len(weights), nodes - len(used), p=weights / weights.sum())
                originals[phase] = np.append(used, spare)
        phases = np.arange(len(originals))[:, None]
        wanted = self.next_node[phases, originals]
        is_copy = wanted[..., None] == np.roll(originals, -1, axis=0)[:, None, None]
        next_node = (is_copy + rng.random(is_copy.shape)).argmax(axis=-1)
        return np.asarray(self.actions[phases, originals] * nodes + next_node)


def controllers_solution(
    game: FiniteGame, options: Options, controllers: list[ControllerTables], values: np.ndarray
) -> Solution:
    """Controllers of one phase, minimised, as automata that share nothing."""
    smallest = [merged(x.actions[0], x.next_node[0], x.visits[0] > 0) for x in controllers]
    automata = [Automaton(next_node) for _, next_node in smallest]
    options = replace(
        options,
        window=0,
        share="none",
        shared_window=None,
        remember_rewards=False,
        local=dict(zip(game.possible_agents, automata)),
    )
    views = [np.arange(automaton.states)[:, None] for automaton in automata]
    counts = game.tables.action_counts
    tables = [np.eye(count)[actions.ravel()] for count, (actions, _) in zip(counts, smallest)]
    return Solution.of(WrapperMemory(game, options), views, tables, values)
