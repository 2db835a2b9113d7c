"""Predicting a folder of scans, whatever the task. A stopped run carries on when repeated."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

from fewscan.cohort.familiar import doubts_of
from fewscan.cohort.files import Images, find_images
from fewscan.cohort.fingerprint import ScanFacts, measure_scan
from fewscan.cohort.names import name_clashes
from fewscan.cohort.series import Exams
from fewscan.errors import InputError, some
from fewscan.io.formats import read_scan, without_suffix
from fewscan.io.layouts import with_channels_joined
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.io.scan import Scan
from fewscan.progress import log, progress_bar
from fewscan.tasks.journal import Journal, Result, Row
from fewscan.tasks.results import RECORD, Known, Prediction, relative_path

DICOM, REVIEW = "dicom", "review.csv"
_WORK = ".predicting"


class Predictor(Protocol):
    task: str
    digest: str
    taught: frozenset[str]

    @property
    def description(self) -> Any: ...


@dataclass
class Job:
    """A task's part in `predict`."""

    exams: Exams
    predict: Callable[[str, Sequence[Scan], Path], Result]
    """From an exam's name and scans to its result, with any files written into the folder."""
    tables: Callable[[Mapping[str, Result]], dict[str, tuple[Sequence[str], list[Row]]]]
    """Each table's columns and rows, by its name. The first holds the results' rows."""
    planned: Collection[str]
    """The results that must not replace a file of anyone else's."""
    options: object = None
    record: dict[str, Any] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    extras: list[str] = field(default_factory=list)
    """As `planned`, for further files."""


def scans_for(model: Predictor, scans: Path) -> Images:
    images, settings = find_images(scans), model.description.preprocessing
    if settings.channels > 1 and not settings.colour:
        images = with_channels_joined(images, settings.channels)
    if clashes := name_clashes(images):
        raise InputError(*clashes)
    return images


def run_job(
    model: Predictor,
    job: Job,
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None,
) -> Prediction:
    previous = Prediction.find(output)
    job.extras += [_dicom_name(n) for n, origins in job.exams.items() if origins[0].is_dicom]
    _check(job, scans, output, previous, overwrite=overwrite or _is_stopped(output, model))
    earlier = previous.files if previous else set()
    record = Prediction(
        task=model.task,
        scans=relative_path(scans if scans.is_dir() else scans.parent, output),
        spacing=spacing,
        written={},
        failed=dict(job.failed),
        known={name: Known.of(origins[0]) for name, origins in job.exams.items()},
        earlier=tuple(sorted({*earlier, *job.planned})),
        maps=tuple(sorted({*(previous.maps if previous else ()), *job.extras})),
        **job.record,
    )
    # Earlier results stay whole until the new ones are.
    folder = output / _WORK / "results" if previous and previous.written else output
    journal = Journal(
        output / _WORK / "journal", folder, job.exams, (model.digest, job.options, spacing)
    )
    results = journal.finished()
    with claim(output):
        (output / _WORK).mkdir(exist_ok=True)
        (output / _WORK / model.digest).touch()
        if folder == output:
            record.save(output)  # so that, after a kill, the files are known to be fewscan's
        due = {name: origins for name, origins in job.exams.items() if name not in results}
        for name, result in _predicted(model, job, due, spacing, folder, record.failed):
            results[name] = result
            journal.add(name, result)
        if results:
            results = {name: results[name] for name in job.exams if name in results}
            _publish(job, results, record, previous, folder, output)
        elif previous:
            previous.save(output)
        else:
            (output / RECORD).unlink()
        shutil.rmtree(output / _WORK)
    if not results:
        raise InputError(*record.failed.values())
    for name, warning in list(record.warnings.items())[:20]:
        log.warning("Check %s: %s.", name, warning)
    return record


@contextmanager
def as_dicom(result: Result, name: str, folder: Path) -> Iterator[Path]:
    """The path for a result's DICOM form. Source files too faulty for one cost only that."""
    file = _dicom_name(name)
    try:
        yield folder / file
        result.extras.append(file)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        result.warnings.append(f"it has no DICOM result, as its own header is faulty ({error})")


