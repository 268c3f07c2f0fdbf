"""Adam, with a state that a checkpoint can hold."""

from __future__ import annotations

import torch
from torch import nn
from torch.optim.adam import adam

from fsc_baselines.snapshots import Snapshot, under


class Adam:
    """torch's functional Adam. Its class would import torch's compiler, which takes seconds."""

    def __init__(self, module: nn.Module, betas: tuple[float, float]) -> None:
        self._parameters = {k: x for k, x in module.named_parameters() if x.requires_grad}
        self._betas = betas
        self._means, self._squares = (
            [torch.zeros_like(x) for x in self._parameters.values()] for _ in range(2)
        )
        self._counts = [torch.zeros((), device=x.device) for x in self._parameters.values()]
        self.updates = 0

    def step(self, loss: torch.Tensor, rate: float) -> None:
        """Move the parameters down the gradient of `loss`."""
        parameters: list[torch.Tensor] = list(self._parameters.values())
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                parameters, [x.contiguous() for x in gradients], self._means, self._squares, [],
                self._counts, fused=True, amsgrad=False, beta1=self._betas[0],
                beta2=self._betas[1], lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip
        self.updates += 1

    def snapshot(self) -> Snapshot:
        arrays = {"updates": torch.tensor(self.updates).numpy()}
        for name, moments in (("means", self._means), ("squares", self._squares)):
            copies = (x.cpu().numpy().copy() for x in moments)
            arrays |= under(name, dict(zip(self._parameters, copies)))
        return arrays

    def restore(self, arrays: Snapshot) -> None:
        self._means, self._squares = (
            [
                torch.tensor(arrays[f"{kind}/{name}"].reshape(x.shape), dtype=x.dtype).to(x.device)
                for name, x in self._parameters.items()
            ]
            for kind in ("means", "squares")
        )
        self.updates = int(arrays["updates"].item())
        for count in self._counts:
            count.fill_(self.updates)
