"""Scores from the scans that `fewscan suggest` picks, against scans picked at random.

    python benchmarks/suggestions.py DATA [--only hippocampus knee] [--seeds 3]

Each seed draws half of the training scans as its pool. The runs are short and use labels alone,
so that 18 of them fit into minutes. Each budget is 1.5 times the one before: the aim is met where
a suggested score reaches the next random one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import rows_of

import fewscan
from fewscan.io.outputs import write_csv

SETS = {
    "hippocampus": ("segment", "dice", (4, 6, 9), {"steps": 300}),
    "knee": ("grade", "qwk", (120, 180, 270), {"steps": 200, "size": (128, 128), "probe": None}),
}


def link(files, folder):
    folder.mkdir(parents=True)
    for file in files:
        (folder / file.name).symlink_to(file.resolve())
    return folder


class Cohort:
    def __init__(self, data, name):
        self.task, self.metric, self.budgets, self.settings = SETS[name]
        self.folder = data / {"knee": "knee-xray"}.get(name, name)
        self.rows = rows_of(self.folder / "cases.csv")
        for row in self.rows:
            row["file"] = self.folder / (row.get("image") or f"imagesTr/{row['case']}.nii.gz")
            row["image"] = row["file"].name

    def labels(self, rows, work):
        if self.task == "segment":
            return link([self.folder / "labelsTr" / row["image"] for row in rows], work / "masks")
        write_csv(work / "labels.csv", ("image", "patient", "grade"), rows)
        return work / "labels.csv"

    def train(self, rows, work, seed):
        scans = link([row["file"] for row in rows], work / "scans")
        options = {"method": "supervised", "settings": self.settings, "seed": seed}
        labels = self.labels(rows, work)
        return fewscan.train(self.task, scans, labels=labels, output=work / "model", **options)

    def score(self, model, work):
        rows = [row for row in self.rows if row["split"] == "test"]
        fewscan.predict(model, link([row["file"] for row in rows], work / "new"), output=work / "r")
        scores = fewscan.evaluate(work / "r", labels=self.labels(rows, work))["scores"]
        return next(entry["value"] for entry in scores if entry["metric"] == self.metric)

    def curve(self, seed, *, suggested):
        every = [row for row in self.rows if row["split"] == "train"]
        order = np.random.default_rng(seed).permutation(len(every))[: len(every) // 2]
        pool = {every[index]["image"]: every[index] for index in order}
        by_chance = list({row["patient"]: row for row in pool.values()}.values())
        model, chosen, scores = None, [], []
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            scans = link([row["file"] for row in pool.values()], work / "pool")
            write_csv(work / "cases.csv", ("image", "patient"), pool.values())
            for budget in self.budgets:
                if suggested:
                    more = budget - len(chosen)
                    names = fewscan.suggest(model, scans, more, cases=work / "cases.csv")
                chosen = (
                    chosen + [pool[name] for name in names] if suggested else by_chance[:budget]
                )
                model = self.train(chosen, work / str(budget), seed)
                scores.append(self.score(model, work / f"test-{budget}"))
        return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Data | Labelled scans | At random | Suggested |\n|---|---|---|---|")
    for name in arguments.only:
        cohort = Cohort(arguments.data, name)
        curves = [
            np.array([cohort.curve(seed, suggested=suggested) for seed in range(arguments.seeds)])
            for suggested in (False, True)
        ]
        for step, budget in enumerate(cohort.budgets):
            cells = (f"{c[:, step].mean():.3f} ± {c[:, step].std(ddof=1):.3f}" for c in curves)
            print(f"| {name}, {cohort.metric} | {budget} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
