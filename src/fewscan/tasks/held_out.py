"""What the tasks share in scoring a new model."""

from collections.abc import Iterable, Iterator, Sequence

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Split
from fewscan.progress import progress_bar
from fewscan.tasks.dataset import CheckedScans


def each_labelled(dataset: CheckedScans, cases: Sequence[Case]) -> Iterator[Case]:
    """The labelled ones among `cases`, with a bar for the work that is done on each."""
    labelled = dataset.labelled(cases)
    with progress_bar("Predicting held-out scans", len(labelled)) as bar:
        for case in labelled:
            yield case
            bar.update()


def are_unseen(cases: Iterable[Case], split: Split) -> bool:
    """Not so for pooled folds, which other models than the final one predicted."""
    return set(cases) <= {*split.validation, *split.test}
