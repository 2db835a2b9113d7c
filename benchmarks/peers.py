"""Train a peer on a few ACDC masks for a set time, predict, and print its seconds a scan.

    python benchmarks/peers.py nnunet|monai SCANS WORK MINUTES

WORK holds masks/ and new/, and gets a folder of masks named after the peer. The time covers
training alone: planning and preparing are not counted, and the rate falls with the clock.
"""

import json
import os
import statistics
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import nibabel
import numpy as np
import torch
import torch.nn.functional as F

from fewscan.parallel import granted_cores
from fewscan.training.hardware import choose_hardware


def progress_for(minutes):
    began = time.monotonic()
    while (progress := (time.monotonic() - began) / 60 / minutes) < 1:
        yield progress


def nnunet(scans, masks, work, minutes):
    """2D, one model from all labelled scans, without mirroring at prediction."""
    for kind in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{kind}"] = str(work / f"nnunet-{kind}")
    raw = work / "nnunet-raw" / "Dataset001_Heart"
    for kind in ("imagesTr", "labelsTr"):
        (raw / kind).mkdir(parents=True)
    for mask in masks:
        (raw / "labelsTr" / mask.name).symlink_to(mask.resolve())
        channel = mask.name.replace(".nii", "_0000.nii")
        (raw / "imagesTr" / channel).symlink_to((scans / mask.name).resolve())
    facts = {"channel_names": {"0": "MR"}, "numTraining": len(masks), "file_ending": ".nii.gz"}
    facts["labels"] = {"background": 0, "right": 1, "wall": 2, "left": 3}
    (raw / "dataset.json").write_text(json.dumps(facts))

    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    planning.extract_fingerprints([1], num_processes=1, verbose=False)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=["2d"], num_processes=[1])
    os.environ["nnUNet_n_proc_DA"] = str(granted_cores() // 4)  # noqa: SIM112
    torch.set_num_threads(granted_cores())
    trainer = get_trainer_from_args("1", "2d", "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train()
    for progress in progress_for(minutes):
        trainer.lr_scheduler.step(progress * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
    trainer.on_train_end()
    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ("all",))
    reader = predictor.plans_manager.image_reader_writer_class()

    def predict(scan, mask):
        image, properties = reader.read_images([str(scan)])
        reader.write_seg(
            predictor.predict_single_npy_array(image, properties), str(mask), properties
        )

    return predict


def monai(scans, masks, work, minutes):
    """A residual 2D U-Net on slices held in memory, in bfloat16 where that is native."""
    from monai import transforms
    from monai.data import set_track_meta
    from monai.losses import DiceCELoss
    from monai.networks.nets import UNet

    def slices(path, mode="bilinear"):
        image = nibabel.load(path)
        values = torch.tensor(image.get_fdata(dtype=np.float32)).permute(2, 0, 1)[:, None]
        size = [round(image.shape[a] * image.header.get_zooms()[a] / 1.5) for a in (0, 1)]
        values = F.interpolate(values, size, mode=mode)
        scale = transforms.ScaleIntensityRangePercentiles(0.5, 99.5, 0, 1, clip=True)
        return scale(values) if mode == "bilinear" else values

    set_track_meta(False)
    keys, rng, hardware = ("x", "y"), np.random.default_rng(0), choose_hardware("cpu", None)
    samples = [
        {"x": x, "y": y}
        for mask in masks
        for x, y in zip(slices(scans / mask.name), slices(mask, "nearest-exact"), strict=True)
    ]
    pose = {"rotate_range": np.pi / 2, "scale_range": (0.2, 0.2), "padding_mode": "zeros"}
    augment = transforms.Compose(
        [
            transforms.SpatialPadd(keys, (160, 160)),
            transforms.RandCropByPosNegLabeld(keys, "y", (160, 160), pos=3),
            transforms.RandAffined(keys, (128, 128), 1.0, mode=("bilinear", "nearest"), **pose),
            transforms.RandFlipd(keys, 0.5, 0),
            transforms.RandAdjustContrastd("x", 0.5, (0.7, 1.5)),
            transforms.RandScaleIntensityd("x", 0.2, 0.5),
            transforms.RandGaussianNoised("x", 0.3, std=0.03),
        ]
    ).set_random_state(0)
    torch.manual_seed(0)
    network = UNet(2, 1, 4, (16, 32, 64, 128, 256), (2,) * 4, num_res_units=2, norm="batch")
    network, loss = (
        hardware.place(network, 2),
        DiceCELoss(to_onehot_y=True, softmax=True, batch=True),
    )
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for progress in progress_for(minutes):
        optimiser.param_groups[0]["lr"] = 3e-3 * (1 - progress) ** 0.9
        batch = [augment(samples[index])[0] for index in rng.integers(len(samples), size=8)]
        images, truth = (torch.stack([each[key] for each in batch]) for key in keys)
        with hardware.autocast():
            logits = network(images)
        optimiser.zero_grad()
        loss(logits.float().contiguous(), truth).backward()
        optimiser.step()
    network.eval()
    clean = transforms.KeepLargestConnectedComponent([1, 2, 3], is_onehot=False)

    def predict(scan, mask):
        like, images = nibabel.load(scan), slices(scan)
        rows, columns = images.shape[2:]
        with torch.inference_mode(), hardware.autocast():
            logits = network(F.pad(images, (0, -columns % 16, 0, -rows % 16)))[..., :rows, :columns]
        best = F.interpolate(logits.float(), like.shape[:2], mode="bilinear").max(dim=1).indices
        values = np.asarray(clean(best.permute(1, 2, 0)[None])[0], dtype=np.uint8)
        nibabel.Nifti1Image(values, None, like.header).to_filename(mask)

    return predict


if __name__ == "__main__":
    peer, (scans, work), seconds = sys.argv[1], map(Path, sys.argv[2:4]), []
    torch.set_num_threads(granted_cores())
    (work / peer).mkdir()
    with redirect_stdout(sys.stderr):
        train = {"nnunet": nnunet, "monai": monai}[peer]
        predict = train(scans, sorted((work / "masks").iterdir()), work, float(sys.argv[4]))
        for scan in sorted((work / "new").iterdir()):
            began = time.perf_counter()
            predict(scan, work / peer / scan.name)
            seconds.append(time.perf_counter() - began)
    print(statistics.median(seconds))
