"""The head of one target, in five forms, and how each one's outputs are read."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewscan.planning.classification_settings import Network

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky-relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}
_LOGISTIC_SCALE = 0.25  # in grades; spreads a regressed score over the grades beside it


def log_probabilities(raw: Tensor, output: str, classes: int) -> Tensor:
    """(batch, classes), from what a `Head` with this `output` gives."""
    if output in ("softmax", "ordinal"):
        return raw[:, :classes].log_softmax(dim=1)
    if output == "corn":
        reached = F.pad(F.logsigmoid(raw).cumsum(dim=1), (1, 0))
        return reached + F.pad(F.logsigmoid(-raw), (0, 1))
    if output == "regression":
        raw = (torch.arange(classes - 1, device=raw.device) + 0.5 - raw) / _LOGISTIC_SCALE
    # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which stays finite far from both.
    widths = F.pad(torch.log(-torch.expm1(-raw.diff(dim=1))), (1, 1))
    return F.pad(F.logsigmoid(raw), (0, 1)) + F.pad(F.logsigmoid(-raw), (1, 0)) + widths


class Head(nn.Module):
    """From (batch, features) to float32 raw outputs. By `output`, these are:

    softmax: the logits. ordinal: the logits z, then OR-DGN's score w·z + b. regression: a score.
    cumulative: the logits of P(y ≤ k). corn: the logits of P(y > k | y ≥ k).
    """

    def __init__(self, features: int, classes: int, settings: Network) -> None:
        super().__init__()
        self.output, self.classes = settings.output, classes
        outputs = {"regression": 1, "cumulative": 1, "corn": classes - 1}.get(self.output, classes)
        widths = (features, *settings.hidden)
        self.layers = nn.Sequential()
        for before, after in pairwise(widths):
            self.layers.extend([nn.Linear(before, after), _ACTIVATIONS[settings.activation]()])
        self.layers.extend([nn.Dropout(settings.dropout), nn.Linear(widths[-1], outputs)])
        if self.output == "ordinal":
            self.score = nn.Linear(classes, 1)
        if self.output == "cumulative":
            self.gaps = nn.Parameter(torch.full((classes - 1,), 0.55))

    def forward(self, features: Tensor) -> Tensor:
        raw = self.layers(features)
        if self.output == "ordinal":
            return torch.cat([raw, self.score(raw)], dim=1).float()
        if self.output == "cumulative":
            cuts = (F.softplus(self.gaps) + 1e-3).cumsum(dim=0)  # so they keep their order
            return cuts - len(cuts) / 2 - raw.float()
        return raw.float()
