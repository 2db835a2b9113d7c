"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal.

PyTorch's own takes only matrices, and always works in bfloat16, which many CPUs only emulate.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3  # a fourth would let bfloat16's rounding grow without bound


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (batch, rows, columns) towards one, by Newton-Schulz steps.

    The steps run on the small Gram matrix, so only two products involve the long side.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    gram = matrices @ matrices.mT
    size = torch.linalg.vector_norm(gram.float(), dim=(1, 2), keepdim=True) + 1e-20
    gram = gram / size.to(gram.dtype)
    factors = []
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        factors.append(factor)
        if remaining:
            gram = factor @ gram @ factor
    return (reduce(torch.matmul, factors[::-1]) * size.rsqrt().to(gram.dtype)) @ matrices


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so both share a rate (Liu et al., 2025)."""

    def __init__(
        self, weights: list[Tensor], rate: Any, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": rate, "weight_decay": weight_decay})
        self._dtype = dtype
        self._by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            self._by_shape[weight.shape].append(weight)
            self.state[weight]["momentum"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weights in self._by_shape.values():
            # With channels last, these views are contiguous.
            rows = [weight.movedim(1, -1) for weight in weights]
            directions = rows[0].new_empty((len(rows), *rows[0].shape), dtype=self._dtype)
            for weight, direction in zip(weights, directions, strict=True):
                if weight.grad is None:
                    direction.zero_()
                else:
                    momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                    direction.copy_(weight.grad.lerp_(momentum, _MOMENTUM).movedim(1, -1))
            updates = orthogonalise(directions.flatten(2))
            updates *= group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for row, update in zip(rows, updates, strict=True):
                row.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(row.shape))
