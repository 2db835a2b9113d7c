"""What a set of scans is like, and how another one differs from it."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewscan.cohort.fingerprint import ScanFacts

_SCALE_LEEWAY = 2.5  # a factor, each way
_LEAST_REACH = 0.25


class Familiar(BaseModel):
    """It goes into a model, so it holds only rounded figures of the whole set."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    modalities: tuple[str, ...]
    hounsfield: tuple[bool, ...]
    colour: tuple[bool, ...]
    flat: tuple[bool, ...]
    unit: str
    scale: tuple[float, float]
    """The least and the most: of the finest spacing in mm, or else of the longest side."""
    tones: tuple[float, ...]
    """The usual deciles of the values, from 0 to 1."""
    reach: float
    """How far a scan's may lie from them."""

    @classmethod
    def of(cls, scans: Sequence[ScanFacts], rare: float = 0.0) -> "Familiar":
        """What only the `rare` share of the scans shows does not count as familiar."""

        def usual(values: list) -> tuple:
            return tuple(v for v in sorted(set(values)) if values.count(v) > rare * len(values))

        tones = np.array([_tones(scan) for scan in scans])
        middle = np.median(tones, axis=0)
        distances = np.sqrt(((tones - middle) ** 2).mean(axis=1))
        low, high = np.quantile([_scale(s) for s in scans], [rare, 1 - rare], method="nearest")
        return cls(
            modalities=usual([scan.modality for scan in scans]),
            hounsfield=usual([scan.hounsfield for scan in scans]),
            colour=usual([scan.colour for scan in scans]),
            flat=usual([1 in scan.shape for scan in scans]),
            unit=scans[0].unit,
            scale=(float(f"{low:.2g}"), float(f"{high:.2g}")),
            tones=tuple(middle.round(2).tolist()),
            reach=round(max(_LEAST_REACH, 1.5 * np.quantile(distances, 1 - rare)), 2),
        )

    def doubts(self, scan: ScanFacts) -> list[str]:
        """Each way in which the scan is unlike the set, as a clause."""
        found = []
        if scan.modality and all(self.modalities) and scan.modality not in self.modalities:
            found.append(f"it is {scan.modality}, not {' or '.join(self.modalities)}")
        elif scan.hounsfield not in self.hounsfield:
            found.append(f"its values {'look' if scan.hounsfield else 'do not look'} like CT's")
        elif np.sqrt(np.mean((_tones(scan) - self.tones) ** 2)) > self.reach:
            found.append("its share of dark and bright values differs, as in a negative or a blank")
        if scan.colour not in self.colour:
            found.append(f"it is {'in colour' if scan.colour else 'grey'}")
        if (1 in scan.shape) not in self.flat:
            found.append(f"it is a {'single image' if 1 in scan.shape else 'volume'}")
        (low, high), scale = self.scale, _scale(scan)
        if scan.unit == self.unit and not low / _SCALE_LEEWAY <= scale <= high * _SCALE_LEEWAY:
            what = "spacing" if self.unit == "mm" else "longest side"
            found.append(f"its {what} is {scale:.4g} {self.unit}, not {low:g} to {high:g}")
        return found


def doubts_of(familiar: Familiar | None, facts: ScanFacts) -> list[str]:
    doubts = familiar.doubts(facts) if familiar else []
    return [f"it is unlike the training scans ({'; '.join(doubts)})"] * bool(doubts)


def _scale(scan: ScanFacts) -> float:
    if scan.unit == "px":
        return max(scan.shape)
    return min(step for step, size in zip(scan.spacing, scan.shape, strict=True) if size > 1)


def _tones(scan: ScanFacts) -> np.ndarray:
    marks = np.mean(scan.landmarks, axis=0)
    return np.asarray((marks - marks[0]) / (marks[-1] - marks[0] or 1))
