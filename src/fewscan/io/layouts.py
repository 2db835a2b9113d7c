"""The folders of public data sets and of other tools, as they are after unpacking."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fewscan.errors import InputError, named_failures
from fewscan.io.cells import is_named_as_table, readings
from fewscan.io.formats import image_suffix, without_suffix
from fewscan.io.origin import Origin
from fewscan.io.outputs import read_json

_NNUNET_SPLITS = {"Tr": "", "Va": "val", "Ts": "test"}
_NNUNET_FOLDERS = [kind + end for end in _NNUNET_SPLITS for kind in ("images", "labels")]
_SPLITS = ("train", "val", "test")
Source = Path | tuple[Path, ...]
"""What was given as labels: one file or folder, or several tables."""


@dataclass(frozen=True)
class Layout:
    """What a top folder is known to hold. Scans and masks go by their names below it."""

    name: str
    folders: tuple[str, ...] = ()
    """The only ones to look in, if not all."""
    scans: dict[str, Origin] | None = None
    """None leaves them to be found as in any folder."""
    masks: dict[str, Origin] = field(default_factory=dict)
    table: list[list[str]] = field(default_factory=list)
    """Its classes or points, as a user's table would give them."""
    names: dict[int, str] = field(default_factory=dict)
    """Of the masks' values."""
    ignore: int | None = None


def layout_of(root: Path) -> Layout | None:
    with named_failures(root):
        if root.suffix == ".npz" and root.is_file():
            return _medmnist(root)
        known = (_nnunet, _ssl4mis, _mrnet, _inbreast, _luna16, _one_archive)
        return next(filter(None, (read(root) for read in known if root.is_dir())), None)


def tables_in(labels: Source) -> list[Path]:
    """A table, several, or those of a folder with only tables. None for masks or class folders."""
    if isinstance(labels, tuple):
        return list(labels)
    if layout := layout_of(labels):
        return [labels] * bool(layout.table)
    if not labels.is_dir():
        return [] if image_suffix(labels) else [labels]
    files = sorted(labels.glob("[!.~]*"))  # Excel keeps ~$name beside an open workbook
    return files * all(map(is_named_as_table, files))


def has_table(labels: Path) -> bool:
    return bool(tables_in(labels))


def with_channels_joined(images: dict[str, Origin], channels: int) -> dict[str, Origin]:
    """case_0000, case_0001 and so on as one scan each, as nnU-Net has them."""
    cases = defaultdict(list)
    for name, origin in sorted(images.items()):
        if not (found := re.fullmatch(r"(.+)_(\d{4})", without_suffix(name))):
            return images
        cases[found[1] + image_suffix(name)].append((int(found[2]), origin))
    if {number for own in cases.values() for number, _ in own} != set(range(channels)):
        return images
    joined = {}
    for name, own in cases.items():
        first = own[0][1]
        # A channel that is missing gets its name, and so its error when the scan is read.
        stem = without_suffix(first.path.name)
        files = [f"{stem[:-4]}{n:04}{first.path.name[len(stem) :]}" for n in range(channels)]
        several = tuple(map(first.path.with_name, files)) if channels > 1 else ()
        joined[name] = replace(first, several=several, aliases=(first.path.name,))
    return joined


def _files(folder: Path, root: Path) -> dict[str, Origin]:
    found = {}
    for path in sorted(folder.glob("[!.]*")):
        if image_suffix(path):
            case = re.sub(r"_\d{4}$", "", without_suffix(path.name))
            beside = [folder / f"{stem}.json" for stem in (without_suffix(path.name), case)]
            given = [read_json(p)["spacing"] for p in beside if ".tif" in path.name and p.exists()]
            spacing = (*given[0][1:], given[0][0]) if given else None  # pages come first there
            found[path.relative_to(root).as_posix()] = Origin(path, spacing=spacing)
    return found


def _nnunet(root: Path) -> Layout | None:
    """nnU-Net's raw folder or the Decathlon's; or one of their subfolders."""
    is_part = root.resolve().name in _NNUNET_FOLDERS
    top = root.resolve().parent if is_part else root
    if not (top / "dataset.json").is_file() or not (top / "imagesTr").is_dir():
        return None
    content = read_json(top / "dataset.json")
    pairs = [
        (k, v) if k.isdigit() and isinstance(v, str) else (v, k)
        for k, v in content.get("labels", {}).items()
    ]
    names = {int(value): name for value, name in pairs if not isinstance(value, list)}
    ignore = next((value for value, name in names.items() if name == "ignore"), None)
    names = {value: name for value, name in names.items() if value not in (0, ignore)}
    channels = content.get("channel_names") or content.get("modality") or {0: ""}
    scans, masks = dict[str, Origin](), dict[str, Origin]()
    for folder in [root] if is_part else [root / name for name in _NNUNET_FOLDERS]:
        files = _files(folder, root)
        if folder.resolve().name.startswith("labels"):
            masks |= {re.sub(r"^labels(?=../)", "images", n): o for n, o in files.items()}
        else:
            # A colour picture holds its three channels in one file.
            count = len(channels) if any("_0001." in name for name in files) else 1
            own = with_channels_joined(files, count)
            split = "" if is_part else _NNUNET_SPLITS[folder.name[-2:]]
            scans |= {name: replace(origin, split=split) for name, origin in own.items()}
    name = "nnU-Net" if "channel_names" in content else "Decathlon"
    return Layout(name, (), scans, masks, names=names, ignore=ignore)


