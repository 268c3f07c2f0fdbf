"""One step of TRPO or NPG (Schulman et al., 2015; Kakade, 2001), on any torch module."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from fsc_baselines.algos.schedules import target_kl
from fsc_baselines.algos.settings import Training
from fsc_baselines.networks.distribution import ActionDistribution
from fsc_baselines.sampling import ActionParts

BARRIER = 0.01  # the weight of the log barrier in the entropy bonus

Product = Callable[[torch.Tensor], torch.Tensor]


class States(NamedTuple):
    """Rows of inputs to a module, each of which stands for a share of the samples."""

    inputs: Any
    masks: torch.Tensor | None  # (rows, logits)
    shares: torch.Tensor


class Samples(NamedTuple):
    """States, with the action drawn in each and its advantage times its share."""

    states: States
    choices: torch.Tensor
    numbers: torch.Tensor
    advantages: torch.Tensor


class Update(NamedTuple):
    """The KL divergence of a step, the entropy before it, and the reason if it was skipped."""

    kl: float
    entropy: float
    skipped: str = ""


def entropy_bonus(policy: ActionDistribution) -> tuple[torch.Tensor, torch.Tensor]:
    """The bonus in each state, and the entropy.

    The bonus is for discrete parts. A Gaussian's entropy has no bound, so a bonus would widen it
    past its Box.
    """
    discrete, real = policy.entropies()
    # Entropy's pull vanishes on an action that has become rare. The barrier's does not.
    return discrete + BARRIER * policy.log_barrier(), discrete + real


def natural_step(
    module: nn.Module,
    parts: ActionParts,
    batch: Samples,
    fisher_states: States,
    entropy_weight: float,
    settings: Training,
) -> Update:
    """Move a policy's parameters along the natural gradient, in place.

    Args:
        module: Maps `inputs` to the outputs that an `ActionDistribution` takes.
        parts: The parts of the action space.
        batch: The samples.
        fisher_states: Those over which the Fisher matrix is taken.
        entropy_weight: The weight of the entropy bonus.
        settings: `algo` decides on a line search; `target_kl` or `step_size` on the step.
    """
    parameters, (inputs, masks, shares) = _trainable(module), batch.states

    def evaluate() -> tuple[ActionDistribution, torch.Tensor, torch.Tensor, torch.Tensor]:
        policy = ActionDistribution(parts, module(inputs), masks)
        bonuses, entropy = entropy_bonus(policy)
        bonus = entropy_weight * (bonuses @ shares)
        return policy, policy.log_prob(batch.choices, batch.numbers), bonus, entropy

    old, old_logs, old_bonus, entropies = evaluate()
    gradient = _flat(
        torch.autograd.grad(
            old_logs @ batch.advantages + old_bonus, parameters, materialize_grads=True
        )
    )
    entropy = float(entropies.detach() @ shares)
    if not 0 < float(gradient @ gradient) < math.inf:
        cause = "zero" if gradient.isfinite().all() else "not finite"
        return Update(0.0, entropy, f"the gradient is {cause}")
    product = fisher_product(module, parts, fisher_states, settings.damping)
    direction = conjugate_gradient(product, gradient, settings.cg_steps)
    curvature = float(direction @ gradient)  # equals direction' F direction
    if not 0 < curvature < math.inf:
        return Update(0.0, entropy, "the curvature is not positive")

    with torch.no_grad():
        start = _flat(parameters)

        def measure(step: float) -> tuple[float, float]:
            _assign(parameters, torch.add(start, direction, alpha=step))
            new, logs, bonus, _ = evaluate()
            gain = (logs - old_logs).expm1() @ batch.advantages + bonus - old_bonus
            return float(gain), float(old.kl(new) @ shares)

        limit = target_kl(settings, bool(parts.gaussians))
        step = settings.step_size or math.sqrt(2 * limit / curvature)
        if settings.algo == "trpo":
            kl = line_search(measure, step, limit)
            failure = "no step gained within the KL limit"
        else:
            kl, failure = measure(step)[1], "the step is not finite"
        if kl is not None and math.isfinite(kl):
            return Update(kl, entropy)
        _assign(parameters, start)
    return Update(0.0, entropy, failure)


def fisher_product(
    module: nn.Module, parts: ActionParts, states: States, damping: float
) -> Product:
    """v -> (J' F J + damping) v, where J is the module's Jacobian and F is its outputs' Fisher."""
    parameters, outputs = _trainable(module), module(states.inputs)
    fisher = ActionDistribution(parts, outputs.detach(), states.masks).fisher(states.shares)
    # J' u is linear in u, so its derivative in u gives J v with no further forward pass.
    dummy = torch.zeros_like(outputs, requires_grad=True)
    # Scalars are differentiated: passing `grad_outputs` makes torch import SymPy, which is slow.
    pulled = _flat(
        torch.autograd.grad(
            (outputs * dummy).sum(), parameters, create_graph=True, materialize_grads=True
        )
    )
    flat_outputs = outputs.T.reshape(-1)

    def product(vector: torch.Tensor) -> torch.Tensor:
        (change,) = torch.autograd.grad(pulled @ vector, dummy, retain_graph=True)
        total = flat_outputs @ fisher(change).T.reshape(-1)
        gradient = _flat(
            torch.autograd.grad(total, parameters, retain_graph=True, materialize_grads=True)
        )
        return gradient.add_(vector, alpha=damping)

    return product


def conjugate_gradient(product: Product, target: torch.Tensor, steps: int) -> torch.Tensor:
    """Approach the solution of `product(x) = target`, stopping where curvature is not positive."""
    solution = torch.zeros_like(target)
    residual, direction = target.clone(), target.clone()
    first = size = float(residual @ residual)
    for _ in range(steps):
        if not size > 1e-12 * first:
            break
        image = product(direction)
        curvature = float(direction @ image)
        if not 0 < curvature < math.inf:
            break
        solution.add_(direction, alpha=size / curvature)
        residual.sub_(image, alpha=size / curvature)
        previous, size = size, float(residual @ residual)
        direction = torch.add(residual, direction, alpha=size / previous)
    return solution


def line_search(
    measure: Callable[[float], tuple[float, float]], step: float, max_kl: float, tries: int = 8
) -> float | None:
    """Shrink a step until it gains within `max_kl`. Returns its KL, or None if none does.

    `measure(step)` gives the gain in the surrogate and the KL divergence.
    """
    for _ in range(tries):
        gain, kl = measure(step)
        if gain > 0 and kl <= max_kl:
            return kl
        # KL is about quadratic in the step, which tells how far back to go.
        step *= max(0.9 * math.sqrt(max_kl / kl), 0.1) if max_kl < kl < math.inf else 0.5
    return None


def _trainable(module: nn.Module) -> list[torch.Tensor]:
    return [x for x in module.parameters() if x.requires_grad]


def _flat(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([x.reshape(-1) for x in tensors])


def _assign(parameters: list[torch.Tensor], vector: torch.Tensor) -> None:
    for parameter, part in zip(parameters, vector.split([x.numel() for x in parameters])):
        parameter.copy_(part.view_as(parameter))
