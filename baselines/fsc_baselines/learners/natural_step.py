"""One update of a network along the natural gradient, with or without a line search."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

from fsc_baselines.learners.derivatives import Linearised
from fsc_baselines.learners.maths import Product, conjugate_gradient, line_search
from fsc_baselines.learners.settings import Training
from fsc_baselines.policies.inputs import Inputs
from fsc_baselines.policies.neural import NeuralActor

BARRIER = 0.01  # the weight of the log barrier in the entropy bonus


class States(NamedTuple):
    """Distinct information states, with the share of the samples that each had."""

    inputs: Inputs
    masks: torch.Tensor | None  # (logits, states)
    shares: torch.Tensor


class Moves(NamedTuple):
    """Draws in those states. Each one's advantage is weighted by its share of the samples."""

    states: torch.Tensor
    choices: torch.Tensor
    numbers: torch.Tensor
    advantages: torch.Tensor


class Update(NamedTuple):
    """New weights, or the old ones with the reason for keeping them."""

    weights: torch.Tensor
    kl: float
    entropy: float
    skipped: str = ""


def fisher_product(actor: NeuralActor, states: States, damping: float) -> Product:
    """v -> (F + damping) v, with F = J' F_outputs J in closed form."""
    distribution = actor.distribution
    network = Linearised(actor.network, actor.weights, states.inputs)
    curvatures = distribution.curvatures(distribution.parameters(network.outputs, states.masks))

    def product(direction: torch.Tensor) -> torch.Tensor:
        slopes = distribution.fisher_product(curvatures, network.push(direction))
        return network.pull(slopes.mul_(states.shares)).add_(direction, alpha=damping)

    return product


def natural_step(
    actor: NeuralActor,
    states: States,
    moves: Moves,
    fisher_states: States,
    entropy_weight: float,
    settings: Training,
) -> Update:
    """TRPO or NPG. The Fisher matrix is taken over `fisher_states`, which may be a sample."""
    distribution, weights = actor.distribution, actor.weights
    network = Linearised(actor.network, weights, states.inputs)
    outputs = network.outputs.requires_grad_()
    parameters = distribution.parameters(outputs, states.masks)
    log_probabilities = distribution.log_probabilities(parameters, *moves[:3])

    def bonus(parameters: torch.Tensor) -> torch.Tensor:
        # Entropy's pull vanishes on an action that has become rare. The barrier's does not.
        each = distribution.entropy(parameters) + BARRIER * distribution.barrier(parameters)
        return entropy_weight * (each @ states.shares)

    old_bonus = bonus(parameters)
    objective = log_probabilities @ moves.advantages + old_bonus
    gradient = network.pull(torch.autograd.grad(objective, outputs)[0])
    old, old_logs = parameters.detach(), log_probabilities.detach()
    old_entropy = float(distribution.entropy(old) @ states.shares)

    def skip(reason: str) -> Update:
        return Update(weights, 0.0, old_entropy, reason)

    if not 0 < float(gradient @ gradient) < math.inf:
        return skip(
            "the gradient is zero" if gradient.isfinite().all() else "the gradient is not finite"
        )
    product = fisher_product(actor, fisher_states, settings.damping)
    direction = conjugate_gradient(product, gradient, settings.cg_steps)
    curvature = float(direction @ gradient)  # equals direction' F direction
    if not 0 < curvature < math.inf:
        return skip("the curvature is not positive")

    def measure(step: float) -> tuple[float, float]:
        moved, _ = actor.network.forward(weights + step * direction, states.inputs)
        new = distribution.parameters(moved, states.masks)
        ratios = (distribution.log_probabilities(new, *moves[:3]) - old_logs).exp()
        gain = float((ratios - 1) @ moves.advantages + bonus(new)) - old_bonus.item()
        return gain, float(distribution.kl(old, new) @ states.shares)

    step = settings.step_size or math.sqrt(2 * settings.target_kl / curvature)
    if settings.algo == "trpo":
        found = line_search(measure, step, settings.target_kl)
        if found is None:
            return skip("no step gained within the KL limit")
        step, kl = found
    elif not math.isfinite(kl := measure(step)[1]):
        return skip("the step is not finite")
    return Update(weights + step * direction, kl, old_entropy)
