"""`fewscan suggest`: which scans to label next. Without a model it needs no PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.appearance import sketches
from fewscan.cohort.cases import Case, read_cases, remark_on_unused_table
from fewscan.cohort.files import find_images
from fewscan.cohort.fingerprint import measure_scan
from fewscan.cohort.series import Exams, group_exams
from fewscan.errors import InputError, count
from fewscan.io.formats import read_scan
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.parallel import try_files
from fewscan.planning.selection import choose_to_label
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.batch import scans_for
from fewscan.tasks.model_folder import DESCRIPTION

_TABLE, _DRAFTS = "suggestions.csv", "drafts"


@dataclass(frozen=True, eq=False)
class _Appraisal:
    digest: str
    features: np.ndarray
    confidence: float | None


def suggest(
    model: Any,
    scans: Path,
    number: int,
    output: Path | None,
    *,
    cases: Path | None,
    spacing: tuple[float, ...] | None,
    overwrite: bool,
) -> list[str]:
    """The names of the chosen scans, the most useful first."""
    if number < 1:
        raise InputError(f"-n must be at least 1, not {number}.")
    if (scans / DESCRIPTION).is_file():
        raise InputError(f"{scans}: this is a model. Give the model first, and then the scans.")
    images = scans_for(model, scans) if model else find_images(scans)
    series = getattr(model.description.preprocessing, "series", ()) if model else ()
    exams, faults = group_exams(images, series)
    if output:
        protect_inputs([output / _TABLE], [scans, *filter(None, [cases])])
        check_output(output, overwrite=overwrite)
        if any((output / _DRAFTS).glob("*")):
            raise InputError(
                f"{output / _DRAFTS}: it holds drafts, which someone may have corrected. "
                "Move them away, or choose another folder."
            )
    listed = read_cases({name: origins[0] for name, origins in exams.items()}, cases)
    if not cases:
        remark_on_unused_table(scans, [])
    if not any(case.patient for case in listed):
        log.info("Patients are unknown, so two picks may be of one. --cases can name them.")
    pool = [case for case in listed if case.split not in ("val", "test")]
    found, failed = try_files(
        lambda case: _appraise(model, case, exams, spacing),
        pool,
        "Appraising",
        1 if model else None,
    )
    for problem in (*faults.values(), *failed.values()):
        log.warning("Passed over: %s", problem)
    if model and not model.taught:
        log.warning("This model does not list its labelled scans, so it may suggest them again.")
    chosen = _choose(found, model.taught if model else frozenset(), number)
    if not chosen:
        raise InputError(f"{scans}: no usable scan here is both unlabelled and meant for training.")
    if len(chosen) < number:
        log.warning("The unlabelled scans are of only %s.", count(len(chosen), "patient"))
    if output:
        rows = [
            {"image": c.name, "patient": c.patient, "confidence": found[c].confidence}
            for c in chosen
        ]
        with claim(output):
            write_csv(output / _TABLE, list(rows[0]), rows)
            if model and (
                write := getattr(task_module(model.task, "predict"), "write_drafts", None)
            ):
                write(model, {c.name: c.origin for c in chosen}, output / _DRAFTS, spacing)
                log.info(
                    "Drafts: %s. Correct each, then drop _draft from its name.", output / _DRAFTS
                )
    return [case.name for case in chosen]


def _appraise(
    model: Any, case: Case, exams: Exams, spacing: tuple[float, ...] | None
) -> _Appraisal:
    scans = [read_scan(origin, spacing) for origin in exams[case.name]]
    facts = [measure_scan(scan) for scan in scans]
    confidence, features = model.appraise(scans, exams[case.name]) if model else (None, None)
    if features is None:
        voxels = facts[0].orientation.with_first(facts[0].thick_axis or 0).apply(scans[0].voxels)
        extent = np.log(np.multiply(facts[0].shape, facts[0].spacing))
        features = np.r_[sketches(voxels[len(voxels) // 2])[0], extent.repeat(4)]
    return _Appraisal("".join(each.digest for each in facts), features, confidence)


def _choose(found: dict[Case, _Appraisal], taught: frozenset[str], number: int) -> list[Case]:
    cases, every = list(found), list(found.values())
    is_labelled = np.array([each.digest in taught for each in every], dtype=bool)
    is_open = np.zeros(len(every), dtype=bool)
    is_open[np.unique([each.digest for each in every], return_index=True)[1]] = (
        True  # one of copies
    )
    if not (is_open & ~is_labelled).any():
        return []
    rows = choose_to_label(
        np.array([each.features for each in every], dtype=np.float32),
        np.array([1 - (each.confidence or 0) for each in every]),
        [case.group for case in cases],
        is_open & ~is_labelled,
        is_labelled,
        number,
    )
    return [cases[row] for row in rows]
