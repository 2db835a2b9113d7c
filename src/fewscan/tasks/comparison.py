"""What `compare` found: its state, its tables and its report."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field

from fewscan.errors import DivergedError, count
from fewscan.io.outputs import write_csv, write_text
from fewscan.metrics.resampling import Draws
from fewscan.progress import log
from fewscan.report.closing import Reporting
from fewscan.report.figures import learning_curves
from fewscan.report.page import Cell, Page, Picture, Section, Table
from fewscan.tasks.study import Study
from fewscan.version import __version__

if TYPE_CHECKING:
    from fewscan.tasks.training_report import Scored

Row = dict[str, Any]
_HEADINGS = ("", "Labelled patients", "Mean ± SD", "Difference (95% interval)", "Seconds")
_METHOD = (
    "Each mean and standard deviation is over seeds. A seed draws the weights, the batches and, "
    "within a budget, the labelled patients, alike for all rows. Each difference is from the first "
    "row of its budget. Its 95% interval is a bias-corrected and accelerated bootstrap over the "
    "scored patients, paired, of the mean over seeds; it does not cover other seeds."
)
_CAVEAT = "If you choose by this table, the winner's score is optimistic."
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "<": r"\textless{}", ">": r"\textgreater{}"}


class Outcome(BaseModel):
    """One run. One that diverged has no draws."""

    arm: str
    budget: float | None
    seed: int
    labelled: int
    steps: int = 0
    seconds: float = 0.0
    metric: str = ""
    patients: int = 0
    scores: list[float | None] = []
    """As `Draws.scores`."""

    def keep(self, scored: "Scored") -> None:
        self.metric, self.patients = scored.metric, scored.draws.patients
        self.scores = [None if np.isnan(v) else round(v, 6) for v in scored.draws.scores.tolist()]

    @property
    def draws(self) -> Draws:
        return Draws(np.array(self.scores, dtype=float), self.patients, self.patients)


class Comparison(Study):
    FILE = "comparison.json"
    NOUN = "comparison"

    seed: int
    basis: str
    methods: list[str]
    outcomes: list[Outcome] = Field(default_factory=list)

    def find(self, arm: str, budget: float | None, seed: int) -> Outcome | None:
        same = (o for o in self.outcomes if (o.arm, o.budget, o.seed) == (arm, budget, seed))
        return next(same, None)


def write_comparison(folder: Path, state: Comparison, reporting: Reporting) -> list[Row]:
    """Returns the rows of summary.csv."""
    done = [each for each in state.outcomes if each.scores and each.scores[0] is not None]
    if not done:
        raise DivergedError("No run has a score. Try a lower rate, or label more patients.")
    order = list(dict.fromkeys(each.arm for each in state.outcomes))
    # The first row leads, even if it diverged once.
    done.sort(key=lambda each: order.index(each.arm))
    metric, rows = done[0].metric, summary_rows(done)
    runs = [
        each.model_dump(include={"arm", "labelled", "seed", "steps", "seconds"})
        | {"score": each.scores[0] if each.scores else None}
        for each in state.outcomes
    ]
    write_csv(folder / "runs.csv", list(runs[0]), runs)
    write_csv(folder / "summary.csv", list(rows[0]), rows)
    texts = list(map(_texts, rows))
    write_text(folder / "summary.tex", _latex(texts, metric))

    fewest = [row for row in rows if row["labelled"] == min(r["labelled"] for r in rows)]
    best = max(fewest, key=lambda row: row["mean"])
    verdict = (
        f"Highest {metric} with {count(best['labelled'], 'labelled patient')}: {best['arm']}, "
        f"{best['mean']:.3f} (mean of {count(best['runs'], 'seed')})"
    )
    curves = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["labelled"]):
        curves[row["arm"]].append((row["labelled"], row["mean"], row["sd"] or 0))
    curve = learning_curves(
        {k: np.array(v) for k, v in curves.items()}, "Labelled patients", metric
    )
    table = Table(_HEADINGS, [list(map(Cell, own)) for own in texts])
    lost = len(state.outcomes) - len(done)
    remarks = [_CAVEAT, *[f"{count(lost, 'run')} diverged or had no score."] * bool(lost)]
    methods = f"Models were compared with fewscan {__version__}. {state.basis} {_METHOD}"
    sections = [
        Section(metric[0].upper() + metric[1:], [_METHOD], table),
        Section("Learning curve", pictures=[Picture(curve, "Bars span a standard deviation.")]),
        *reporting.sections(methods, state.methods),
    ]
    Page("fewscan: comparison", verdict, state.basis, sections, remarks).write(
        folder / "report.html"
    )
    lines = ("  ".join(filter(None, own)) for own in texts)
    log.info(
        "\n%s\n%s %s\nReport: %s", "\n".join(lines), state.basis, _CAVEAT, folder / "report.html"
    )
    return rows


def summary_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    groups: dict[float | None, dict[str, dict[int, Outcome]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for each in outcomes:
        groups[each.budget][each.arm][each.seed] = each
    rows = []
    for arms in groups.values():
        first = next(iter(arms.values()))
        for arm, own in arms.items():
            values = [each.draws.value for each in own.values()]
            pairs = [own[s].draws - first[s].draws for s in own if s in first and own is not first]
            change = Draws.mean(pairs).estimate_of_difference() if pairs else None
            rows.append(
                {
                    "arm": arm,
                    "labelled": round(np.mean([each.labelled for each in own.values()])),
                    "runs": len(values),
                    "mean": float(np.mean(values)),
                    "sd": float(np.std(values, ddof=1)) if values[1:] else None,
                    "difference": change and change.value,
                    "low": change and change.low,
                    "high": change and change.high,
                    "seconds": round(np.mean([each.seconds for each in own.values()])),
                }
            )
    return rows


def _texts(row: Row) -> list[str]:
    spread = "" if row["sd"] is None else f" ± {row['sd']:.3f}"
    change = "" if row["difference"] is None else f"{row['difference']:+.3f}"
    change += "" if row["low"] is None else f" ({row['low']:+.3f} to {row['high']:+.3f})"
    return [
        row["arm"],
        str(row["labelled"]),
        f"{row['mean']:.3f}{spread}",
        change,
        str(row["seconds"]),
    ]


def _latex(rows: Sequence[Sequence[str]], metric: str) -> str:
    def line(cells: Sequence[str]) -> str:
        special = r"[\\~^±<>&%$#_{}]"
        safe = (re.sub(special, lambda m: _LATEX.get(m[0], f"\\{m[0]}"), cell) for cell in cells)
        return " & ".join(safe) + r" \\"

    head = line(["Method", _HEADINGS[1], f"{metric}, mean ± SD", *_HEADINGS[3:]])
    body = [r"\begin{tabular}{lrllr}", r"\hline", head, r"\hline", *map(line, rows), r"\hline"]
    return "\n".join([*body, r"\end{tabular}", ""])
