"""Whether the unlabelled scans helped: two stages of one run, on the same validation patients."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from fewscan.metrics.resampling import Estimate
from fewscan.report.page import Section
from fewscan.report.scores import sentence

if TYPE_CHECKING:
    from fewscan.tasks.training_report import Scored


@dataclass(frozen=True)
class Benefit:
    metric: str
    labels_only: float
    semi_supervised: float
    difference: Estimate
    progress: float
    """At which the stage with labels alone ended."""
    is_harm: bool

    @classmethod
    def of(cls, earlier: "Scored", later: "Scored", progress: float) -> "Benefit":
        """Too few patients for an interval may still all say the same."""
        change = later.draws - earlier.draws
        difference = change.estimate_of_difference()
        is_harm = (change.value + change.reach if difference.high is None else difference.high) < 0
        values = earlier.draws.value, later.draws.value
        return cls(later.metric, *values, difference, progress, bool(is_harm))

    def content(self) -> dict[str, Any]:
        content = {name: value for name, value in asdict(self).items() if name != "is_harm"}
        return content | {"kept": "labels_only" if self.is_harm else "semi_supervised"}

    def section(self) -> Section:
        if self.is_harm:
            answer = "No: it was clearly worse with them, so the earlier model is kept."
        elif self.difference.low is None:
            answer = "These validation patients cannot tell."
        elif self.difference.low > 0:
            answer = "The stage that used them is clearly better."
        else:
            answer = "There is no clear difference."
        change = sentence("The paired difference is", asdict(self.difference) | {"unit": None})
        figures = (
            f"On the validation patients, {self.metric} was {self.labels_only:.3f} after the "
            f"labels alone, and {self.semi_supervised:.3f} after learning from unlabelled scans "
            f"too. {change}."
        )
        caveat = (
            f"The first stage ended at {self.progress:.0%} of the training, so the second had more "
            "steps too, which may explain a gain. The fair control is fewscan compare with "
            "--method supervised --method auto."
        )
        return Section("Did the unlabelled scans help?", [f"{answer} {figures}", caveat])
