"""The surest mistakes and hits, in the report's viewer."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import InputError
from fewscan.io.scan import Scan
from fewscan.report.page import Section
from fewscan.report.viewer import Viewer
from fewscan.tasks.classify.scores import Outcomes
from fewscan.tasks.views import View

Look = Callable[[Case, str], tuple[Scan, np.ndarray | None]]
"""An exam's scan, and the saliency for a target on that scan's grid, if it is at hand."""
MOST_PICTURES = 6
_SALIENCY = (
    "Saliency shows where a change in the scan would alter the prediction most. It is no outline "
    "of a lesion. Colour on a label or a border suggests that the model relies on a shortcut."
)


def case_sections(outcomes: Sequence[Outcomes], look: Look) -> list[Section]:
    each = max(2, MOST_PICTURES // len(outcomes))
    shown = [(own, row) for own in outcomes for row in _telling_rows(own, each)]
    viewers = list(_viewers(shown[:MOST_PICTURES], look))
    notes = ["The worst mistakes come first, then the surest hits."]
    notes += [_SALIENCY] * any(viewer.layers for viewer in viewers)
    return [Section("Worst and best cases", notes, viewers=viewers, is_private=True)] * bool(
        viewers
    )


def _telling_rows(outcomes: Outcomes, count: int) -> list[int]:
    """Hits are of different classes, the rarest or the most severe first."""
    truth, chances = outcomes.truth, np.zeros(len(outcomes.truth))
    if outcomes.probabilities is not None:
        chances = np.nan_to_num(outcomes.probabilities[np.arange(len(truth)), truth])
    distances = np.abs(truth - outcomes.predicted) * outcomes.graded
    rows = np.lexsort((chances, -distances)).tolist()
    hits = {truth[row]: row for row in rows if truth[row] == outcomes.predicted[row]}
    order = sorted(hits, key=lambda c: (0 if outcomes.graded else np.sum(truth == c), -c))
    wrong = [row for row in rows if truth[row] != outcomes.predicted[row]][: count // 2]
    return wrong + [hits[each] for each in order[: count - len(wrong)]]


def _viewers(shown: Sequence[tuple[Outcomes, int]], look: Look) -> Iterator[Viewer]:
    for outcomes, row in shown:
        case = outcomes.cases[row]
        try:
            scan, saliency = look(case, outcomes.target)
        except InputError:  # it has moved since, and the scores do not need it
            continue
        view = View.of(scan.grid)
        heat = None if saliency is None else view.orientation.apply(saliency)
        canvas = view.canvas(None if heat is None else int(heat.max(axis=(1, 2)).argmax()))
        true, called = (outcomes.classes[e[row]] for e in (outcomes.truth, outcomes.predicted))
        caption = f"{case.name}: {outcomes.target} is {true}, predicted {called}."
        layers = [] if heat is None else [canvas.heat("Saliency", heat)]
        yield canvas.viewer(caption, view.image(scan), layers)
