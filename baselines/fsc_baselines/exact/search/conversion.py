"""Between controllers, which act on a node and an observation, and policy graphs."""

from __future__ import annotations

import math

import numpy as np

from fsc_baselines.exact.policy_graphs.evaluation import solve_mass, solve_values
from fsc_baselines.exact.policy_graphs.model import Layer, Model, Nodes, widths
from fsc_baselines.exact.search.controllers import ControllerTables
from fsc_baselines.numbering import Numbering

_TOLERANCE = 1e-3  # the value's error is that of the estimates, times the square of this


def layer_of(controllers: list[ControllerTables]) -> Layer:
    """Controllers of one phase as policy graphs, whose nodes are an action and a next node."""
    layer = []
    for actions, next_node, visits in (map(np.concatenate, x) for x in controllers):
        numbering, is_used = Numbering(2), visits > 0
        numbering.add(actions[is_used][:1], np.zeros(1, np.int64))  # play begins at node 0
        edges = np.zeros_like(next_node)
        edges[is_used] = numbering.add(actions[is_used], next_node[is_used])
        # An observation that never comes is treated as the node's most frequent one.
        usual = np.take_along_axis(edges, visits.argmax(axis=1)[:, None], axis=1)
        played, reached = numbering.rows.T
        layer.append(Nodes(played.copy(), np.where(is_used, edges, usual)[reached]))
    return layer


def controllers_of(
    model: Model, layers: list[Layer], estimates: tuple[np.ndarray, np.ndarray] | None
) -> tuple[list[ControllerTables], float]:
    """Controllers of one phase that act as the layers do, and their exact value.

    An endless game has one layer, with `estimates` of its values and mass.
    """
    reached, value = (
        _endless(model, layers[0], *estimates) if estimates else _layered(model, layers)
    )
    return [_controller(model, layers, reached, agent) for agent in range(len(layers[0]))], value


def _controller(
    model: Model, layers: list[Layer], reached: list[np.ndarray], agent: int
) -> ControllerTables:
    """Its node is the graph's node of the step before, and its visits only say what is reached."""
    can_see, is_endless = _can_see(model, agent), len(layers) == 1
    parts, first = [], 0
    for layer, after, mass in zip(layers, layers if is_endless else layers[1:], reached):
        actions, nodes = model.joint(layer, widths(after))[0], layer[agent]
        flat, visits = mass.reshape(len(mass), -1), np.zeros((len(actions), can_see.shape[2]))
        for action in np.unique(actions):
            visits[actions == action] = flat[:, actions == action].T @ can_see[:, action]
        before = math.prod(widths(layer)[:agent])
        visits = visits.reshape(before, len(nodes.actions), -1, visits.shape[1]).sum(axis=(0, 2))
        first += 0 if is_endless else len(nodes.actions)
        parts.append([after[agent].actions[nodes.edges], first + nodes.edges, visits])
    if not is_endless:  # the nodes after the last step, which never act
        parts.append([np.zeros_like(layers[-1][agent].edges)] * 3)
    return ControllerTables(*(np.concatenate(x)[None] for x in zip(*parts)))


def _can_see(model: Model, agent: int) -> np.ndarray:
    """Whether each observation of an agent may follow, by state and joint action."""
    tables = model.tables
    flags = np.zeros((model.rewards.size, tables.observation_counts[agent]), bool)
    flags[tables.outcome_rows(), model.observations[agent, tables.observation]] = True
    flags[tables.start_row :] = flags[tables.start_row]
    return flags.reshape(*model.rewards.shape, -1)


def _endless(
    model: Model, layer: Layer, values: np.ndarray, mass: np.ndarray
) -> tuple[list[np.ndarray], float]:
    """A mass that is positive on exactly what can be reached, and the value."""
    own = widths(layer)
    joint, reached, count = model.joint(layer, own), model.start(own), 0
    while count < (count := int(np.count_nonzero(reached))):
        reached = np.sign(reached + model.advance(joint, reached, own))
    mass = solve_mass(model, layer, mass, _TOLERANCE)
    return [reached], solve_values(model, layer, values, _TOLERANCE).at_start(model, mass)


def _layered(model: Model, layers: list[Layer]) -> tuple[list[np.ndarray], float]:
    """The same for each layer of a horizon but the last."""
    reached = [model.start(widths(layers[0]))]
    for layer, after in zip(layers, map(widths, layers[1:-1])):
        reached.append(np.sign(model.advance(model.joint(layer, after), reached[-1], after)))
    values = np.zeros((len(model.rewards), *(1 for _ in layers[0])))
    for layer in reversed(layers):
        values = model.values(layer, values)
    return reached, float(values[-1].flat[0] / model.discount)
