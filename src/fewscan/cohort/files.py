"""Finding the scans and the masks in a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fewscan.cohort.mixed import joined_by_scan, masks_among, remark_on_doubts
from fewscan.errors import InputError, some
from fewscan.io.formats import image_suffix, is_dicom, without_suffix
from fewscan.io.layouts import layout_of
from fewscan.io.origin import Origin
from fewscan.progress import warn_once

Images = dict[str, Origin]
"""By relative name, in order."""
DRAFT = "_draft"
"""Ends the name of a mask that a model drew, and that nobody has approved."""
_INBREAST = re.compile(r"(\d+)_([0-9a-f]{16})_MG_")


def find_images(root: Path, *, skip: Iterable[Path] = (), may_be_empty: bool = False) -> Images:
    """The scans in or below `root`, without any masks that lie among them."""
    layout = layout_of(root := _top(root))
    if layout and layout.scans is not None:
        found = layout.scans
    else:
        every = every_image(root, skip=skip)
        masks = masks_among(every) if root.is_dir() else {}
        remark_on_doubts(root, every, masks)
        found = _with_folders({name: own for name, own in every.items() if name not in masks})
    if not found and not may_be_empty:
        raise InputError(
            f"{root}: no scan was found here. fewscan reads DICOM, NIfTI, NRRD, MetaImage, "
            "Analyze, NumPy, HDF5 and pictures; unpack any archive first."
        )
    return found


def find_masks(root: Path, scans: Path | None = None, *, skip: Iterable[Path] = ()) -> Images:
    """The masks in `root`, which may also hold scans, or be the folder of `scans` itself."""
    root, scans = _top(root), scans and _top(scans)
    if (layout := layout_of(root)) and layout.scans is not None:
        return layout.masks
    is_shared = scans is not None and root.resolve() == scans.resolve()
    every = every_image(root, skip=[*skip, *filter(None, [scans])])
    masks = masks_among(every)
    for name, origin in every.items():
        if origin.part == "image":
            from fewscan.io.hdf5 import arrays_in

            if "label" in arrays_in(origin.path):
                masks[name] = replace(origin, part="label")
    if is_shared or any(o.drawn_on and not o.is_drawing for o in masks.values()):
        return joined_by_scan(masks)
    has_drawings = any(origin.is_drawing for origin in masks.values())
    rest = {
        n: o for n, o in every.items() if o.part != "image" and not (has_drawings and o.is_dicom)
    }
    return joined_by_scan(rest | masks)


def every_image(root: Path, *, skip: Iterable[Path] = ()) -> Images:
    """Scans and masks alike. Hidden files and other kinds of file are passed over."""
    if not root.exists():
        raise InputError(f"{root}: there is no such file or folder. Check the path.")
    layout, top = layout_of(root), root if root.is_dir() else root.parent
    folders = [root / name for name in layout.folders] if layout else []
    paths = [p for each in folders or [root] for p in _walk(each, skip)] if root == top else [root]
    found, dicoms = {}, []
    for path in paths:
        if is_dicom(path):
            dicoms.append(path)
        elif root == top and without_suffix(path.name).endswith(DRAFT):
            warn_once(
                f"{root}: drafts are passed over. Drop {DRAFT} from the name of each corrected one."
            )
        elif image_suffix(path) and (origin := _origin(path)):
            found[path.relative_to(top).as_posix()] = origin
    if dicoms:
        from fewscan.io.dicom.index import index_files

        scans, drawings = index_files(top, dicoms)
        found |= scans | drawings
    return {name: as_named(name, found[name]) for name in sorted(found)}


def locate(path: Path) -> Origin:
    """The one image that a file or a folder holds."""
    found = find_images(path) if _top(path).is_dir() else every_image(path)
    if len(found) > 1:
        raise InputError(
            f"{path}: it holds {len(found)} scans ({some(found)}). Give one of them; "
            "fewscan.find lists them all."
        )
    if not found and is_dicom(path):
        return Origin(path, is_dicom=True)
    return next(iter(found.values()), Origin(path))


def as_named(name: str, origin: Origin | None = None) -> Origin:
    """With what a name tells. INbreast's hold the image's number and the patient's key."""
    origin = origin or Origin(Path(name))
    if found := _INBREAST.match(PurePosixPath(name).name):
        return replace(origin, patient=found[2], aliases=(found[1], *origin.aliases))
    return origin


def _top(path: Path) -> Path:
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def _with_folders(images: Images) -> Images:
    """A scan that has a folder to itself may go by that folder's name."""
    folders = Counter(name.rpartition("/")[0] for name in images)
    return {
        name: replace(own, aliases=(*own.aliases, folder))
        if folder and folders[folder] == 1
        else own
        for name, own in images.items()
        for folder in [name.rpartition("/")[0]]
    }


def _origin(path: Path) -> Origin | None:
    if image_suffix(path) != ".h5":
        return Origin(path)
    from fewscan.io.hdf5 import arrays_in

    return next((Origin(path, part=name) for name in arrays_in(path)), None)


def _walk(root: Path, skip: Iterable[Path]) -> Iterator[Path]:
    seen = {path.resolve() for path in skip} | {root.resolve()}
    for folder, subfolders, files in os.walk(root, followlinks=True):
        wanted = []
        for name in sorted(subfolders):
            target = Path(folder, name).resolve()
            if not name.startswith((".", "__MACOSX")) and target not in seen:
                seen.add(target)  # a link may lead back to a folder above
                wanted.append(name)
        subfolders[:] = wanted
        yield from (Path(folder, f) for f in files if not f.startswith("."))
