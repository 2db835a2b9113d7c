"""How a report ends: a methods paragraph, references, the command and the versions."""

import json
import platform
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from os import PathLike
from typing import Any

from fewscan.report.page import Section
from fewscan.version import __version__

_MRSSL = (
    "Wu J, Zhang S, Xie H, Yang G. Semi-supervised knee abnormality classification based on "
    "multi-imaging center MRI data. Journal of Computer Applications 42(1):316-324, 2022."
)
_ORDGN = (
    "Tang W, Yang Z, Song Y. Disease-grading networks with ordinal regularization for medical "
    "imaging. Neurocomputing 545, 2023."
)
_ASN = (
    "Zhang F, et al. Cascaded generative and discriminative learning for microcalcification "
    "detection in breast mammograms. CVPR 2019."
)
_UNET = (
    "Ronneberger O, Fischer P, Brox T. U-Net: convolutional networks for biomedical image "
    "segmentation. MICCAI 2015."
)
_SOURCES = {
    **dict.fromkeys(("mrsl", "mrssl"), _MRSSL),
    "or-dgn": _ORDGN,
    **dict.fromkeys(("asn", "asn-fpr", "unet-fpr"), _ASN),
    **dict.fromkeys(("unet", "light-unet"), _UNET),
    "mcnet+": "Wu Y, et al. Mutual consistency learning for semi-supervised medical image "
    "segmentation. Medical Image Analysis 81, 2022.",
    "mean-teacher": "Tarvainen A, Valpola H. Mean teachers are better role models. NeurIPS 2017.",
    "unimatch": "Yang L, et al. Revisiting weak-to-strong consistency in semi-supervised semantic "
    "segmentation. CVPR 2023.",
    "bcp": "Bai Y, et al. Bidirectional copy-paste for semi-supervised medical image "
    "segmentation. CVPR 2023.",
    "pi-model": "Laine S, Aila T. Temporal ensembling for semi-supervised learning. ICLR 2017.",
    "fixmatch": "Sohn K, et al. FixMatch: simplifying semi-supervised learning with consistency "
    "and confidence. NeurIPS 2020.",
    "uda": "Xie Q, et al. Unsupervised data augmentation for consistency training. NeurIPS 2020.",
    "vgg-transfer": "COVID-19 auxiliary diagnostic model based on migration learning and "
    "multi-parameter fusion optimization (in Chinese).",
    "ordinal-logistic": "McCullagh P. Regression models for ordinal data. Journal of the Royal "
    "Statistical Society B 42(2), 1980.",
    "corn": "Shi X, Cao W, Raschka S. Deep neural networks for rank-consistent ordinal regression "
    "based on conditional probabilities. Pattern Analysis and Applications 26, 2023.",
    "faster-rcnn": "Ren S, He K, Girshick R, Sun J. Faster R-CNN. NeurIPS 2015.",
    "pseudo-labels": "Lee DH. Pseudo-label: the simple and efficient semi-supervised learning "
    "method for deep neural networks. ICML workshop, 2013.",
    "muon": "Jordan K, et al. Muon: an optimizer for hidden layers in neural networks. 2024.",
    "nyul": "Nyúl LG, Udupa JK, Zhang X. New variants of a method of MRI scale standardization. "
    "IEEE Transactions on Medical Imaging 19(2), 2000.",
    "bootstrap": "Efron B. Better bootstrap confidence intervals. Journal of the American "
    "Statistical Association 82(397), 1987.",
}
_WEIGHTS = {
    "resnet": "He K, et al. Deep residual learning for image recognition. CVPR 2016.",
    ".a1_in1k": "Wightman R, Touvron H, Jégou H. ResNet strikes back: an improved training "
    "procedure in timm. arXiv:2110.00476, 2021.",
    "dinov2": "Oquab M, et al. DINOv2: learning robust visual features without supervision. "
    "TMLR, 2024.",
    "vgg": "Simonyan K, Zisserman A. Very deep convolutional networks for large-scale image "
    "recognition. ICLR 2015.",
    "": "Wightman R. PyTorch Image Models (timm). doi:10.5281/zenodo.4414861, 2019.",
}
_LIBRARIES = ("torch", "timm", "numpy", "scipy", "nibabel", "simpleitk", "pydicom")
_PATHS = ("scans", "results", "labels", "cases", "output", "plan", "from_model", "weights")
_OPTIONS = {"settings": "set", "from_model": "from", "methods": "method", "budgets": "budget"}


@dataclass(frozen=True)
class Reporting:
    """What every report needs to know of the call that makes it."""

    command: str = ""
    images: bool = True

    @classmethod
    def of(cls, name: str, arguments: Sequence[str], given: Mapping[str, Any]) -> "Reporting":
        """From a Python call's `given` values, of which `arguments` come first on a command line.

        Without images the paths are left out too, as they may name a patient.
        """
        images = given["images"]
        values = {
            key: key.upper() if key in _PATHS and not images and value != "none" else value
            for key, value in given.items()
            if value not in (None, (), [], {}) and value is not False and key != "images"
        }
        words = ["fewscan", name, *(str(values.pop(key)) for key in arguments)]
        for key, value in values.items():
            flag = f"--{_OPTIONS.get(key, key).replace('_', '-')}"
            if (key, value) != ("device", "auto"):
                words += (
                    [flag] if value is True else [w for t in _texts(key, value) for w in (flag, t)]
                )
        return cls(shlex.join([*words, *["--no-images"] * (not images)]), images)

    def sections(
        self, methods: str, used: Iterable[object] = (), encoders: Sequence[str] = ()
    ) -> list[Section]:
        """`used` may name methods and settings, and `encoders` the pretrained weights."""
        sources = [_SOURCES[name] for name in (*map(str, used), "bootstrap") if name in _SOURCES]
        sources += [text for part, text in _WEIGHTS.items() if any(part in e for e in encoders)]
        software = f"fewscan {__version__}, Python {platform.python_version()}, "
        return [
            Section("Methods", [methods], items=list(dict.fromkeys(sources))),
            Section("Command and versions", [software + ", ".join(_versions())], code=self.command),
        ]


def _texts(key: str, value: Any) -> list[str]:
    """The text of each use of an option."""
    if isinstance(value, str | PathLike | int | float):
        return [str(value)]
    if isinstance(value, Mapping):
        spelt = (lambda own: _texts(key, own)[0]) if key == "order" else json.dumps
        return [f"{name}={spelt(own)}" for name, own in value.items()]
    joint = {"spacing": "x", "order": ",", "series": ","}.get(key)
    return [joint.join(map(str, value))] if joint else list(map(str, value))


def _versions() -> Iterator[str]:
    for name in _LIBRARIES:
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            continue
