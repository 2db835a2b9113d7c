"""Pairing exams with their labels, checking them all, and measuring them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewscan.cohort.appearance import round_field, sketches
from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import find_images
from fewscan.cohort.fingerprint import ScanFacts, measure_scan, mismatches
from fewscan.cohort.names import name_clashes
from fewscan.cohort.series import Exams, group_exams, guess_series
from fewscan.cohort.splits import Split, hold_out_centre, split_cases
from fewscan.errors import Problems, some
from fewscan.io.formats import read_scan
from fewscan.io.layouts import tables_in
from fewscan.io.origin import Origin
from fewscan.io.scan import Scan
from fewscan.parallel import try_files
from fewscan.planning.classification import Exam
from fewscan.planning.classification_settings import Target
from fewscan.progress import log
from fewscan.tasks.classify.labels import Labels, class_key, listed_names
from fewscan.tasks.classify.targets import make_targets, training_labels
from fewscan.tasks.dataset import CheckedScans
from fewscan.tasks.request import Request


@dataclass(frozen=True)
class Dataset(CheckedScans):
    split: Split
    targets: tuple[Target, ...]
    labels: Labels
    series: tuple[str, ...]
    files: Exams
    exams: dict[Case, Exam]
    """Those of the test split carry no classes: only `labels` has them."""
    spacing: tuple[float, ...] | None
    copies: list[str]
    """A sentence on each group of identical scans."""

    def is_labelled(self, case: Case) -> bool:
        return case.name in self.labels.by_scan

    def scan_digest(self, case: Case) -> str:
        return exam_digest(self.exams[case])

    def read(self, case: Case) -> list[Scan]:
        return [read_scan(path, self.spacing) for path in self.files[case.name]]

    def facts(self) -> dict[Case, tuple[ScanFacts, ...]]:
        return {case: exam.facts for case, exam in self.exams.items()}

    def label_summary(self) -> dict[str, str]:
        summary = {"Series": ", ".join(self.series)} if self.series else {}
        for target, labels in zip(self.targets, self.one_hot(self.split.final_train), strict=True):
            sizes = zip(target.classes, labels.sum(axis=0), strict=True)
            summary[f"Classes of {target.name}"] = some((f"{c} ({n:.0f})" for c, n in sizes), 12)
        return summary

    def one_hot(self, cases: Sequence[Case]) -> list[np.ndarray]:
        """For each target, (cases, classes), with zeros where a case has no label."""
        found = [np.zeros((len(cases), len(t.classes)), np.float32) for t in self.targets]
        for row, case in enumerate(cases):
            for labels, index in zip(found, self.exams[case].classes, strict=False):
                if index is not None:
                    labels[row, index] = 1
        return found

    def digest(self) -> str:
        rows = [
            (c.name, c.group, c.centre, c.split, exam_digest(e), e.spacings.tolist())
            for c, e in self.exams.items()
        ]
        return hashlib.sha256(repr((rows, self.labels.by_scan, self.targets)).encode()).hexdigest()


def exam_digest(exam: Exam) -> str:
    return "".join(facts.digest for facts in exam.facts)


def load_dataset(request: Request, seed: int) -> Dataset:
    """Read every file once, and raise all that is wrong with them together."""
    problems = Problems()
    images = find_images(request.scans)
    problems.add(*name_clashes(images))
    tables = tables_in(request.all_labels)
    series = tuple(request.own.get("series", ()))
    if tables and not series:
        series = guess_series(images, [name for table in tables for name in listed_names(table)])
    files, faults = group_exams(images, series)
    problems.add(*faults.values())
    problems.raise_any()

    firsts = {name: paths[0] for name, paths in files.items()}
    with problems.gather():
        labels = training_labels(request, firsts)
        cases = read_cases(firsts, request.cases, labels=[request.all_labels])
        cases = hold_out_centre(cases, request.test_centre)
    problems.raise_any()
    trained = [case.name for case in cases if case.split not in ("val", "test")]
    make_targets(request, labels, trained)  # its errors need not wait for every scan to be read

    exams, failed = try_files(
        lambda case: _survey(case, files[case.name], request.spacing),
        cases,
        "Checking scans",
        request.threads,
    )
    problems.add(*failed.values(), *_mismatches(exams, files))
    problems.raise_any()
    shown = {
        name: [(target, class_key(each)) for target, each in classes.items()]
        for name, classes in labels.by_scan.items()
    }
    digests = {case.name: exam_digest(exam) for case, exam in exams.items()}
    split = split_cases(cases, labels.by_scan, digests, seed, shown, request.narrowing)
    for name in split.withheld:
        del labels.by_scan[name]
    targets = make_targets(request, labels, [case.name for case in split.final_train])
    for case in split.train + split.validation:
        exams[case] = replace(exams[case], classes=_indices(targets, labels.by_scan.get(case.name)))
    copies = _copies(digests, labels)
    if copies:
        log.warning("Identical scans: %s.", some(copies, 10))
    return Dataset(split, targets, labels, series, files, exams, request.spacing, copies)


def _survey(case: Case, paths: Sequence[Origin], spacing: tuple[float, ...] | None) -> Exam:
    measured = []
    for path in paths:
        scan = read_scan(path, spacing)
        facts = measure_scan(scan)
        orientation = facts.orientation.with_first(facts.thick_axis or 0)
        voxels = orientation.apply(scan.voxels)
        lit = round_field(voxels) if scan.colour and voxels.shape[1] == 1 else None
        part, is_round = voxels if lit is None else lit, lit is not None
        steps = orientation.arrange(scan.spacing)
        measured.append((facts, part.shape[1:], steps, is_round, sketches(part[len(part) // 2])))
    every, shapes, spacings, rounds, drawn = zip(*measured, strict=True)
    return Exam(case, every, np.array(shapes), np.array(spacings), all(rounds), np.hstack(drawn))


def _mismatches(exams: dict[Case, Exam], files: Exams) -> list[str]:
    facts = {
        path: each
        for case, exam in exams.items()
        for path, each in zip(files[case.name], exam.facts, strict=True)
    }
    return mismatches(facts)


def _indices(targets: Sequence[Target], names: dict[str, str] | None) -> tuple[int | None, ...]:
    """A validation scan's class that training lacks counts as no label, until it is scored."""
    if names is None:
        return ()
    places = [{class_key(c): i for i, c in enumerate(target.classes)} for target in targets]
    return tuple(
        place.get(class_key(names[target.name])) if target.name in names else None
        for target, place in zip(targets, places, strict=True)
    )


def _copies(digests: dict[str, str], labels: Labels) -> list[str]:
    groups = defaultdict(list)
    for name, digest in digests.items():
        groups[digest].append(name)
    sentences = []
    for names in (names for names in groups.values() if len(names) > 1):
        given = {(t, class_key(c)) for n in names for t, c in labels.by_scan.get(n, {}).items()}
        differ = len(given) > len({target for target, _ in given})
        sentences.append(" = ".join(names) + " (their labels differ)" * differ)
    return sentences
