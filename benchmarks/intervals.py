"""How often the 95% intervals hold the true score, in simulated cohorts.

    python benchmarks/intervals.py [--patients 10 20 100] [--cohorts 2000] [--only auc ...]

Each patient has one scan, or one to four that resemble each other. The truth is the score of
200,000 patients. Exits with 1 if a coverage with 20 or more patients lies outside 93 to 97%.
"""

import argparse
import sys
from functools import partial

import numpy as np
from scipy.special import expit

from fewscan.metrics import classes
from fewscan.metrics.detection import RATES, Froc
from fewscan.metrics.intervals import auc_by_patient, mean_by_patient, share_by_patient
from fewscan.metrics.resampling import Draws

LEAST, MOST = 0.93, 0.97


class Cohort:
    def __init__(self, rng, size, several):
        self.rng, self.size = rng, size
        self.patients = np.repeat(np.arange(size), rng.integers(1, 5 if several else 2, size))

    def trait(self):
        """Standard normal; a patient's scans correlate at 0.6."""
        own = self.rng.normal(size=len(self.patients))
        return 0.6**0.5 * self.rng.normal(size=self.size)[self.patients] + 0.4**0.5 * own

    def dice(self):
        """Mostly near 0.9, with a tail of poor scans."""
        return expit(2.2 + 0.7 * self.trait())

    def grades(self):
        severity, cuts = self.trait(), [-0.4, 0.1, 0.7, 1.4]
        return np.digitize(severity, cuts), np.digitize(severity + 0.6 * self.trait(), cuts)


def of_matrix(score, truth, predicted, weights):
    return score(classes.confusion(truth, predicted, 5, weights))


def dice(cohort):
    values = cohort.dice()
    return values.mean(), lambda: mean_by_patient(values, cohort.patients, most=1)


def accuracy(cohort):
    right = cohort.trait() < 0.75
    return right.mean(), lambda: share_by_patient(right, cohort.patients)


def auc(cohort):
    positive = cohort.trait() > 0.2
    scores = 1.3 * positive + cohort.trait()
    value = classes.auc(scores, positive, np.ones(len(scores)))
    return value, lambda: auc_by_patient(scores, positive, cohort.patients)


def resampled(score, cohort):
    value = score(np.ones((1, len(cohort.patients))))[0]
    return value, lambda: Draws.of(score, cohort.patients).estimate()


def qwk(cohort):
    return resampled(partial(of_matrix, classes.quadratic_kappa, *cohort.grades()), cohort)


def balanced_accuracy(cohort):
    truth, predicted = (grades // 2 > 0 for grades in cohort.grades())
    return resampled(
        partial(of_matrix, classes.balanced_accuracy, 1 * truth, 1 * predicted), cohort
    )


def mean_recall(cohort):
    rng, ease = cohort.rng, 2 + 0.5 * cohort.trait()
    lesions = rng.poisson(8 * np.exp(0.5 * cohort.trait()))
    hits = [np.arange(count + 30) < count for count in lesions]
    scores = [rng.normal(size=len(own)) + own * lift for own, lift in zip(hits, ease, strict=True)]
    froc = Froc(scores, hits, lesions)
    return resampled(lambda weights: froc.recall(RATES, weights).mean(axis=-1), cohort)


def paired_difference(cohort):
    logits = 2.2 + 0.7 * cohort.trait()
    gain = expit(logits + 0.1 + 0.25 * cohort.trait()) - expit(logits)
    draws = partial(
        Draws.of, lambda weights: weights @ gain / weights.sum(axis=-1), cohort.patients
    )
    return gain.mean(), lambda: draws().estimate_of_difference()


SCORES = {
    each.__name__: each
    for each in (dice, accuracy, auc, qwk, balanced_accuracy, mean_recall, paired_difference)
}


def coverage(score, size, several, cohorts):
    """Among the cohorts that get an interval."""
    rng = np.random.default_rng(0)
    truth = score(Cohort(rng, 200_000, several))[0]
    estimates = (score(Cohort(rng, size, several))[1]() for _ in range(cohorts))
    return np.mean([e.low <= truth <= e.high for e in estimates if e.low is not None] or [np.nan])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", nargs="+", type=int, default=[10, 20, 100])
    parser.add_argument("--cohorts", type=int, default=2000)
    parser.add_argument("--only", nargs="+", choices=SCORES, default=list(SCORES))
    arguments = parser.parse_args()

    sizes, met = arguments.patients, []
    print("| Score, with one; several scans | " + " | ".join(f"{n} patients" for n in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for name in arguments.only:
        cells = []
        for size in sizes:
            shares = [
                coverage(SCORES[name], size, several, arguments.cohorts) for several in (0, 1)
            ]
            met += [size < 20 or LEAST <= share <= MOST for share in shares]
            cells.append("; ".join(f"{100 * share:.1f}" for share in shares))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
