"""Pairing scans with masks, checking them all, and measuring them."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fewscan.cohort.anatomy import LabelledScan, Structure, measure_structures
from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import Images, find_images, find_masks
from fewscan.cohort.fingerprint import ScanFacts, digest, measure_scan, mismatches
from fewscan.cohort.names import NameIndex, name_clashes
from fewscan.cohort.splits import Split, hold_out_centre, split_cases
from fewscan.errors import InputError, Problems, count, some
from fewscan.io.formats import read_scan
from fewscan.io.legend import Legend, legend_of
from fewscan.io.masks import MOST_CLASSES, label_values
from fewscan.io.origin import Origin
from fewscan.io.scan import Grid, Scan
from fewscan.parallel import try_files
from fewscan.tasks.dataset import CheckedScans
from fewscan.tasks.request import Request
from fewscan.tasks.segment.conventions import mixed_conventions, mixed_units


@dataclass(frozen=True)
class Survey:
    """What one scan and its mask, if it has one, were found to hold."""

    grid: Grid
    facts: ScanFacts
    values: tuple[int, ...] = ()
    structures: dict[int, Structure] | None = None
    mask_digest: str = ""
    is_partial: bool = False
    """Whether some voxels have the ignore value."""


@dataclass(frozen=True)
class Dataset(CheckedScans):
    split: Split
    masks: Images
    """By the scan's name."""
    surveys: dict[Case, Survey]
    labels: tuple[int, ...]
    """The user's label values, in rising order; the first is the background."""
    spacing: tuple[float, ...] | None
    legend: Legend

    def is_labelled(self, case: Case) -> bool:
        return case.name in self.masks

    def scan_digest(self, case: Case) -> str:
        return self.surveys[case].facts.digest

    def read(self, case: Case) -> tuple[Scan, np.ndarray | None]:
        return _read(case, self.masks, self.spacing, self.legend)

    def facts(self) -> dict[Case, list[ScanFacts]]:
        return {case: [survey.facts] for case, survey in self.surveys.items()}

    def label_summary(self) -> dict[str, str]:
        surveys = [self.surveys[case] for case in self.labelled(self.split.final_train)]
        scans = Counter(value for survey in surveys for value in survey.values)
        classes = (f"{self.legend.title(v)} in {count(scans[v], 'scan')}" for v in self.labels[1:])
        summary = {"Classes": f"{some(classes, 12)}; {self.labels[0]} is background"}
        if partial := sum(survey.is_partial for survey in surveys):
            summary["Labelled in part"] = f"{partial}, with {self.legend.ignore} ignored"
        return summary

    def for_planning(self) -> tuple[list[ScanFacts], list[LabelledScan]]:
        """Only the scans that the final model learns from."""
        surveys = [self.surveys[case] for case in self.split.final_train]
        labelled = [
            LabelledScan(s.facts, s.structures) for s in surveys if s.structures is not None
        ]
        return [survey.facts for survey in surveys], labelled

    def digest(self) -> str:
        rows = [
            (
                case.name,
                case.group,
                case.split,
                s.facts.digest,
                s.grid.affine.tolist(),
                s.mask_digest,
            )
            for case, s in self.surveys.items()
        ]
        return hashlib.sha256(repr((rows, self.legend)).encode()).hexdigest()


