"""What test_distributed.py runs under torchrun. Starting takes longest, so one team does it all.

The arguments are a folder for the gradients, and the keywords of each run to train, as JSON.
"""

import json
import sys

import numpy as np
import torch
from safetensors.torch import save_file

import fewscan
from fewscan import team
from fewscan.methods.base import Method, Stage
from fewscan.methods.self_training import segmentation_losses
from fewscan.networks.light_unet import LightUNet, PlainEncoder
from fewscan.planning.settings import Plan, Schedule
from fewscan.training.distributed import joined
from fewscan.training.hardware import choose_hardware
from fewscan.training.learner import Learner
from fewscan.training.stepper import Stepper


class Plain(Method):
    def losses(self, step):
        return segmentation_losses(step.network(step.batch["images"]), step.batch["targets"])


def gradients(rows):
    torch.manual_seed(0)
    network = LightUNet(PlainEncoder(2, 1, (4, 8)), 2, 2, (4, 8))
    schedule = Schedule(steps=1, optimiser="sgd", rate=0.1, weight_decay=0)
    learner = Learner(network, schedule, bfloat16=False)
    learner.freeze_norms()
    images = np.random.default_rng(0).random((4, 1, 16, 16), np.float32)
    inside = images > np.array([0.1, 0.3, 0.8, 0.95]).reshape(4, 1, 1, 1)
    batch = {"images": images[rows], "targets": np.hstack([~inside, inside])[rows].astype("f")}
    hardware = choose_hardware("cpu", 1, "float32")
    Stepper(learner, Plain(Plan(schedule=schedule)), Stage(1, "none"), hardware)(batch, 0.0)
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


if __name__ == "__main__":
    found = {"doubled": gradients(slice(0, 4)), "half": gradients(slice(0, 2))}
    with joined():
        rank = team.current().rank
        found["shared"] = gradients(slice(2 * rank, 2 * rank + 2))
        found["ranks"] = torch.tensor(team.in_shares(lambda own: [rank] * len(own), range(5)))
        save_file(found, f"{sys.argv[1]}/{rank}")
        for keywords in json.loads(sys.argv[2]):
            fewscan.train(**keywords)
