"""3 x 3 convolutions with a quarter of the multiplications (Lavin and Gray, 2016).

PyTorch's own already run at the peak of an AVX2 processor, so only less arithmetic is faster there.
Kernels and 6 x 6 tiles are read as polynomials, which are multiplied at six points on each axis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight
from torch.overrides import TorchFunctionMode

_POINTS = np.array([0, 1, -1, 2, -0.5])  # and infinity; these round less than 2 and -2
_FEWEST_CHANNELS, _FEWEST_PIXELS = 48, 400  # with fewer, the transforms cost more than is saved
_MOST_VALUES = 5_000_000  # the backward pass keeps 2.25 times as many


def _at_points(terms: int) -> np.ndarray:
    """From the coefficients of a polynomial in two variables to its 36 values."""
    along = np.vstack([_POINTS[:, None] ** np.arange(terms), np.eye(terms)[-1]])
    return np.kron(along, along)


_TILE, _KERNEL, _OUTPUT = (
    torch.tensor(matrix.copy(), dtype=torch.float32, device="cpu")
    for matrix in (np.linalg.inv(_at_points(6)).T, _at_points(3), _at_points(4).T)
)


class Winograd(TorchFunctionMode):
    """Within this, float32 convolutions on the CPU take the short cut wherever it pays."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and _pays(*args):
            maps = _Convolution.apply(*args[:2])
            return maps if args[2] is None else maps + args[2][:, None, None]
        return func(*args, **kwargs or {})


def _pays(maps: Tensor, kernels: Tensor, _: Tensor | None, *geometry: Any) -> bool:
    return (
        geometry == ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation and groups
        and kernels.shape[2:] == (3, 3)
        and min(kernels.shape[:2]) >= _FEWEST_CHANNELS
        and _FEWEST_PIXELS * maps.shape[1] <= maps.numel() <= _MOST_VALUES
    )


class _Convolution(torch.autograd.Function):
    """Transformed tiles and kernels are (36 points, tiles or kernels, channels)."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernels: Tensor) -> Tensor:
        _, _, rows, columns = maps.shape
        tiles = _tiles(maps, margin=1)
        values = _each(_TILE, tiles.flatten(3, 4).flatten(0, 2)).transpose(0, 1)
        weights = _each(_KERNEL, kernels.flatten(2).mT).transpose(0, 1)
        ctx.save_for_backward(maps, kernels, values, weights)
        output = _each(_OUTPUT, (values @ weights.mT).transpose(0, 1))
        output = output.view(*tiles.shape[:3], 4, 4, -1).transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return output[:, :rows, :columns].movedim(3, 1).clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        maps, kernels, values, weights = ctx.saved_tensors
        count, channels, rows, columns = maps.shape
        if torch.is_grad_enabled():  # a loss on gradients differentiates them again
            return (
                conv2d_input(maps.shape, kernels, gradients[0], padding=1),
                conv2d_weight(maps, kernels.shape, gradients[0], padding=1),
            )
        tiles = _tiles(gradients[0], margin=0)
        down, across = tiles.shape[1:3]
        of_products = _each(_OUTPUT.T, tiles.flatten(3, 4).flatten(0, 2)).transpose(0, 1)
        of_kernels = _each(_KERNEL.T, (of_products.mT @ values).transpose(0, 1))
        of_tiles = _each(_TILE.T, (of_products @ weights).transpose(0, 1))
        of_tiles = of_tiles.view(count, down, across, 6, 6, channels).transpose(2, 3)
        # A tile's last two rows and columns are its neighbours' first.
        of_maps = values.new_zeros(count, down + 1, 4, across + 1, 4, channels)
        of_maps[:, :-1, :, :-1] = of_tiles[:, :, :4, :, :4]
        of_maps[:, 1:, :2, :-1] += of_tiles[:, :, 4:, :, :4]
        of_maps[:, :-1, :, 1:, :2] += of_tiles[:, :, :4, :, 4:]
        of_maps[:, 1:, :2, 1:, :2] += of_tiles[:, :, 4:, :, 4:]
        of_maps = of_maps.flatten(3, 4).flatten(1, 2)[:, 1 : rows + 1, 1 : columns + 1]
        return of_maps.movedim(3, 1), of_kernels.mT.unflatten(2, (3, 3))


def _tiles(maps: Tensor, margin: int) -> Tensor:
    """(batch, down, across, row, column, channels): squares of four pixels and their margins."""
    below, right = (margin + -side % 4 for side in maps.shape[2:])
    padded, side = F.pad(maps.movedim(1, 3), (0, 0, margin, right, margin, below)), 4 + 2 * margin
    return padded.unfold(1, side, 4).unfold(2, side, 4).movedim(3, 5).contiguous()


def _each(transform: Tensor, matrices: Tensor) -> Tensor:
    """MKL shares many small products among its threads far better than one long one."""
    return torch.bmm(transform.expand(len(matrices), -1, -1), matrices)
