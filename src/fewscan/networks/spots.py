"""How many small dark and bright spots a scan shows, and how far the strongest stand out.

Pretrained encoders barely respond to a few faint specks, and a label for the whole scan is too weak
a teacher to make them. A spot curves the same way in every direction, unlike an edge or a vessel,
so its strength is the lesser eigenvalue of the Hessian (Frangi et al., 1998).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_OCTAVES = 4
_FAINTEST = 1e-4  # keeps the logarithms of a blank scan finite
FEATURES_A_CHANNEL = _OCTAVES * 3 * 2
_BLUR = ((1, 2, 1), (2, 4, 2), (1, 2, 1))
"""The filter of augmentation's `blur`, whose many slices would make an export far slower."""
_CURVATURES = (
    ((0, 2, 0), (2, -8, 2), (0, 2, 0)),
    ((0, -2, 0), (2, 0, 2), (0, -2, 0)),
    ((1, 0, -1), (0, 0, 0), (-1, 0, 1)),
)
"""Four times the mean of the Hessian's diagonal, half its difference, and the other entry."""


def spot_features(exams: Tensor) -> Tensor:
    """From (batch, series, channels, slice, row, column) to (batch, features)."""
    blur, curvatures = exams.new_tensor([[_BLUR]]) / 16, exams.new_tensor(_CURVATURES)[:, None] / 4
    planes, features = exams.flatten(0, 3)[:, None], []
    for _ in range(_OCTAVES):
        planes = F.conv2d(F.pad(planes, (1, 1, 1, 1), "replicate"), blur)
        mean, difference, twist = F.conv2d(planes, curvatures).unbind(dim=1)
        gap = (difference.square() + twist.square() + _FAINTEST**2).sqrt()
        strengths = torch.stack([mean - gap, -mean - gap]).relu() + _FAINTEST  # dark, and bright
        strengths, over = strengths.unflatten(1, (-1, exams.shape[3])), (2, 3, 4)
        usual = strengths.mean(over)
        strong = strengths.square().square().mean(over) ** 0.25
        features += [usual, strong / usual, strengths.amax(over) / usual]
        planes = F.avg_pool2d(planes, 2)
    return torch.cat(features).log().T.reshape(exams.shape[0], -1)
