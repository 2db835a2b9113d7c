"""Finding the scans and the masks in a folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fewscan.cohort.names import MASK_WORDS, plain_name, without_mask_ending
from fewscan.errors import InputError, some
from fewscan.io.formats import image_suffix, is_dicom, without_suffix
from fewscan.io.layouts import layout_of
from fewscan.io.masks import is_segmentation
from fewscan.io.origin import Origin
from fewscan.progress import warn_once

Images = dict[str, Origin]
"""By relative name, in order."""
DRAFT = "_draft"
"""Ends the name of a mask that a model drew, and that nobody has approved."""
_INBREAST = re.compile(r"(\d+)_([0-9a-f]{16})_MG_")


def find_images(root: Path, *, skip: Iterable[Path] = (), may_be_empty: bool = False) -> Images:
    """The scans in or below `root`, without any masks that lie among them."""
    layout = layout_of(root)
    if layout and layout.scans is not None:
        found = layout.scans
    else:
        every = every_image(root, skip=skip)
        masks = _masks_among(every) if root.is_dir() else {}
        found = _with_folders({name: own for name, own in every.items() if name not in masks})
    if not found and not may_be_empty:
        raise InputError(
            f"{root}: no scan was found here. fewscan reads DICOM, NIfTI, NRRD, MetaImage, "
            "Analyze, NumPy, HDF5 and pictures; unpack any archive first."
        )
    return found


def find_masks(root: Path, scans: Path | None = None, *, skip: Iterable[Path] = ()) -> Images:
    """The masks in `root`, which may also hold scans, or be the folder of `scans` itself."""
    if (layout := layout_of(root)) and layout.scans is not None:
        return layout.masks
    is_shared = scans is not None and root.resolve() == scans.resolve()
    every = every_image(root, skip=[*skip, *filter(None, [scans])])
    masks = _masks_among(every)
    for name, origin in every.items():
        if origin.part == "image":
            from fewscan.io.hdf5 import arrays_in

            if "label" in arrays_in(origin.path):
                masks[name] = replace(origin, part="label")
    if is_shared or any(o.drawn_on and not o.is_drawing for o in masks.values()):
        return masks
    has_drawings = any(origin.is_drawing for origin in masks.values())
    rest = {
        n: o for n, o in every.items() if o.part != "image" and not (has_drawings and o.is_dicom)
    }
    return rest | masks


def every_image(root: Path, *, skip: Iterable[Path] = ()) -> Images:
    """Scans and masks alike. Hidden files and other kinds of file are passed over."""
    if not root.exists():
        raise InputError(f"{root}: there is no such file or folder. Check the path.")
    root = root.parent if root.name.upper() == "DICOMDIR" else root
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
    found = find_images(path) if path.is_dir() or path.name == "DICOMDIR" else every_image(path)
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


def _masks_among(images: Mapping[str, Origin]) -> Images:
    """Segmentations; and files named or filed as masks, if any of those has its scan here."""
    paths = {name: PurePosixPath(plain_name(name)) for name in images}
    likely = {
        name
        for name, path in paths.items()
        if is_segmentation(images[name])
        or without_mask_ending(name) != str(path)
        or any(re.fullmatch(MASK_WORDS, part) for part in path.parts)
    }
    by_stem, by_folder = defaultdict(list), defaultdict(list)
    for name in images.keys() - likely:
        by_stem[paths[name].name].append(name)
        by_folder[paths[name].parent].append(name)
    masks = {}
    for name in sorted(likely):
        path, origin = paths[name], images[name]
        bare = PurePosixPath(without_mask_ending(name))
        scans = by_stem[bare.name]
        if len(scans) > 1:  # the one that shares most folders with it
            shared = {s: len(set(paths[s].parts[:-1]) & set(path.parts[:-1])) for s in scans}
            scans = [scan for scan in scans if shared[scan] == max(shared.values())]
        if not scans and re.fullmatch(MASK_WORDS, bare.name):
            scans = by_folder[path.parent]
        is_sure = len(scans) == 1 and not origin.drawn_on
        masks[name] = replace(origin, drawn_on=tuple(scans)) if is_sure else origin
    if any(origin.drawn_on and not origin.is_drawing for origin in masks.values()):
        return masks
    return {name: origin for name, origin in masks.items() if is_segmentation(origin)}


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
