"""What the shared steps ask of a task's checked scans and labels."""

from collections.abc import Sequence

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Split


class CheckedScans:
    split: Split

    def is_labelled(self, case: Case) -> bool:
        raise NotImplementedError

    def scan_digest(self, case: Case) -> str:
        raise NotImplementedError

    def digest(self) -> str:
        """Of all that a resumed run must find unchanged."""
        raise NotImplementedError

    def labelled(self, cases: Sequence[Case]) -> list[Case]:
        return list(filter(self.is_labelled, cases))

    def taught(self) -> frozenset[str]:
        """Digests of the scans whose labels the final model learns."""
        return frozenset(map(self.scan_digest, self.labelled(self.split.final_train)))
