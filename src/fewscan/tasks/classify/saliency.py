"""Maps of where a change in the scan would alter the prediction most."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

_SAMPLES, _NOISE = 3, 0.02
_BLUR = 1 / 40  # of the frame's side


def smooth_gradients(
    log_probabilities: Callable[[Tensor], Tensor], exam: Tensor, *, graded: bool
) -> np.ndarray:
    """Squared gradients at slightly noisy copies (SmoothGrad²; Hooker et al., 2019), blurred.

    They are those of the likeliest class's log-odds, or of the trend of the logits over the
    grades. From (1, series, channels, slice, row, column) to (series, slice, row, column).
    """
    generator, total, along = torch.Generator().manual_seed(0), torch.zeros_like(exam), None
    for sample in range(_SAMPLES):
        noise = torch.randn(exam.shape, generator=generator).to(exam.device)
        varied = (exam + _NOISE * noise * (sample > 0)).requires_grad_()
        with torch.enable_grad():
            logs = log_probabilities(varied)
            if along is None:
                grades = torch.arange(len(logs), device=logs.device)
                along = (grades if graded else grades == logs.argmax()).float()
            total += torch.autograd.grad((logs * (along - along.mean())).sum(), varied)[0] ** 2
    sigma = max(1.5, _BLUR * max(exam.shape[-2:]))
    maps = gaussian_filter(total[0].sum(dim=1).cpu().numpy(), (0.5, sigma, sigma), axes=(1, 2, 3))
    return np.asarray(maps / max(maps.max(), 1e-30))
