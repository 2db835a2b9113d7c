"""Opening DICOM files. Parsing a slice's header costs more than decoding it, so it is done once."""

import warnings
from collections import OrderedDict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement, convert_raw_data_element

from fewscan.io.origin import stamp

PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_DEFLATED = uid.DeflatedExplicitVRLittleEndian
_MOST_KEPT = 1024  # of some 30 kB each
_kept: OrderedDict[object, Dataset] = OrderedDict()

# Most real files break some rule of form. What matters to an image is checked by name.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


def open_file(path: Path, *, with_pixels: bool = True) -> Dataset:
    """The caller's own to change. Pixels and other long values are read on first use."""
    if (dataset := _kept.pop((path, stamp(path)), None)) is None:
        dataset = pydicom.dcmread(path, "16 KB", stop_before_pixels=not with_pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    return dataset


def open_header(path: Path) -> Dataset:
    """Even that of a file whose pixels are damaged, so that it is known to belong to its series."""
    with suppress(Exception):  # pydicom has many types for a damaged file
        if dataset := open_file(path):  # it is empty if compressed pixels are cut short
            return dataset
    return open_file(path, with_pixels=False)


def value_of(dataset: Dataset, keyword: str) -> Any:
    """As `dataset.get`, but not to be changed: slices that store the same bytes share a value."""
    raw = dataset.get_item(keyword_dict[keyword])
    if raw is None:
        return None
    if not isinstance(raw, RawDataElement) or keyword.endswith("Sequence") or raw.length > 256:
        return dataset.get(keyword)
    given = dataset.original_character_set
    return _converted(raw._replace(value_tell=0), *([given] if isinstance(given, str) else given))


@lru_cache(maxsize=4096)
def _converted(raw: RawDataElement, *encodings: str) -> Any:
    return convert_raw_data_element(raw, encoding=list(encodings)).value


def has_pixels(dataset: Dataset) -> bool:
    return any(keyword in dataset for keyword in PIXELS)


def keep(dataset: Dataset, path: Path, its_stamp: object) -> None:
    """For whoever next opens the file, if it has not changed by then."""
    # A deflated file would stay in memory whole.
    if has_pixels(dataset) and dataset.file_meta.TransferSyntaxUID != _DEFLATED:
        _kept[path, its_stamp] = dataset
    if len(_kept) > _MOST_KEPT:
        _kept.popitem(last=False)
