"""Making a 3D network of a 2D one, as I3D does (Carreira and Zisserman, 2017)."""

from typing import Any

from torch import nn


def inflate(network: nn.Module) -> nn.Module:
    """Repeat each kernel across slices, in place, so that still slices give the same features.

    Slices are fewer than rows, so the stem and the pooling do not stride across them.
    """
    for name, layer in network.named_children():
        setattr(network, name, _inflated(layer))
    return network


def _inflated(layer: Any) -> nn.Module:
    if isinstance(layer, nn.MaxPool2d):
        return _inflated_pooling(layer)
    if isinstance(layer, nn.BatchNorm2d):
        norm = nn.BatchNorm3d(layer.num_features)
        norm.load_state_dict(layer.state_dict())
        return norm
    return _inflated_convolution(layer) if isinstance(layer, nn.Conv2d) else inflate(layer)


def _inflated_pooling(layer: Any) -> nn.MaxPool3d:
    side, stride, padding = layer.kernel_size, layer.stride, layer.padding
    return nn.MaxPool3d((1, side, side), (1, stride, stride), (0, padding, padding))


def _inflated_convolution(layer: Any) -> nn.Conv3d:
    side, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
    depth, across = min(side, 3), 1 if side > 3 else stride
    deep = nn.Conv3d(
        layer.in_channels,
        layer.out_channels,
        (depth, side, side),
        (across, stride, stride),
        (depth // 2, padding, padding),
        groups=layer.groups,
        bias=layer.bias is not None,
    )
    weight = layer.weight.detach().unsqueeze(2).expand_as(deep.weight) / depth
    deep.load_state_dict(layer.state_dict() | {"weight": weight})
    return deep
