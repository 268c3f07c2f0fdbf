"""One update of PPO (Schulman et al., 2017), on any torch module."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import nn

from fsc_baselines.algos.adam import Adam
from fsc_baselines.algos.schedules import target_kl
from fsc_baselines.algos.settings import Training
from fsc_baselines.algos.trpo import Samples, Update, entropy_bonus
from fsc_baselines.networks.distribution import ActionDistribution
from fsc_baselines.sampling import ActionParts
from fsc_baselines.tensors import as_tensor

MINIBATCHES = 8
_LEAST_MINIBATCH = 64
_KL_MARGIN = 1.5  # clipping alone does not hold a network whose states share its weights


def clipped_objective(ratios: torch.Tensor, advantages: torch.Tensor, clip: float) -> torch.Tensor:
    """The sum of PPO's surrogate over some samples."""
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).sum()


def clipped_step(
    module: nn.Module,
    parts: ActionParts,
    batch: Samples,
    optimiser: Adam,
    entropy_weight: float,
    settings: Training,
    rng: np.random.Generator,
) -> Update:
    """Take `epochs` passes of Adam steps up the clipped surrogate, in place.

    Args:
        module: Maps `inputs` to the outputs that an `ActionDistribution` takes.
        parts: The parts of the action space.
        batch: A row for each sample.
        optimiser: That of `module`.
        entropy_weight: The weight of the entropy bonus.
        settings: Gives `epochs`, `clip_range` and `learning_rate`. The passes stop early once the
            policy has moved well past `target_kl`.
        rng: Shuffles the samples.
    """
    (inputs, masks, shares), count = batch.states, len(batch.advantages)
    with torch.no_grad():
        old_outputs = module(inputs)
        old = ActionDistribution(parts, old_outputs, masks)
        old_logs, entropy = (
            old.log_prob(batch.choices, batch.numbers),
            float(entropy_bonus(old)[1] @ shares),
        )
    if not math.isfinite(float(old_logs @ batch.advantages)):
        return Update(0.0, entropy, "the gradient is not finite")
    if not (entropy_weight or batch.advantages.any()):
        return Update(0.0, entropy, "the gradient is zero")
    start = [x.detach().clone() for x in module.parameters()]
    pieces = min(MINIBATCHES, max(count // _LEAST_MINIBATCH, 1))
    orders = (as_tensor(rng.permutation(count), shares.device) for _ in range(settings.epochs))
    limit = _KL_MARGIN * target_kl(settings, bool(parts.gaussians))
    for rows in (piece for order in orders for piece in order.tensor_split(pieces)):
        own_masks = None if masks is None else masks[rows]
        new = ActionDistribution(parts, module(inputs.take(rows)), own_masks)
        changes = new.log_prob(batch.choices[rows], batch.numbers[rows]) - old_logs[rows]
        ratios = changes.clamp(max=10).exp()  # a Gaussian's can overflow
        if not (ratios - 1 - changes).detach().mean() <= limit:  # an estimate of the KL divergence
            break
        gain = clipped_objective(ratios, batch.advantages[rows], settings.clip_range)
        bonus = entropy_weight * (entropy_bonus(new)[0] @ shares[rows])
        optimiser.step(-(gain + bonus) * pieces, settings.learning_rate)
    with torch.no_grad():
        before = ActionDistribution(parts, old_outputs[rows], own_masks)
        kl = float(
            before.kl(ActionDistribution(parts, module(inputs.take(rows)), own_masks)).mean()
        )
        if math.isfinite(kl):
            return Update(kl, entropy)
        for parameter, value in zip(module.parameters(), start):
            parameter.copy_(value)
    return Update(0.0, entropy, "the step is not finite")