def _ssl4mis(root: Path) -> Layout | None:
    if not (root / "train.list").is_file():
        return None
    from fewscan.io.hdf5 import arrays_in

    lists = {split: root / f"{split}.list" for split in _SPLITS}
    splits = {
        line.strip().removesuffix(".h5").rpartition("/")[2]: split
        for split, path in lists.items()
        for line in (path.read_text().splitlines() if path.exists() else ())
    }
    scans, masks = dict[str, Origin](), dict[str, Origin]()
    for path in sorted(root.rglob("[!.]*.h5")):
        name, stems = path.relative_to(root).as_posix(), (path.stem, path.parent.name)
        case = next((s for s in (*stems, path.stem.removesuffix("_norm")) if s in splits), "")
        if path.parent.name != "slices":  # they repeat the volumes
            patient, split = re.sub(r"_frame\d+$", "", case or path.stem), splits.get(case, "")
            patient *= bool(case) or "_frame" in path.stem
            scans[name] = Origin(path, part="image", patient=patient, split=split, aliases=(case,))
            masks |= {name: Origin(path, part="label")} if "label" in arrays_in(path) else {}
    return Layout("SSL4MIS", (), scans, masks) if scans else None


def _rows(table: Path) -> list[list[str]]:
    """With the separator that gives the most cells."""
    rows = max(readings(table), key=lambda rows: sum(map(len, rows[:20])))
    return [[cell.strip() for cell in row] for row in rows if any(row)]


def _mrnet(root: Path) -> Layout | None:
    tables = [path for part in ("train", "valid") for path in sorted(root.glob(f"{part}-*.csv"))]
    if not tables or not (root / "train" / "sagittal").is_dir():
        return None
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for table in tables:
        folder, target = table.stem.split("-", 1)
        for case, label, *_ in (row for row in _rows(table) if row[0].isdigit()):
            labels[f"{folder}/{case.zfill(4)}"][target] = label
    targets = list(dict.fromkeys(target for own in labels.values() for target in own))
    rows = [[exam, *(own.get(target, "") for target in targets)] for exam, own in labels.items()]
    return Layout("MRNet", ("train", "valid"), table=[["image", *targets], *rows])


def _inbreast(root: Path) -> Layout | None:
    if not (root / "AllDICOMs").is_dir():
        return None
    rows = _rows(root / "INbreast.csv") if (root / "INbreast.csv").is_file() else []
    kept = [rows[0].index(heading) for heading in ("File Name", "ACR", "Bi-Rads") if rows]
    return Layout("INbreast", ("AllDICOMs",), table=[[row[at] for at in kept] for row in rows])


def _luna16(root: Path) -> Layout | None:
    """Every scan was read, so one without a row has no nodule. Some subsets may be absent."""
    subsets = sorted(folder.name for folder in root.glob("subset[0-9]") if folder.is_dir())
    tables = [path for path in (root / "CSVFILES", root) if (path / "annotations.csv").is_file()]
    if not subsets or not tables:
        return None
    present = {path.stem for subset in subsets for path in (root / subset).rglob("[!.]*.mhd")}
    header, *rows = _rows(tables[0] / "annotations.csv")
    rows = [row for row in rows if row[0] in present]
    rows += [[uid] for uid in sorted(present - {row[0] for row in rows})]
    return Layout("LUNA16", tuple(subsets), table=[header, *rows])


def _one_archive(root: Path) -> Layout | None:
    files = [path for path in root.glob("[!.]*") if image_suffix(path) or path.is_dir()]
    found = [] if files else [p for p in sorted(root.glob("[!.]*.npz")) if _is_medmnist(p)]
    if len(found) > 1:
        raise InputError(f"{root}: it holds several sets. Give one, such as {found[0]}.")
    return _medmnist(found[0]) if found else None


def _is_medmnist(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return {"train_images.npy", "train_labels.npy"} <= set(archive.namelist())


def _medmnist(path: Path) -> Layout | None:
    if not _is_medmnist(path):
        return None
    scans, rows = {}, []
    with np.load(path, allow_pickle=False) as archive:
        for split in (split for split in _SPLITS if f"{split}_labels" in archive):
            for index, labels in enumerate(archive[f"{split}_labels"]):
                name = f"{split}/{index:06}.npy"
                scans[name] = Origin(path, part=f"{split}_images/{index}", split=split)
                rows.append([name, *map(str, np.ravel(labels))])
    return Layout("MedMNIST", (), scans, table=[["image", *_targets(len(rows[0]) - 1)], *rows])


def _targets(count: int) -> Iterable[str]:
    return ["label"] if count == 1 else (f"label{number}" for number in range(count))
