"""One run on public data, with its test scores over resampled patients, so that runs pair up."""

from collections import defaultdict

import numpy as np
from common import (
    FOLDERS,
    GRADED,
    HIT_RADIUS,
    malignancy,
    rows_of,
    train_and_detect,
    train_and_grade,
    train_and_score,
)

from fewscan.metrics.classes import auc, confusion, quadratic_kappa
from fewscan.metrics.detection import RATES, Froc, match
from fewscan.metrics.resampling import Draws


def run(data, name, labels, work, options):
    """Returns the training command's cost, and Draws by metric, the leading one first."""
    if name in FOLDERS:
        cost, (reported, *_) = train_and_score(data / name, int(labels), "test", work, options)
        scores = {"dice": _dice(work)}
    elif name in GRADED:
        cost, entries = train_and_grade(data, f"{name}-{labels}", work, options)
        scores = _malignant_auc(work) if name == "lidc" else _grades(work)
        reported = entries[next(iter(scores))]
    else:
        cost, (reported, *_) = train_and_detect(data, labels, work, options)
        scores = {"mean_recall": _recall(data / "idrid-microaneurysms", work)}
    np.testing.assert_allclose(next(iter(scores.values())).value, reported["value"], atol=1e-4)
    return cost, scores


def _grouped(table, column):
    groups = defaultdict(list)
    for row in rows_of(table):
        groups[row[column]].append(row)
    return groups


def _mean(values, rows):
    patients = [row["patient"] or row["image"] for row in rows]
    return Draws.of(lambda weights: weights @ values / weights.sum(axis=1), patients)


def _dice(work):
    rows = rows_of(work / "scores" / "cases.csv")
    return _mean(np.array([float(row["dice"]) for row in rows]), rows)


def _grades(work):
    targets = list(_grouped(work / "scores" / "cases.csv", "target").values())
    rows = targets[0]
    truth, found = (np.array([int(row[key]) for row in rows]) for key in ("truth", "predicted"))
    kappa = Draws.of(
        lambda weights: quadratic_kappa(confusion(truth, found, 5, weights)),
        [row["patient"] or row["image"] for row in rows],
    )
    right = np.all([[row["right"] == "1" for row in own] for own in targets], axis=0)
    return {"qwk": kappa} | ({"joint_accuracy": _mean(right, rows)} if targets[1:] else {})


def _malignant_auc(work):
    chances, positive, patients = malignancy(work)
    return {"malignant_auc": Draws.of(lambda weights: auc(chances, positive, weights), patients)}


def _recall(data, work):
    found = _grouped(work / "results" / "detections.csv", "image")
    true = _grouped(data / "points.csv", "image")
    names, scores, hits = sorted(path.name for path in (work / "test").iterdir()), [], []
    for name in names:
        own, lesions = (
            np.array([[float(r["x"]), float(r["y"])] for r in rows[name]]) for rows in (found, true)
        )
        scores.append(np.array([float(row["score"]) for row in found[name]]))
        hits.append(match(own, scores[-1], lesions, np.full(len(lesions), HIT_RADIUS)) >= 0)
    curve = Froc(scores, hits, [len(true[name]) for name in names])
    return Draws.of(lambda weights: curve.recall(RATES, weights).mean(axis=1), names)
