"""torchvision's Faster R-CNN with a feature pyramid, made to draw its detections as a heat map."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from fewscan.networks.base import Segmenter

_WIDTH = 64


class _Pyramid(nn.Module):
    out_channels = _WIDTH

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder, self.first = encoder, int(encoder.strides[0] < 4)
        self.pyramid = FeaturePyramidNetwork(encoder.widths[self.first :], _WIDTH)

    def forward(self, images: Tensor) -> Any:
        features = self.encoder(images)[self.first :]
        return self.pyramid(OrderedDict((str(level), each) for level, each in enumerate(features)))


class BoxFinder(Segmenter):
    def __init__(self, encoder: Any, channels: int, diameter: float) -> None:
        """`diameter` is a typical lesion's, in working pixels."""
        super().__init__(2)
        self.stride, backbone = encoder.strides[-1], _Pyramid(encoder)
        levels = range(len(encoder.strides) - backbone.first)
        sizes = tuple((diameter * 2**level, diameter * 2 ** (level + 0.5)) for level in levels)
        self.detector = FasterRCNN(
            backbone,
            num_classes=2,
            image_mean=[0.0] * channels,
            image_std=[1.0] * channels,
            rpn_anchor_generator=AnchorGenerator(sizes, ((1.0,),) * len(sizes)),
            rpn_fg_iou_thresh=0.5,
            rpn_post_nms_top_n_train=128,
            rpn_post_nms_top_n_test=500,
            box_roi_pool=MultiScaleRoIAlign(list(map(str, levels)), 7, 2),
            box_batch_size_per_image=32,
            box_score_thresh=0.01,
            box_detections_per_img=300,
        )
        # It would scale every tile to 800 pixels, and the lesions with it.
        self.detector.transform.resize = lambda image, target=None: (image, target)

    def predict(self, images: Tensor, *, uncertainty: bool = False) -> Tensor:
        """Each box leaves a small blob, as high as its score."""
        heat = torch.zeros_like(images[:, :1])
        rows, columns = (torch.arange(n, device=images.device) + 0.5 for n in images.shape[2:])
        with torch.autocast(images.device.type, enabled=False):
            found = self.detector(list(images))
        for plane, boxes in zip(heat[:, 0], found, strict=True):
            centres = (boxes["boxes"][:, :2] + boxes["boxes"][:, 2:]) / 2
            for (x, y), score in zip(centres.tolist(), boxes["scores"], strict=True):
                down, across = (slice(max(0, int(at) - 4), int(at) + 5) for at in (y, x))
                blob = (-((rows[down, None] - y) ** 2 + (columns[across] - x) ** 2) / 6).exp()
                plane[down, across] = plane[down, across].maximum(score * blob)
        return heat
