import pytest
import torch
from torch import nn

from fewscan.training.winograd import Winograd


def outputs_and_gradients(layer, maps):
    output = layer(maps).relu_()
    slopes = torch.linspace(-1, 2, output.numel()).view(output.shape).sin()
    return output, *torch.autograd.grad(output.square(), [maps, *layer.parameters()], slopes)


@pytest.mark.parametrize("shape", [(2, 16, 16), (9, 7, 7), (3, 13, 22), (100, 1, 5)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("bias", [False, True])
def test_the_short_cut_learns_as_pytorch_does(shape, layout, bias):
    torch.manual_seed(0)
    layer = nn.Conv2d(48, 56, 3, padding=1, bias=bias).to(memory_format=layout)
    maps = torch.randn(shape[0], 48, *shape[1:]).contiguous(memory_format=layout).requires_grad_()
    with Winograd():
        found = outputs_and_gradients(layer, maps)
    expected = outputs_and_gradients(layer, maps)
    assert not torch.equal(found[0], expected[0]), "the short cut was not taken"
    for own, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(own, theirs, rtol=0, atol=2e-5 * theirs.abs().max().item())


def test_a_loss_on_gradients_still_teaches():
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(48, 48, 3, padding=1), torch.randn(2, 48, 16, 16, requires_grad=True)

    def taught(output):
        (slopes,) = torch.autograd.grad(output.tanh().sum(), maps, create_graph=True)
        return torch.autograd.grad(slopes.square().mean(), layer.weight)

    with Winograd():
        output = layer(maps)
    torch.testing.assert_close(taught(output), taught(layer(maps)))


@pytest.mark.parametrize(
    "change",
    [
        {"stride": 2},
        {"padding": 0},
        {"padding_mode": "reflect"},
        {"dilation": 2},
        {"groups": 2},
        {"kernel_size": 5},
        {"out_channels": 16},
    ],
)
def test_other_convolutions_are_left_alone(change):
    layer = nn.Conv2d(96, **{"out_channels": 96, "kernel_size": 3, "padding": 1} | change)
    maps = torch.randn(2, 96, 16, 16)
    with Winograd():
        found = layer(maps)
    assert torch.equal(found, layer(maps))