def load_dataset(request: Request, seed: int) -> Dataset:
    """Read every file once, and raise all that is wrong with them together."""
    problems = Problems()
    images = find_images(request.scans, skip=[request.labels_or_scans])
    problems.add(*name_clashes(images))
    cases = [Case(name, origin) for name, origin in images.items()]
    masks: Images = {}
    legend = Legend()
    with problems.gather():
        cases = hold_out_centre(read_cases(images, request.cases), request.test_centre)
    with problems.gather():
        files = _find_masks(request)
        paired = NameIndex(images).pair(files, request.labels_or_scans, problems)
        masks, used = {name: files[given] for name, given in paired.items()}, set(paired.values())
        problems.add(
            *(
                f"{path}: this mask has no scan of the same name in {request.scans}. "
                "Name it as its scan is named, or remove it."
                for given, path in files.items()
                if given not in used
            )
        )
        own = request.own.get("target", ()), request.own.get("ignore")
        legend = legend_of(request.labels_or_scans).including(masks.values(), *own)

    def survey_all(chosen: list[Case], background: int) -> dict[Case, Survey]:
        found, failed = try_files(
            lambda case: _survey(case, masks, request.spacing, legend, background),
            chosen,
            "Checking scans",
            request.threads,
        )
        problems.add(*failed.values())
        return found

    surveys = survey_all(cases, 0)
    problems.add(*mismatches({case.origin: survey.facts for case, survey in surveys.items()}))
    problems.add(
        *mixed_conventions({masks[c.name]: s.values for c, s in surveys.items() if s.values})
    )
    problems.raise_any()
    digests = {case.name: survey.facts.digest for case, survey in surveys.items()}
    split = split_cases(cases, masks, digests, seed, None, request.narrowing)
    masks = {name: mask for name, mask in masks.items() if name not in split.withheld}
    surveys |= {c: Survey(s.grid, s.facts) for c, s in surveys.items() if c.name in split.withheld}
    taught = [case for case in split.final_train if case.name in masks]
    labels = _labels([surveys[case] for case in taught], request)
    for part in (split.validation, split.test):
        _check_held_out({masks[c.name]: surveys[c] for c in part if c.name in masks}, labels)
    if labels[0] != 0:
        surveys |= survey_all(taught, labels[0])
    return Dataset(split, masks, surveys, labels, request.spacing, legend)


def _check_held_out(surveys: dict[Origin, Survey], labels: tuple[int, ...]) -> None:
    """What would spoil the scores must come up before training, not after it."""
    problems = Problems()
    problems.add(*mixed_units({path: survey.grid for path, survey in surveys.items()}))
    foreign = {value for survey in surveys.values() for value in survey.values} - {labels[0]}
    if foreign and foreign.isdisjoint(labels):
        problems.add(
            f"{some(surveys)}: these held-out masks hold {some(sorted(foreign), 8)}, but the "
            f"training masks hold {some(labels[1:], 8)}. Use the same values in both."
        )
    problems.raise_any()


def _find_masks(request: Request) -> Images:
    masks = find_masks(request.labels_or_scans, request.scans)
    if not masks and request.labels_or_scans.resolve() == request.scans.resolve():
        raise InputError(
            f"No labels were given, and none lies among the scans in {request.scans}. Add --labels "
            "with a folder of masks named like the scans; or name them like x_mask beside x."
        )
    if not masks:
        raise InputError(
            f"{request.labels}: no labels were found here. Give a folder with a mask for at least "
            "one scan, named like that scan."
        )
    return masks


def _read(
    case: Case, masks: Images, spacing: tuple[float, ...] | None, legend: Legend
) -> tuple[Scan, np.ndarray | None]:
    problems = Problems()
    with problems.gather():
        scan = read_scan(case.origin, spacing)
    with problems.gather():
        mask = legend.read(masks[case.name], spacing) if case.name in masks else None
    problems.raise_any()
    return scan, mask.on(scan.grid, case.origin) if mask else None


def _survey(
    case: Case, masks: Images, spacing: tuple[float, ...] | None, legend: Legend, background: int
) -> Survey:
    scan, mask = _read(case, masks, spacing, legend)
    facts = measure_scan(scan)
    if mask is None:
        return Survey(scan.grid, facts)
    identity, ignored = digest(mask), mask == legend.ignore
    mask = np.where(ignored, mask.dtype.type(background), mask)
    values, structures = label_values(mask, masks[case.name]), None
    if case.split not in ("val", "test"):
        in_world = facts.orientation.apply
        structures = measure_structures(in_world(mask), in_world(scan.voxels[0]), facts, background)
    return Survey(scan.grid, facts, values, structures, identity, bool(ignored.any()))


def _labels(taught: list[Survey], request: Request) -> tuple[int, ...]:
    labels = tuple(sorted({value for survey in taught for value in survey.values}))
    if not taught:
        raise InputError(
            f"{request.labels_or_scans}: every mask here belongs to a validation or test scan. "
            "Label at least one training scan."
        )
    if len(labels) < 2:
        raise InputError(
            f"{request.labels_or_scans}: the training masks hold nothing but {labels[0]}. "
            "Label a structure in at least one training scan."
        )
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"{request.labels_or_scans}: the masks hold {len(labels)} different values, and the "
            f"limit is {MOST_CLASSES} classes. Give each class one value in all masks."
        )
    return labels
