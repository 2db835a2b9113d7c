"""Settings that are each valid, but do not go together."""

from collections.abc import Sequence

import numpy as np

from fewscan.errors import InputError
from fewscan.planning.classification_settings import ClassificationPlan, Target
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.planning.settings import Intake


def check_segmentation(plan: SegmentationPlan, labels: tuple[int, ...]) -> None:
    """`labels` begins with the background."""
    steps, network, inference = plan.preprocessing, plan.network, plan.inference
    axes, layout = steps.dimensions, f"the layout is {steps.layout}"
    sizes = (plan.sampling.crop, inference.tile, inference.stride)
    mirrors = (plan.augmentation.mirror, *inference.views)
    mirrored = {axis for mirror in mirrors for axis in mirror}
    conflicts: dict[str, object] = {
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
    }
    _refuse(conflicts, steps, 1)


def check_detection(plan: DetectionPlan) -> None:
    network, settings = plan.network, plan.preprocessing
    is_published = network.architecture != "light-unet"
    conflicts: dict[str, object] = {
        "this method is 2D": is_published and settings.layout != "2d",
        "only asn-fpr and unet-fpr have a judge": network.judge
        and network.architecture not in ("asn", "unet"),
        "a detector has no clean-up": plan.inference.joined,
        "a detector's views see whole tiles": plan.inference.focus,
        "a detector always seeks look-alikes": plan.sampling.look_alikes,
        "resize would lose small lesions": settings.resize,
        "calibrate is for segmentation": plan.schedule.calibrate,
    }
    _refuse(conflicts, settings, 1)
    check_segmentation(plan, (0,))


def check_classification(
    plan: ClassificationPlan, targets: Sequence[Target], outputs: Sequence[str]
) -> None:
    """`outputs` are those that the method can train."""
    framing, network, cuts = plan.preprocessing, plan.network, plan.network.thresholds
    is_resnet = network.encoder is None or network.encoder.startswith("resnet")
    conflicts: dict[str, object] = {
        f"this method's output is {' or '.join(outputs)}": network.output not in outputs,
        "the layout 2.5d needs a multiple of 3 slices": framing.layout == "2.5d"
        and framing.slices % 3,
        "the layout 3d needs a plain ResNet, or no encoder": framing.layout == "3d"
        and not is_resnet,
        "the layout stack needs gap to be null": framing.layout == "stack" and framing.gap,
        "flattened features need pixel to be null": network.pooling == "flatten" and framing.pixel,
        "the crop may not exceed the size": max(np.subtract(plan.crop, framing.size)) > 0,
        "thresholds are for the ordinal output": cuts and network.output != "ordinal",
        "thresholds must rise, and be one fewer than the grades": cuts
        and (
            list(cuts) != sorted(set(cuts)) or any(len(t.classes) != len(cuts) + 1 for t in targets)
        ),
        "classes have no median or spread": plan.inference.decision != "likeliest"
        and not targets[0].graded,
        "calibrate is for segmentation": plan.schedule.calibrate,
    }
    _refuse(conflicts, framing, framing.series_count)


def _refuse(conflicts: dict[str, object], intake: Intake, series: int) -> None:
    window, normalisation = intake.window, intake.normalisation
    conflicts |= {
        "the window must run from a low value to a higher one": (
            window[0] >= window[1] if window else normalisation == "window"
        ),
        "nyul needs landmarks for each channel of each series": normalisation == "nyul"
        and len(intake.landmarks) != series * intake.channels,
    }
    if found := [f"The settings conflict: {text}." for text, holds in conflicts.items() if holds]:
        raise InputError(*found)
