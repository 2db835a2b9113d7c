"""Training methods. Each supplies its settings, its stages and its loss; none has a loop."""

from fewscan.methods.asn import AnomalySeparation, AnomalySeparationFPR, FasterRCNN, UNet, UNetFPR
from fewscan.methods.bcp import BCP
from fewscan.methods.blended import Blended, LabelsOnly
from fewscan.methods.classification import ClassificationMethod
from fewscan.methods.detection import DetectionMethod, HeatMap, LabelledHeatMap
from fewscan.methods.mcnet import MCNetPlus
from fewscan.methods.mean_teacher import MeanTeacher
from fewscan.methods.mrssl import MRSL, MRSSL, UDA, FixMatch, PiModel
from fewscan.methods.or_dgn import CORN, ORDGN, OrdinalLogistic, Plain, Regression
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.methods.self_training import SelfTraining, Supervised
from fewscan.methods.unimatch import UniMatch
from fewscan.methods.vgg_transfer import VGGTransfer

SEGMENTATION: dict[str, type[SegmentationMethod]] = {
    "auto": SelfTraining,
    "supervised": Supervised,
    "mcnet+": MCNetPlus,
    "mean-teacher": MeanTeacher,
    "unimatch": UniMatch,
    "bcp": BCP,
}
CLASSIFICATION: dict[str, type[ClassificationMethod]] = {
    "auto": Blended,
    "supervised": LabelsOnly,
    "mrsl": MRSL,
    "mrssl": MRSSL,
    "pi-model": PiModel,
    "fixmatch": FixMatch,
    "uda": UDA,
    "vgg-transfer": VGGTransfer,
    "or-dgn": ORDGN,
    "plain": Plain,
    "regression": Regression,
    "ordinal-logistic": OrdinalLogistic,
    "corn": CORN,
}
DETECTION: dict[str, type[DetectionMethod]] = {
    "auto": HeatMap,
    "supervised": LabelledHeatMap,
    "asn-fpr": AnomalySeparationFPR,
    "asn": AnomalySeparation,
    "unet-fpr": UNetFPR,
    "unet": UNet,
    "faster-rcnn": FasterRCNN,
}
