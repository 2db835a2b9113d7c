"""Which predictions `evaluate` scores, against which true masks."""

from pathlib import Path

from fewscan.cohort.files import Images, as_named, every_image, find_images, find_masks
from fewscan.cohort.names import NameIndex, name_clashes
from fewscan.errors import InputError, Problems, some
from fewscan.io.origin import Origin
from fewscan.tasks.batch import DICOM
from fewscan.tasks.results import Prediction
from fewscan.tasks.scored import choose_scored, gather_cases, note
from fewscan.tasks.segment.predict import UNCERTAINTY
from fewscan.tasks.segment.scores import Pair


def choose_pairs(
    results: Path, labels: Path, table: Path | None, scans: Path | None, record: Prediction | None
) -> tuple[list[Pair], list[str]]:
    """The pairs to score, and a sentence on each group of scans that is treated otherwise."""
    problems = Problems()
    predicted, notes = _predictions(results, labels, record, problems)
    tried = {
        name: as_named(name, Origin(Path(name), aliases=o.drawn_on))
        for name, o in predicted.items()
    }
    tried |= record.tried() if record else {}
    sources = record.sources(results) if record and not scans else {}
    if scans:
        images = find_images(scans)
        paired = NameIndex(images).pair(tried | predicted, scans, problems)
        sources = {given: images[name] for name, given in paired.items()}
    tried |= sources
    masks = find_masks(labels, skip=[results])
    labelled_as = NameIndex(tried).pair(masks, labels, problems)
    problems.raise_any()
    if not labelled_as:
        raise InputError(
            f"{labels}: no mask here is named like a prediction in {results} "
            f"({some(tried) or 'it has none'}). Give the folder with those scans' true masks."
        )
    used = set(labelled_as.values())
    labelled_as |= {given: given for given in masks if given not in used}
    cases = gather_cases(tried, labelled_as, [], table)
    chosen, left_out = choose_scored(
        cases, labelled_as, tried, set(record.taught if record else ())
    )
    if absent := [case.name for case in chosen if case.name not in predicted]:
        notes.append(note("No prediction where one was due, so scored as empty", absent))
    pairs = [
        Pair(c, predicted.get(c.name), masks[labelled_as[c.name]], sources.get(c.name))
        for c in chosen
    ]
    return pairs, left_out + notes


def _predictions(
    results: Path, labels: Path, record: Prediction | None, problems: Problems
) -> tuple[Images, list[str]]:
    """The masks in the folder, under their scans' names where the record knows them."""
    masks = every_image(
        results, skip=[labels, *([results / UNCERTAINTY, results / DICOM] if record else [])]
    )
    problems.add(*name_clashes(masks))
    if record is None:
        return masks, []
    stale = [name for name in record.earlier if masks.pop(name, None)]
    scan_of = NameIndex(record.tried()).match(masks, results, problems)
    notes: list[str] = [note("Left by an earlier run, so not scored", stale)] if stale else []
    return {scan_of.get(name, name): path for name, path in masks.items()}, notes