def _check(
    job: Job, scans: Path, output: Path, previous: Prediction | None, *, overwrite: bool
) -> None:
    files = [path for origins in job.exams.values() for each in origins for path in each.files]
    planned = [*job.planned, *job.extras, *[REVIEW] * (not previous)]
    protect_inputs((output / name for name in planned), [scans, *files])
    check_output(output, overwrite=overwrite)
    ours = {*previous.files, *previous.maps} if previous else set()
    if foreign := [name for name in planned if name not in ours and (output / name).exists()]:
        raise InputError(
            f"{output}: fewscan did not write {some(foreign)}, so it will not replace them. "
            "Choose another folder."
        )


def _dicom_name(name: str) -> str:
    return f"{DICOM}/{without_suffix(name)}.dcm"


def _is_stopped(output: Path, model: Predictor) -> bool:
    return (output / _WORK / model.digest).exists()


def _predicted(
    model: Predictor,
    job: Job,
    exams: Exams,
    spacing: tuple[float, ...] | None,
    folder: Path,
    failed: dict[str, str],
) -> Iterator[tuple[str, Result]]:
    """The next exam is read while this one is predicted. One that fails goes into `failed`."""

    def read(name: str) -> list[tuple[Scan, ScanFacts]]:
        scans = (read_scan(origin, spacing) for origin in exams[name])
        return [(scan, measure_scan(scan)) for scan in scans]

    with ThreadPoolExecutor(1) as reader, progress_bar("Predicting", len(exams)) as bar:
        ahead: dict[str, Future[list[tuple[Scan, ScanFacts]]]] = {}
        for name, following in pairwise([*exams, ""]):
            ahead |= {n: reader.submit(read, n) for n in (name, following) if n and n not in ahead}
            try:
                scans, facts = zip(*ahead.pop(name).result(), strict=True)
                result = job.predict(name, scans, folder)
            except InputError as error:
                failed[name] = str(error)
            except MemoryError:
                failed[name] = f"{name}: out of memory. Close other programs, or crop this scan."
            else:
                result.taught = "".join(each.digest for each in facts) in model.taught
                for each in facts:
                    result.warnings += [*doubts_of(model.description.familiar, each), *each.notes]
                yield name, result
            bar.update()


def _publish(
    job: Job,
    results: Mapping[str, Result],
    record: Prediction,
    previous: Prediction | None,
    folder: Path,
    output: Path,
) -> None:
    record.warnings = {name: "; ".join(r.warnings) for name, r in results.items() if r.warnings}
    review = [
        {"image": name, "confidence": result.confidence, "warning": record.warnings.get(name)}
        for name, result in results.items()
    ]
    review.sort(key=lambda row: (not row["warning"], row["confidence"]))
    tables = job.tables(results) | {REVIEW: (list(review[0]), review)}
    for name, (columns, rows) in tables.items():
        write_csv(folder / name, columns, rows)
    files = [*(file for result in results.values() for file in result.files), *tables]
    if folder != output:
        record.save(output)
        for file in files:
            (output / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).replace(output / file)
    record.written = {name: r.mask or next(iter(tables)) for name, r in results.items()}
    record.taught = tuple(name for name, result in results.items() if result.taught)
    record.earlier = tuple(sorted(previous.files - set(files) if previous else ()))
    # An earlier run's extras would pass for this one's, unless their mask has stayed too.
    stayed = set(map(without_suffix, record.earlier))
    old = set(previous.maps if previous else ()) - set(files)
    stale = {file for file in old if without_suffix(file.partition("/")[2]) not in stayed}
    for path in output.rglob("*") if stale else ():
        if path.relative_to(output).as_posix() in stale:
            path.unlink()
    record.maps = tuple(sorted({f for r in results.values() for f in r.extras} | (old - stale)))
    record.save(output)
