"""Predicting a folder of scans, whatever the task. A stopped run carries on when repeated."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from fewscan import team
from fewscan.cohort.familiar import doubts_of
from fewscan.cohort.files import Images, find_images
from fewscan.cohort.fingerprint import measure_scan
from fewscan.cohort.names import name_clashes
from fewscan.cohort.series import Exams
from fewscan.errors import InputError, some
from fewscan.io.formats import read_scan, without_suffix
from fewscan.io.layouts import with_channels_joined
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.io.scan import Scan
from fewscan.progress import log, progress_bar
from fewscan.tasks.journal import Journal, Result, Row
from fewscan.tasks.model import Model
from fewscan.tasks.results import RECORD, Known, Prediction, relative_path

DICOM, REVIEW = "dicom", "review.csv"
_WORK = ".predicting"
_MOST_VOXELS_SIDE_BY_SIDE = 2**26
Writer = Callable[[Path], Result]
"""Writes an exam's files, if it has any, into a folder."""


@dataclass
class Job:
    """A task's part in `predict`."""

    exams: Exams
    predict: Callable[[str, Sequence[Scan]], Writer]
    """Runs the model on an exam's name and scans."""
    tables: Callable[[Mapping[str, Result]], dict[str, tuple[Sequence[str], list[Row]]]]
    """Each table's columns and rows, by its name. The first holds the results' rows."""
    planned: Collection[str]
    """The results that must not replace a file of anyone else's."""
    options: object = None
    record: dict[str, Any] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    extras: list[str] = field(default_factory=list)
    """As `planned`, for further files."""


def scans_for(model: Model, scans: Path) -> Images:
    images, settings = find_images(scans), model.description.preprocessing
    if settings.channels > 1 and not settings.colour:
        images = with_channels_joined(images, settings.channels)
    if clashes := name_clashes(images):
        raise InputError(*clashes)
    return images


def run_job(
    model: Model,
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
    journal = Journal(output / _WORK, folder, job.exams, (model.digest, job.options, spacing))

    def begin() -> list[str]:
        finished, edited = journal.read()
        if edited and not overwrite and folder == output:
            raise InputError(
                f"{output}: {some(edited)} changed after the stopped run wrote them. Move them "
                "away, or add --overwrite to replace them."
            )
        (output / _WORK).mkdir(exist_ok=True)
        (output / _WORK / model.digest).touch()
        if folder == output:
            record.save(output)  # so that, after a kill, the files are known to be fewscan's
        return [name for name in job.exams if name not in finished]

    def finish() -> Prediction:
        results, _ = journal.read()  # with what each process has added
        for name in job.exams.keys() - results.keys() - record.failed.keys():
            record.failed[name] = (
                f"{name}: its result was changed or is not finite. Predict it again."
            )
        if results:
            _publish(job, results, record, previous, folder, output)
        elif previous:
            previous.save(output)
        else:
            (output / RECORD).unlink()
        shutil.rmtree(output / _WORK)
        return record

    team.by_each(lambda: None)  # all have looked at the folder before anything in it changes
    with claim(output):
        due = team.by_leader(begin)
        problems = team.in_shares(partial(_predict, model, job, spacing, journal), due)
        record.failed |= {name: why for name, why in zip(due, problems, strict=True) if why}
        record = team.by_leader(finish)
    if not record.written:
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
        result.warnings.append(
            f"it has no DICOM result, as its header lacks what one needs ({error})"
        )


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


def _is_stopped(output: Path, model: Model) -> bool:
    return (output / _WORK / model.digest).exists()


def _predict(
    model: Model,
    job: Job,
    spacing: tuple[float, ...] | None,
    journal: Journal,
    names: Sequence[str],
) -> list[str]:
    """Each exam's problem, or ''. While one is predicted, its neighbours are read and written."""
    problems = dict.fromkeys(names, "")

    @contextmanager
    def on_its_own(name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems[name] = str(error)
        except MemoryError:
            problems[name] = f"{name}: out of memory. Close other programs, or crop this scan."

    def read(name: str) -> list[Scan]:
        with on_its_own(name):
            return [read_scan(origin, spacing) for origin in job.exams[name]]
        return []

    def write(name: str, scans: Sequence[Scan], writer: Writer) -> None:
        with on_its_own(name):
            result, facts = writer(journal.folder), list(map(measure_scan, scans))
            result.taught = "".join(each.digest for each in facts) in model.taught
            for each in facts:
                result.warnings += [*doubts_of(model.description.familiar, each), *each.notes]
            journal.add(name, result)

    with ThreadPoolExecutor(2) as pool, progress_bar("Predicting", len(names)) as bar:
        reading, writing = None, pool.submit(lambda: None)
        for name, following in pairwise([*names, ""]):
            scans = reading.result() if reading else read(name)
            has_room = sum(scan.voxels.size for scan in scans) <= _MOST_VOXELS_SIDE_BY_SIDE
            reading = pool.submit(read, following) if following and has_room else None
            with on_its_own(name):
                if scans:
                    work = partial(write, name, scans, job.predict(name, scans))
                    writing.result()
                    writing = pool.submit(work)
                    del work
            if not has_room:
                writing.result()
            del scans
            bar.update()
        writing.result()
    return list(problems.values())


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
