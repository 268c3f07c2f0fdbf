"""The distribution over an action space that a network's outputs stand for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch.distributions import Categorical, Normal, kl_divergence

from fsc_baselines.sampling import LOG_STD_BOUNDS, LOG_STD_OFFSET, ActionParts, Draws, draw
from fsc_baselines.tensors import as_tensor

_FORBIDDEN = -1e9  # finite, so that 0 * log 0 is 0


class ActionDistribution:
    """Independent categoricals and Gaussians, in each of some states.

    Args:
        parts: The parts of the action space.
        outputs: A network's outputs, of shape (states, `parts.outputs`).
        masks: The allowed values, of shape (states, logits); None allows all.
    """

    def __init__(
        self, parts: ActionParts, outputs: torch.Tensor, masks: torch.Tensor | None
    ) -> None:
        self._parts = parts
        logits, means, stds = _split(parts, outputs, masks)
        # torch reduces over a short axis far faster when that axis is the slow one in memory.
        self.categoricals = [
            Categorical(logits=x.T.contiguous().T, validate_args=False) for x in logits
        ]
        self.normal = Normal(means, stds, validate_args=False) if parts.gaussians else None

    def log_prob(self, choices: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        """The log-probability of one of `Draws` in each state."""
        terms = [x.log_prob(chosen) for x, chosen in zip(self.categoricals, choices.T)]
        return _total(terms + [x.log_prob(numbers).sum(-1) for x in self._normals])

    def entropies(self) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The entropy in each state: that of the categoricals, and that of the Gaussians."""
        terms = [-(x.logits.exp() * x.logits).sum(-1) for x in self.categoricals]
        real = 0.0 if self.normal is None else self.normal.entropy().sum(-1)
        return _total(terms) if terms else torch.zeros_like(real), real  # type: ignore[arg-type]

    def log_barrier(self) -> torch.Tensor | float:
        """The mean log-probability of the allowed discrete values, summed over the categoricals."""
        if not self.categoricals:
            return 0.0
        terms = [(x.logits * (x.logits > _FORBIDDEN / 2)).sum(-1) for x in self.categoricals]
        return _total(terms) * (len(terms) / self._parts.logits)

    def kl(self, other: ActionDistribution) -> torch.Tensor:
        """KL(self || other) in each state."""
        # `kl_divergence` gives infinity once one of the other's probabilities underflows.
        pairs = zip(self.categoricals, other.categoricals)
        terms = [(p.logits.exp() * (p.logits - q.logits)).sum(-1) for p, q in pairs]
        terms += [kl_divergence(p, q).sum(-1) for p, q in zip(self._normals, other._normals)]
        return _total(terms)

    def fisher(self, weights: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        """The product with the Fisher matrix of the outputs, with a weight for each state."""
        probabilities = [x.logits.detach().exp() for x in self.categoricals]
        precisions = [x.scale.detach() ** -2 for x in self._normals]
        diagonal = [*probabilities, *precisions, *(torch.full_like(x, 2) for x in precisions)]
        weighted = (torch.cat([x.T for x in diagonal]) * weights).T

        def product(change: torch.Tensor) -> torch.Tensor:
            result = weighted * change
            for columns, own in zip(self._parts.slices, probabilities):  # diag(p) - p p'
                part = result[:, columns]
                part.addcmul_(own, part.sum(-1, keepdim=True), value=-1)
            return result

        return product

    @property
    def _normals(self) -> list[Normal]:
        return [] if self.normal is None else [self.normal]


def sample(
    parts: ActionParts,
    outputs: torch.Tensor,
    masks: torch.Tensor | None,
    rng: np.random.Generator | None,
) -> Draws:
    """A draw from `ActionDistribution` in each state, or its mode if there is no `rng`.

    The result is on the outputs' device. NumPy draws the noise, so a seed means the same on all.
    """
    logits, means, stds = _split(parts, outputs, masks)
    choices = [x.argmax(dim=1) if rng is None else _draw(x.T.softmax(0), rng) for x in logits]
    numbers = means if parts.gaussians else outputs[:, :0]
    if parts.gaussians and rng is not None:
        noise = as_tensor(rng.standard_normal(numbers.shape, np.float32), outputs.device)
        numbers = torch.addcmul(numbers, noise, stds)
    return Draws(torch.stack(choices, dim=1) if choices else outputs[:, :0].long(), numbers)


def _draw(weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Sample a row for each column."""
    if weights.is_cpu:  # five torch calls cost more than a small step's work
        return torch.from_numpy(draw(weights.numpy().T, rng))
    return draw_on_device(weights, rng)


def draw_on_device(weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """`draw` for the columns of a tensor, with nothing read back from its device."""
    edges = weights.cumsum(0)
    points = as_tensor(np.float32(1 - rng.random(weights.shape[1])), weights.device)
    return (edges[:-1] < points * edges[-1]).sum(0)


def _split(
    parts: ActionParts, outputs: torch.Tensor, masks: torch.Tensor | None
) -> tuple[list[torch.Tensor], torch.Tensor, torch.Tensor]:
    """The logits of each categorical, and the means and standard deviations of any Gaussians."""
    logits = means = stds = outputs
    if parts.gaussians:
        logits, means, log_stds = outputs.split([parts.logits, *[parts.gaussians] * 2], dim=1)
        stds = (log_stds + LOG_STD_OFFSET).clamp(*LOG_STD_BOUNDS).exp()
    if masks is not None:
        logits = logits.masked_fill(~masks, _FORBIDDEN)
    return [logits] if len(parts.slices) == 1 else [logits[:, x] for x in parts.slices], means, stds


def _total(terms: list[torch.Tensor]) -> torch.Tensor:
    return sum(terms[1:], terms[0])
