"""Telling masks from scans where one folder holds both."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fewscan.cohort.names import MASK_WORDS, plain_name, without_mask_ending
from fewscan.errors import some
from fewscan.io.masks import is_segmentation
from fewscan.io.origin import Origin
from fewscan.progress import warn_once


def masks_among(images: Mapping[str, Origin]) -> dict[str, Origin]:
    """Segmentations; and files named or filed as masks, if any of those has its scan here."""
    paths = {name: PurePosixPath(plain_name(name)) for name in images}
    likely = {
        name
        for name, path in paths.items()
        if is_segmentation(images[name])
        or _ends_like_a_mask(name)
        or any(re.fullmatch(MASK_WORDS, part) for part in path.parts)
    }
    by_stem, by_folder = defaultdict(list), defaultdict(list)
    for name in images.keys() - likely:
        by_stem[paths[name].name].append(name)
        # A DICOM series is named as its folder is.
        by_folder[paths[name] if images[name].path.is_dir() else paths[name].parent].append(name)
    with_scans = {part for folder in by_folder for part in folder.parts}
    masks = {}
    for name in sorted(likely):
        path, origin = paths[name], images[name]
        stem, place = PurePosixPath(without_mask_ending(name)).name, with_scans & {*path.parts[:-1]}
        # The mask's folders that hold scans, such as a site's, must hold its own scan.
        scans = [scan for scan in by_stem[stem] if place <= {*paths[scan].parts}]
        if not scans and re.fullmatch(MASK_WORDS, stem):
            scans = by_folder[path.parent]
        scans = [scan for scan in scans if paths[scan].parent == path.parent] or scans
        is_sure = len(scans) == 1 and not origin.drawn_on
        masks[name] = replace(origin, drawn_on=tuple(scans)) if is_sure else origin
    if any(origin.drawn_on and not origin.is_drawing for origin in masks.values()):
        return masks
    return {name: origin for name, origin in masks.items() if is_segmentation(origin)}


def remark_on_doubts(root: Path, images: Mapping[str, Origin], masks: Mapping[str, Origin]) -> None:
    if lone := [
        name for name, own in masks.items() if not own.drawn_on and not is_segmentation(own)
    ]:
        warn_once(f"{root}: taken for masks, though they have no scan here: {some(lone)}.")
    if odd := [name for name in images if name not in masks and _ends_like_a_mask(name)]:
        warn_once(f"{root}: taken for scans, though they are named like masks: {some(odd)}.")


def joined_by_scan(masks: Mapping[str, Origin]) -> dict[str, Origin]:
    """Several DICOM annotations of one series, or x_mask and x_mask_1, are parts of one mask."""
    parts = defaultdict(list)
    for name, origin in masks.items():
        whole = re.sub(rf"(?<=[-_. ])({MASK_WORDS})[-_ ]\d{{1,2}}$", r"\1", plain_name(name))
        own = (whole, origin.path.suffix) if _ends_like_a_mask(name) else ()
        parts[(origin.drawn_on if origin.is_drawing else own) or name].append(name)
    return {
        first: replace(masks[first], several=tuple(masks[name].path for name in (first, *rest)))
        if rest
        else masks[first]
        for first, *rest in parts.values()
    }


def _ends_like_a_mask(name: str) -> bool:
    return without_mask_ending(name) != plain_name(name)
