"""Random changes to the last layers of a horizon, which all agents make together."""

from __future__ import annotations

import numpy as np

from fsc_baselines.exact.policy_graphs.model import Layer, Model, Nodes, widths
from fsc_baselines.sampling import draw

_RANDOM_NODES = 3
_BRANCH_SHARE = 0.7  # of the changes, which apply after one joint node alone


def ended(layers: list[Layer]) -> list[Layer]:
    """The layers, with the edges of the last leading to node 0."""
    return [*layers[:-1], [Nodes(x.actions, np.zeros_like(x.edges)) for x in layers[-1]]]


def random_layer(model: Model, nodes: int, rng: np.random.Generator) -> Layer:
    """A layer that leads into one of the same size."""
    counts = zip(model.tables.action_counts, model.tables.observation_counts)
    return [
        Nodes(rng.integers(actions, size=nodes), rng.integers(nodes, size=(nodes, observations)))
        for actions, observations in counts
    ]


def perturbed(
    model: Model, layers: list[Layer], mass: np.ndarray, rng: np.random.Generator
) -> list[Layer]:
    """As many layers, changed from the second on. The first keeps its nodes, which hold `mass`."""
    place = draw(mass.reshape(1, -1), rng)[0]
    nodes, source = np.unravel_index(place, mass.shape)[1:], np.zeros_like(mass)
    source.flat[place] = 1
    change = _CHANGES[rng.integers(len(_CHANGES))]
    changed = ended(change(model, layers, source, rng))
    if rng.random() >= _BRANCH_SHARE:
        return changed
    both = [
        [
            old.extended(Nodes(new.actions, new.edges + count))
            for old, new, count in zip(layer, other, widths(after))
        ]
        for layer, other, after in zip(layers, changed, [*layers[1:], layers[-1]])
    ]
    for agent, (node, count) in enumerate(zip(nodes, widths(layers[0]))):
        both[0][agent] = both[0][agent].take(np.arange(count) + count * (np.arange(count) == node))
    return ended(both)


def _delayed(model: Model, layers: list[Layer], _: object, rng: np.random.Generator) -> list[Layer]:
    """One joint action is put in, and the plan goes on a step later.

    It is any action, or that of some layer's heaviest nodes.
    """
    example = layers[rng.integers(len(layers))]
    example = example if rng.random() < 0.5 else random_layer(model, 1, rng)
    waiting = [
        Nodes(np.full_like(nodes.actions, other.actions[0]), np.indices(nodes.edges.shape)[0])
        for nodes, other in zip(layers[1], example)
    ]
    return [layers[0], waiting, *layers[1:-1]]


def _hastened(
    model: Model, layers: list[Layer], _: object, rng: np.random.Generator
) -> list[Layer]:
    """A step is left out, and its observation is taken to repeat the one before."""
    first = [
        Nodes(nodes.actions, np.take_along_axis(skipped.edges, nodes.edges, axis=0))
        for nodes, skipped in zip(*layers[:2])
    ]
    return [first, *layers[2:], random_layer(model, 1, rng)]


def _redrawn(model: Model, layers: list[Layer], _: object, rng: np.random.Generator) -> list[Layer]:
    first = [Nodes(x.actions, rng.integers(_RANDOM_NODES, size=x.edges.shape)) for x in layers[0]]
    return [first, *(random_layer(model, _RANDOM_NODES, rng) for _ in layers[1:])]


def _replanned(
    model: Model, layers: list[Layer], source: np.ndarray, rng: np.random.Generator
) -> list[Layer]:
    """The joint actions along one trajectory from `source`, were the state seen by all."""
    counts = zip(model.tables.action_counts, model.tables.observation_counts)
    every = [Nodes(np.arange(actions), np.zeros((actions, x), np.int64)) for actions, x in counts]
    single, q = (1,) * len(every), [np.zeros(len(source))]
    for _ in layers[1:]:
        q.append(
            model.values(every, q[-1].reshape(len(source), -1).max(axis=1).reshape(-1, *single))
        )
    plan = ended(layers[:1])
    for values in q[:0:-1]:
        state = draw(
            model.advance(model.joint(plan[-1], single), source, single).reshape(1, -1), rng
        )
        own = values[state[0]]
        best = (own + 1e-6 * model.scale * rng.random(own.shape)).argmax()
        plan.append(
            [x.take(np.array([a])) for x, a in zip(every, np.unravel_index(best, own.shape))]
        )
        source = np.zeros(len(source))
        source[state] = 1
    return plan


_CHANGES = (_delayed, _hastened, _redrawn, _replanned)
