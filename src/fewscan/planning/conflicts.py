"""Settings that are each valid, but do not go together."""

from fewscan.errors import InputError
from fewscan.planning.settings import Plan


def check_consistent(plan: Plan, labels: tuple[int, ...]) -> None:
    """`labels` begins with the background."""
    steps, network, inference = plan.preprocessing, plan.network, plan.inference
    axes, layout = steps.dimensions, f"the layout is {steps.layout}"
    sizes = (plan.sampling.crop, inference.tile, inference.stride)
    mirrors = (plan.augmentation.mirror, *inference.views)
    mirrored = {axis for mirror in mirrors for axis in mirror}
    conflicts = {
        f"crop, tile and stride need {axes} numbers each, as {layout}": any(
            len(size) != axes for size in sizes
        ),
        f"mirror and views can use only axes 1 and 2, as {layout}": axes == 2 and 0 in mirrored,
        f"an encoder is 2D, but {layout}": axes == 3 and network.encoder,
        "this method has its own encoder": network.architecture == "mcnet" and network.encoder,
        "only mcnet+ has several decoders or scales": network.architecture != "mcnet"
        and (network.decoders > 1 or network.multi_scale),
        "an axis is mirrored twice": any(len(set(axes)) < len(axes) for axes in mirrors),
        f"keep_largest may name only the labels {list(labels[1:])}": not set(inference.keep_largest)
        <= set(labels[1:]),
        "the stride may not exceed the tile": any(
            stride > tile for stride, tile in zip(inference.stride, inference.tile, strict=False)
        ),
        "the window must run from a low value to a higher one": (
            steps.window[0] >= steps.window[1] if steps.window else steps.normalisation == "window"
        ),
    }
    if found := [f"The settings conflict: {text}." for text, holds in conflicts.items() if holds]:
        raise InputError(*found)
