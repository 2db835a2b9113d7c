"""Pairing scans with their lesions, checking them all, and measuring them."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import find_images
from fewscan.cohort.fingerprint import ScanFacts, measure_scan, mismatches
from fewscan.cohort.lesions import apparent_radii, tissue
from fewscan.cohort.names import name_clashes
from fewscan.cohort.splits import Split, hold_out_centre, split_cases
from fewscan.errors import InputError, Problems, some
from fewscan.io.formats import read_scan
from fewscan.io.points import Points, xyz_axes
from fewscan.io.scan import Grid, Scan
from fewscan.parallel import try_files
from fewscan.planning.detection import Marked
from fewscan.tasks.dataset import CheckedScans
from fewscan.tasks.detect.labels import Marks, read_marks
from fewscan.tasks.request import Request


@dataclass(frozen=True, eq=False)
class Survey:
    grid: Grid
    facts: ScanFacts
    lesions: Points | None = None
    """None if nobody looked."""
    marked: Marked | None = None


@dataclass(frozen=True)
class Dataset(CheckedScans):
    split: Split
    surveys: dict[Case, Survey]
    spacing: tuple[float, ...] | None

    def is_labelled(self, case: Case) -> bool:
        return self.surveys[case].lesions is not None

    def scan_digest(self, case: Case) -> str:
        return self.surveys[case].facts.digest

    def facts(self) -> dict[Case, list[ScanFacts]]:
        return {case: [survey.facts] for case, survey in self.surveys.items()}

    def label_summary(self) -> dict[str, str]:
        counts = [len(self.surveys[c].lesions or ()) for c in self.labelled(self.split.final_train)]
        return {"Lesions": f"{sum(counts)}; {counts.count(0)} of the labelled scans have none"}

    def for_planning(self) -> tuple[list[ScanFacts], list[Marked]]:
        """Only the scans that the final model learns from."""
        surveys = [self.surveys[case] for case in self.split.final_train]
        return [s.facts for s in surveys], [s.marked for s in surveys if s.marked]

    def digest(self) -> str:
        rows = [
            (c.name, c.group, c.split, s.facts.digest, s.grid.affine.tolist(), _listed(s.lesions))
            for c, s in self.surveys.items()
        ]
        return hashlib.sha256(repr(rows).encode()).hexdigest()


def load_dataset(request: Request, seed: int) -> Dataset:
    """Read every file once, and raise all that is wrong with them together."""
    problems, source = Problems(), request.labels_or_scans
    images = find_images(request.scans, skip=[source])
    problems.add(*name_clashes(images))
    with problems.gather():
        marks = read_marks(
            request.all_labels, images, request.own.get("coordinates"), request.scans
        )
        if not marks.by_scan:
            raise InputError(
                f"{source}: no labels were found. Give --labels with a table image,x,y, or masks."
            )
        if strays := [marks.names[name] for name in marks.by_scan if name not in images]:
            problems.add(
                f"{source}: no scan in {request.scans} matches "
                f"{some(map(repr, strays), 8)}. Correct the names, or remove these labels."
            )
        cases = read_cases(
            images, request.cases, labels=[request.all_labels], labelled_as=marks.names
        )
        cases = hold_out_centre(cases, request.test_centre)
    problems.raise_any()

    surveys, failed = try_files(
        lambda case: _survey(case, marks, request.spacing), cases, "Checking scans", request.threads
    )
    problems.add(*failed.values(), *mismatches({c.origin: s.facts for c, s in surveys.items()}))
    problems.raise_any()
    kinds = {c.name: [len(s.lesions) > 0] for c, s in surveys.items() if s.lesions is not None}
    digests = {case.name: survey.facts.digest for case, survey in surveys.items()}
    split = split_cases(cases, kinds, digests, seed, kinds, request.narrowing)
    surveys |= {c: Survey(s.grid, s.facts) for c, s in surveys.items() if c.name in split.withheld}
    if not any(surveys[case].lesions for case in split.train):
        raise InputError(f"{source}: no training scan has a lesion. Mark at least one.")
    return Dataset(split, surveys, request.spacing)


def _survey(case: Case, marks: Marks, spacing: tuple[float, ...] | None) -> Survey:
    scan = read_scan(case.origin, spacing)
    facts = measure_scan(scan)
    if case.name not in marks.by_scan:
        return Survey(scan.grid, facts)
    lesions = marks.on(case.name, scan.grid, case.origin)
    is_planned_from = len(lesions) and case.split not in ("val", "test")
    return Survey(scan.grid, facts, lesions, _measure(scan, lesions) if is_planned_from else None)


def _measure(scan: Scan, lesions: Points) -> Marked:
    axes = xyz_axes(scan.grid)
    voxels, places = scan.voxels.transpose(0, 3, 1, 2), lesions.places[:, axes][:, [2, 0, 1]]
    places = places.clip(0, np.subtract(voxels.shape[1:], 1))
    radii = lesions.radii[~np.isnan(lesions.radii)]
    if len(radii) < len(lesions) / 2:
        radii = apparent_radii(voxels, places)
    in_tissue = tissue(voxels)[*places.round().astype(int).T]
    return Marked(2 * radii * scan.spacing[axes[0]], in_tissue)


def _listed(lesions: Points | None) -> object:
    return None if lesions is None else (lesions.places.tolist(), lesions.radii.tolist())
