"""The false-positive stage: a classifier of the patch around each candidate."""

import torch.nn.functional as F
from torch import Tensor, nn


class Judge(nn.Module):
    def __init__(self, encoder: nn.Module, width: int, size: int) -> None:
        super().__init__()
        self.encoder, self.size, self.head = encoder, size, nn.Linear(width, 2)

    def forward(self, patches: Tensor) -> Tensor:
        """Logits of false and true, for (batch, channels, side, side)."""
        enlarged = F.interpolate(patches, (self.size, self.size), mode="bilinear")
        logits: Tensor = self.head(self.encoder(enlarged)[-1].mean(dim=(2, 3)))
        return logits.float()
