"""Print the seconds that one step of MC-Net+ takes on ACDC as published, in plain float32."""

import statistics
import time

import torch

from fewscan.methods.losses import one_hot, probabilities
from fewscan.methods.mcnet import mutual_consistency, sharpen, supervised_dice
from fewscan.networks.mcnet import MCNet
from fewscan.planning.segmentation_settings import Network

settings = Network(architecture="mcnet", widths=(16, 32, 64, 128, 256), decoders=3)
network = MCNet(2, 1, 4, settings)
optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-4)
images, truth = torch.rand(24, 1, 256, 256), one_hot(torch.randint(4, (12, 1, 256, 256)), 4)
seconds = []
for _ in range(4):
    began = time.perf_counter()
    (logits,) = network.all_logits(images)
    predictions = [probabilities(z) for z in logits]
    dice = sum(supervised_dice(p[:12], truth) for p in predictions)
    consistency = mutual_consistency(predictions, [sharpen(z, "softmax", 0.1) for z in logits])
    optimiser.zero_grad()
    (0.5 * dice + 0.1 * consistency).backward()
    optimiser.step()
    seconds.append(time.perf_counter() - began)
print(statistics.median(seconds[1:]))
