"""Training methods. Each supplies its settings, its stages and its loss; none has a loop."""

from fewscan.methods.bcp import BCP
from fewscan.methods.mcnet import MCNetPlus
from fewscan.methods.mean_teacher import MeanTeacher
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.methods.self_training import SelfTraining, Supervised
from fewscan.methods.unimatch import UniMatch

SEGMENTATION: dict[str, type[SegmentationMethod]] = {
    "auto": SelfTraining,
    "supervised": Supervised,
    "mcnet+": MCNetPlus,
    "mean-teacher": MeanTeacher,
    "unimatch": UniMatch,
    "bcp": BCP,
}
