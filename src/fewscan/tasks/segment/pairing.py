"""Which predictions `evaluate` scores, against which true masks."""

from pathlib import Path

from fewscan.cohort.cases import read_cases
from fewscan.cohort.files import NameIndex, find_images, name_clashes
from fewscan.errors import InputError, Problems, some
from fewscan.tasks.results import Prediction
from fewscan.tasks.segment.scores import Pair
from fewscan.tasks.segment.summary import count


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

    # Scans that the model has seen never share a mean with others, nor does one split with another.
    taught = set(record.taught) if record else set()
    kind = {case.name: "train" if case.name in taught else case.split for case in cases}
    attempted = {kind[name] for name in tried if name in kind}
    split = next(split for split in ("test", "val", "", "train") if split in attempted)
    is_owed = split in ("test", "val")  # leaving out a hard test scan must not raise the score
    chosen = [c for c in cases if kind[c.name] == split and (c.name in tried or is_owed)]

    scored = {case.name for case in chosen}
    others = f"Not in the {split} split" if split else "Trained on"
    groups = {
        "No true mask, so not scored": [name for name in tried if name not in truths],
        "No prediction, so not scored": [name for name in untried if name not in scored],
        f"{others}, so not scored": [
            name for name in tried if name in truths and name not in scored
        ],
        "No prediction where one was due, so scored as empty": sorted(scored - predicted.keys()),
    }
    notes = [
        f"{why}: {count(len(names), 'scan')} ({some(names)})."
        for why, names in groups.items()
        if names
    ]
    if split == "train":
        notes.insert(0, "These are training scans, so this is not a measure of performance.")
    return [
        Pair(c, predicted.get(c.name), truths[c.name], sources.get(c.name)) for c in chosen
    ], notes
