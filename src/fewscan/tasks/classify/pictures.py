"""The report's saliency maps: for each target, a sure hit and the surest mistake."""

from collections.abc import Sequence

import numpy as np

from fewscan.report import figures
from fewscan.report.page import Picture, Section
from fewscan.tasks.classify.dataset import Dataset
from fewscan.tasks.classify.model import ClassificationModel
from fewscan.tasks.classify.scores import Outcomes

MOST_PICTURES = 4
_MEANING = (
    "Colour shows where a change in the scan would alter the prediction most; of a volume, on the "
    "slice with the most. It is no outline of a lesion. Colour on a label or a border suggests "
    "that the model relies on a shortcut."
)


def saliency_section(
    model: ClassificationModel, dataset: Dataset, outcomes: Sequence[Outcomes]
) -> Section:
    each = max(2, MOST_PICTURES // len(outcomes))
    shown = [(own, row) for own in outcomes for row in _telling_rows(own, each)]
    pictures = [_picture(model, dataset, own, row) for own, row in shown[:MOST_PICTURES]]
    return Section("Where the model looks", [_MEANING], pictures=pictures)


def _telling_rows(outcomes: Outcomes, count: int) -> list[int]:
    """The surest hit of each class, rarest or most severe first, then the surest mistake."""
    assert outcomes.probabilities is not None
    truth = outcomes.truth
    rows = np.argsort(np.nan_to_num(outcomes.probabilities[np.arange(len(truth)), truth])).tolist()
    wrong = [row for row in rows if truth[row] != outcomes.predicted[row]][:1]
    hits = {truth[row]: row for row in rows if truth[row] == outcomes.predicted[row]}
    order = sorted(hits, key=lambda c: (0 if outcomes.graded else np.sum(truth == c), -c))
    return [hits[each] for each in order[: count - len(wrong)]] + wrong


def _picture(model: ClassificationModel, dataset: Dataset, outcomes: Outcomes, row: int) -> Picture:
    case = outcomes.cases[row]
    framed = model.frame(dataset.read(case), dataset.files[case.name])
    maps = model.salient(framed, list(model.classes).index(outcomes.target))
    series, level = np.unravel_index(maps.max(axis=(2, 3)).argmax(), maps.shape[:2])
    planes = framed.frame[series, :, level].astype(np.float32).clip(0, 1)
    image = np.moveaxis(planes, 0, -1) if model.description.preprocessing.colour else planes[0]
    true, called = (outcomes.classes[each[row]] for each in (outcomes.truth, outcomes.predicted))
    caption = f"{case.name}: {outcomes.target} is {true}, predicted {called}."
    return Picture(figures.heat_map(image, maps[series, level]), caption)
