"""The product of one-hot inputs with a matrix, at the cost of their non-zero entries."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from fsc_baselines.compiled import compiled


def sum_rows(matrix: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """For each row of `indices`, the sum of the rows of `matrix` that it names.

    torch's `embedding_bag` has no second derivative, which Fisher-vector products need. Its first
    is slow on a CPU, and older releases lack it on MPS.
    """
    if not matrix.is_cpu:
        return torch.nn.functional.embedding(indices, matrix).sum(dim=1)
    if not torch.is_grad_enabled():  # `apply` costs as much as the sum itself
        return _embedding_bag(matrix, indices)
    total: torch.Tensor = _SumRows.apply(matrix, indices)
    return total


class _SumRows(torch.autograd.Function):
    """This and `_AddRows` are linear, and each is the other's derivative."""

    @staticmethod
    def forward(ctx: Any, matrix: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        ctx.arguments = indices, matrix.shape[0]
        return _embedding_bag(matrix, indices)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        add = _AddRows.apply if torch.is_grad_enabled() else _scatter
        return add(gradient, *ctx.arguments), None


class _AddRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, indices: torch.Tensor, size: int) -> torch.Tensor:
        ctx.indices = indices
        return _scatter(rows, indices, size)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return sum_rows(gradient, ctx.indices), None, None


def _embedding_bag(matrix: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    starts = torch.arange(0, indices.numel(), indices.shape[1], dtype=torch.int32)
    return torch.embedding_bag(matrix.detach().contiguous(), indices.view(-1), starts)[0]


def _scatter(rows: torch.Tensor, indices: torch.Tensor, size: int) -> torch.Tensor:
    return torch.from_numpy(_add_rows(rows.contiguous().numpy(force=True), indices.numpy(), size))


@compiled("f4[:, ::1](f4[:, ::1], i4[:, ::1], i8)", fastmath=True)
def _add_rows(rows: np.ndarray, indices: np.ndarray, size: int) -> np.ndarray:
    totals = np.zeros((size, rows.shape[1]), np.float32)
    for state in range(len(indices)):
        row = rows[state]
        for index in indices[state]:
            total = totals[index]
            for unit in range(len(row)):
                total[unit] += row[unit]
    return totals
