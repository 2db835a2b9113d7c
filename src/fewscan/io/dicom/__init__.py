"""DICOM, through pydicom and highdicom. Importing this package loads neither."""

from pathlib import Path

SUFFIXES = (".dcm", ".dicom", ".ima")


def is_dicom(path: Path) -> bool:
    """By its suffix or its first bytes, as exported files often have no suffix, or a UID's."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    lacks_preamble = start[:2] == b"\x08\x00" and not path.suffix.strip(".0123456789")
    return start[128:] == b"DICM" or lacks_preamble
