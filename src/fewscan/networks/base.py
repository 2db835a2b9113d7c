"""What every segmentation network answers to, and layers that serve 2D and 3D alike."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CONV: dict[int, type[nn.Conv2d | nn.Conv3d]] = {2: nn.Conv2d, 3: nn.Conv3d}
CONV_UP: dict[int, type[nn.ConvTranspose2d | nn.ConvTranspose3d]] = {
    2: nn.ConvTranspose2d,
    3: nn.ConvTranspose3d,
}
NORM: dict[int, type[nn.BatchNorm2d | nn.BatchNorm3d]] = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
LINEAR = {2: "bilinear", 3: "trilinear"}


class Segmenter(nn.Module):
    """From images, (batch, channels, *spatial), to logits, (batch, classes, *spatial)."""

    stride: int
    """`forward` needs sides that are multiples of this; `predict` takes any."""
    offsets: Tensor
    """Added to each class's logits by `predict`."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.zeros(classes))

    def encode(self, images: Tensor) -> list[Tensor]:
        """Features, finest first."""
        raise NotImplementedError

    def decode(self, features: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))

    def predict(self, images: Tensor, *, uncertainty: bool = False) -> Tensor:
        """float32 probabilities, followed if asked by a map of uncertainty from 0 to 1."""
        shape = images.shape[2:]
        # Padding, unlike resizing the features, leaves every voxel where it is.
        features = self.encode(F.pad(images, self.padding(images)))
        logits = self.decode(features).contiguous().float()
        maps = logits.add_(self.offsets.view(-1, *[1] * len(shape))).softmax(dim=1)
        if uncertainty:
            maps = torch.cat([maps, self.uncertainty(features, maps)], dim=1)
        return maps[tuple(map(slice, (*maps.shape[:2], *shape)))]

    def padding(self, images: Tensor) -> list[int]:
        """For `F.pad`. With a remainder in place of the quotient, an export takes twice as long."""
        stride, sizes = self.stride, reversed(images.shape[2:])
        return [n for size in sizes for n in (0, (size + stride - 1) // stride * stride - size)]

    def uncertainty(self, features: list[Tensor], probabilities: Tensor) -> Tensor:
        """Entropy, as a share of its maximum."""
        entropy = -torch.xlogy(probabilities, probabilities).sum(dim=1, keepdim=True)
        return entropy / math.log(probabilities.shape[1])


def normed(layer: nn.Module, axes: int, width: int, *, slope: float = 0.0) -> nn.Sequential:
    """`layer`, batch norm, then ReLU (leaky if it has a `slope`)."""
    activation = nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)
    return nn.Sequential(layer, NORM[axes](width), activation)


def batch_norms(network: nn.Module) -> list[nn.BatchNorm2d | nn.BatchNorm3d]:
    return [m for m in network.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
