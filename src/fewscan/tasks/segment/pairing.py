"""Which predictions `evaluate` scores, against which true masks."""

from pathlib import Path

from fewscan.cohort.cases import read_cases
from fewscan.cohort.files import NameIndex, find_images, name_clashes
from fewscan.errors import InputError, Problems, some
from fewscan.tasks.results import Prediction
from fewscan.tasks.scored import choose_scored, note
from fewscan.tasks.segment.scores import Pair


def choose_pairs(
    results: Path, labels: Path, table: Path | None, scans: Path | None, record: Prediction | None
) -> tuple[list[Pair], list[str]]:
    """The pairs to score, and a sentence on each group of scans that is treated otherwise."""
    if record:
        predicted = {name: results / mask for name, mask in record.written.items()}
        tried = predicted | {name: results / name for name in record.failed}
        predicted = {name: path for name, path in predicted.items() if path.exists()}
    else:
        tried = predicted = find_images(results, skip=[labels])
    problems, index = Problems(), NameIndex(tried)
    problems.add(*name_clashes(predicted))
    masks = find_images(labels, skip=[results])
    truths, strays = index.pair(masks, problems)
    sources = {name: results / record.scans / name for name in tried} if record else {}
    sources = index.pair(find_images(scans), problems)[0] if scans else sources
    problems.raise_any()
    if not truths:
        raise InputError(
            f"{labels}: no mask here is named like a prediction in {results} "
            f"({some(tried) or 'it has none'}). Give the folder with those scans' true masks."
        )
    unpaired = set(strays)
    untried = {name: path for name, path in masks.items() if path in unpaired}
    truths |= untried
    cases = [case for case in read_cases(tried | untried, table) if case.name in truths]
    chosen, notes = choose_scored(cases, tried, set(record.taught) if record else ())
    if absent := [case.name for case in chosen if case.name not in predicted]:
        notes.append(note("No prediction where one was due, so scored as empty", absent))
    pairs = [Pair(c, predicted.get(c.name), truths[c.name], sources.get(c.name)) for c in chosen]
    return pairs, notes
