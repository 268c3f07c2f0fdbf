"""Policy graphs, and the two steps that evaluate them: values backwards, and mass forwards.

A *node* plays one action, and has an edge for each observation that may follow. A *layer* holds
every agent's nodes. Its edges lead into the next layer or, in an endless game, into itself. Play
begins in a state of its own, the last, at node 0 of each agent, whose edges read the first
observation. Values and masses have the shape (states + 1, each agent's nodes).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsc_baselines.exact.policy_graphs import kernels
from fsc_baselines.exact.policy_graphs.rules import rules_of
from fsc_wrappers.games import Tables

_CALL_SECONDS = 3e-5  # of Python round each kernel
_OPERATION_SECONDS = 1e-9


class Nodes(NamedTuple):
    """One agent's nodes: `actions` of shape (nodes,), and `edges` of (nodes, observations)."""

    actions: np.ndarray
    edges: np.ndarray

    def take(self, chosen: np.ndarray) -> Nodes:
        return Nodes(self.actions[chosen], self.edges[chosen])

    def extended(self, more: Nodes) -> Nodes:
        return Nodes(*map(np.concatenate, zip(self, more)))

    def led_to(self, kept: np.ndarray, count: int) -> Nodes:
        """These nodes, where only `kept` of the `count` next ones remain. Other edges go to 0."""
        numbers = np.zeros(count, np.int64)
        numbers[kept] = np.arange(len(kept))
        return Nodes(self.actions, numbers[self.edges])

    def filled(self, edges: np.ndarray) -> Nodes:
        """These nodes, with `edges` wherever their own are -1."""
        return Nodes(self.actions, np.where(self.edges < 0, edges, self.edges))


Layer = list[Nodes]
Widths = tuple[int, ...]


def widths(layer: Layer) -> Widths:
    """Each agent's number of nodes."""
    return tuple(len(nodes.actions) for nodes in layer)


def of_nodes(array: np.ndarray, agent: int) -> np.ndarray:
    """Sum a mass, or a product with one, for each node of an agent."""
    return np.asarray(array.sum(axis=tuple(x for x in range(array.ndim) if x != agent + 1)))


class Model:
    """A game with a common reward of shape (states, joint actions), and a discount above 0.

    `work` is the time taken so far, modelled and not measured. `check_time` is called before each
    kernel, and may raise.
    """

    def __init__(self, tables: Tables, rewards: np.ndarray, discount: float) -> None:
        self.tables = tables
        self.discount = discount
        rules = rules_of(tables, rewards)
        self.rules, self.rewards = tuple(rules), rules.rewards
        self.scale = float(np.ptp(rewards)) or 1.0
        counts = tables.observation_counts
        self.observations = np.indices(counts, np.int64).reshape(len(counts), -1)
        self.strides = tables.joint_actions // np.cumprod(tables.action_counts)
        self.branching = (len(rules.transitions[1]) + len(rules.emissions[1])) / self.rewards.size
        # Operations for one joint node in one step.
        self.node_cost = len(self.rewards) * (self.branching + 3) + 2 * self.observations.shape[1]
        self.work = 0.0
        self.check_time: Callable[[], None] = lambda: None

    def widest(self, operations: float) -> int:
        """The nodes that each agent may have, if one step is to cost that much."""
        return int((operations / self.node_cost) ** (1 / len(self.observations)))

    def start(self, own: Widths) -> np.ndarray:
        """The mass at the start, which the first step discounts to 1."""
        mass = np.zeros((len(self.rewards), *own))
        mass[-1].flat[0] = 1 / self.discount
        return mass

    def joint(
        self, layer: Layer, after: Widths, without: int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions and edges of the joint nodes of all agents, or of all but one."""
        actions, edges = np.zeros(1, np.int64), np.zeros_like(self.observations[:1])
        for agent, nodes in enumerate(layer):
            if agent != without:
                actions = (actions[:, None] + self.strides[agent] * nodes.actions).ravel()
                own = nodes.edges[:, self.observations[agent]]
                edges = (edges[:, None] * after[agent] + own).reshape(len(actions), -1)
        return actions, np.ascontiguousarray(edges)

    def values(self, layer: Layer, after: np.ndarray) -> np.ndarray:
        """The values of a layer, given those of the next."""
        joint = self.joint(layer, after.shape[1:])
        return self.expect(joint, after, paid=1.0).reshape(-1, *widths(layer))

    def expect(self, joint: tuple[np.ndarray, ...], after: np.ndarray, paid: float) -> np.ndarray:
        """By state and joint node, `paid` times the reward plus the discounted values `after`."""
        self.count(len(joint[0]) * self.node_cost)
        flat = after.reshape(len(self.rewards), -1)
        return np.asarray(kernels.expect(self.rules, *joint, flat, self.discount, paid))

    def advance(self, joint: tuple[np.ndarray, ...], mass: np.ndarray, after: Widths) -> np.ndarray:
        """`mass` one step on, discounted, in a layer of the widths `after`."""
        self.count(len(joint[0]) * self.node_cost)
        flat = mass.reshape(len(self.rewards), -1)
        moved = kernels.advance(self.rules, *joint, flat, self.discount, math.prod(after))
        return np.asarray(moved).reshape(-1, *after)

    def count(self, operations: float) -> None:
        """Add one kernel's call to `work`."""
        self.check_time()
        self.work += _CALL_SECONDS + _OPERATION_SECONDS * operations
