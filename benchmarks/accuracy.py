"""The default method's test scores against the targets, and what the unlabelled scans add.

    python benchmarks/accuracy.py DATA [--only acdc-3 ...] [--seeds 0 1 2] [--keep FOLDER]
        [--jobs N] [any options of train]

A run is named data-labels, then any effort or method. DATA is as docs/benchmarks.md describes.
Runs that --keep already holds are not repeated, and interrupted ones carry on from their
checkpoints; their memory is then that of the last part alone. Exits with 1 on a miss.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import interval_text, machine, timed
from runs import run

from fewscan.metrics.resampling import Draws
from fewscan.planning.settings import EFFORTS

TARGETS = {
    "acdc-1": {"dice": 0.85},
    "acdc-3": {"dice": 0.90},
    "acdc-7": {"dice": 0.906},
    "acdc-7-quick": {"dice": 0.885},
    "hippocampus-4": {"dice": 0.875},
    "knee-fifth": {"qwk": 0.70},
    "knee-all": {"qwk": 0.80},
    "idrid-fifth": {"qwk": 0.66},
    "idrid-all": {"qwk": 0.72, "joint_accuracy": 0.60},
    "lidc-fifth": {"malignant_auc": 0.92},
    "lidc-all": {"malignant_auc": 0.94},
    "microaneurysms-fifth": {"mean_recall": 0.50},
    "microaneurysms-all": {"mean_recall": 0.60},
    "acdc-3-thorough": {"dice": 0.905},
    "acdc-7-thorough": {"dice": 0.912},
    "acdc-14-thorough": {"dice": 0.916},
    "knee-fifth-thorough": {"qwk": 0.73},
    "knee-all-thorough": {"qwk": 0.83},
    "idrid-all-thorough": {"qwk": 0.80, "joint_accuracy": 0.64},
    "microaneurysms-all-thorough": {"mean_recall": 0.65},
}
WITH_ALL_LABELS = {
    "acdc-1": "acdc-70",
    "acdc-3": "acdc-70",
    "hippocampus-4": "hippocampus-119",
    **{f"{name}-fifth": f"{name}-all" for name in ("knee", "idrid", "lidc", "microaneurysms")},
}
"""With no unlabelled scans, auto is supervised."""
EVERY = [*TARGETS, "acdc-70", "hippocampus-119", *(f"{few}-supervised" for few in WITH_ALL_LABELS)]
SECONDS = {"quick": 180, "standard": 900, "thorough": 3600}
TIMES_FASTER_THAN_MCNET = {"quick": 2000, "standard": 320}
MCNET_STEPS = 30_000


def emptied_of_all_but_the_model(work):
    work.mkdir(exist_ok=True)
    for path in set(work.iterdir()) - {work / "model"}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return work


def measure(data, keep, options, name, seed):
    kept = keep / f"{name}.{seed}.json"
    if not kept.exists():
        dataset, labels, *more = name.split("-")
        own = [f"--{'effort' if word in EFFORTS else 'method'}={word}" for word in more]
        work = emptied_of_all_but_the_model(kept.with_suffix(""))
        given = [*own, f"--seed={seed}", "--device=cpu", "--resume", *options]
        cost, scores = run(data, dataset, labels, work, given)
        # The model's own clock leaves out the export, but counts the commands that were resumed.
        training = json.loads((work / "model" / "metrics.json").read_text())["training"]
        seconds = max(cost.seconds, training["seconds"])
        content = {"seconds": seconds, "gigabytes": cost.gigabytes, "options": options}
        content["scores"] = {metric: asdict(draws) for metric, draws in scores.items()}
        kept.write_text(json.dumps(content, default=np.ndarray.tolist))
        shutil.rmtree(work)
    if (content := json.loads(kept.read_text()))["options"] != options:
        sys.exit(f"{kept} was run with {content['options']}. Give those, or another --keep.")
    return content


def draws_of(seeds, metric=None):
    entries = [each["scores"][metric or next(iter(each["scores"]))] for each in seeds]
    return [Draws(np.array(e["scores"]), e["patients"], e["scans"]) for e in entries]


def allowances(names, arguments):
    """By run: seconds and GB. Only runs that had the CPU to themselves can be judged."""
    if arguments.jobs > 1:
        return {}
    print(hardware := machine())
    step = timed(Path(__file__).with_name("mcnet_step.py")).printed
    print(f"MC-Net+: {step:.1f} s a step, {step * MCNET_STEPS / 3600:.0f} hours in all.\n")
    limits = {}
    for name in names:
        effort = next((word for word in name.split("-") if word in EFFORTS), "standard")
        segments, seconds = name.startswith(("acdc", "hippocampus")), SECONDS[effort]
        if segments and effort in TIMES_FASTER_THAN_MCNET:
            seconds = step * MCNET_STEPS / TIMES_FASTER_THAN_MCNET[effort]
        limits[name] = seconds * (1 if "bfloat16" in hardware else 2), 3 if segments else 4
    return limits


def against_targets(results, limits):
    print("| Run | Metric | Mean (95% interval) | Each seed | Target | Seconds | GB | Met |")
    print("|---|---|---|---|---|---|---|---|")
    for name, seeds in results.items():
        cost = [max(each[key] for each in seeds) for key in ("seconds", "gigabytes")]
        for metric in seeds[0]["scores"]:
            mean = Draws.mean(each := draws_of(seeds, metric))
            least = TARGETS.get(name, {}).get(metric)
            met = least is None or mean.value >= least
            met &= np.less_equal(cost, limits.get(name, np.inf)).all()
            print(
                f"| {name} | {metric} | {interval_text(asdict(mean.estimate()))} "
                f"| {', '.join(f'{one.value:.3f}' for one in each)} | {least} "
                f"| {cost[0]:.0f} | {cost[1]:.1f} | {'yes' if met else 'NO'} |"
            )
            yield met


def what_unlabelled_scans_add(results):
    """Where all labels clearly beat the few, auto must close half of the gap; else do no harm."""
    print(
        "\n| Run | Few labels | auto | All labels | All less few | auto less few | Closed | Met |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for (start, ceiling), effort in product(WITH_ALL_LABELS.items(), ("-quick", "", "-thorough")):
        name = start + effort
        arms = (f"{name}-supervised", name, ceiling + effort)
        if set(arms) <= set(results):
            few, auto, every = (Draws.mean(draws_of(results[arm])) for arm in arms)
            gap, gain = ((each - few).estimate_of_difference() for each in (every, auto))
            met = gain.value >= gap.value / 2 if gap.low > 0 else gain.high >= 0
            closed = f"{gain.value / gap.value:.0%}" if gap.low > 0 else "no clear gap"
            print(
                f"| {name} | {few.value:.3f} | {auto.value:.3f} | {every.value:.3f} "
                f"| {interval_text(asdict(gap))} | {interval_text(asdict(gain))} "
                f"| {closed} | {'yes' if met else 'NO'} |"
            )
            yield met


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=EVERY)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, as on a GPU")
    arguments, options = parser.parse_known_args()

    limits = allowances(arguments.only, arguments)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        (keep := arguments.keep or Path(folder)).mkdir(exist_ok=True)
        one = partial(pool.submit, measure, arguments.data, keep, options)
        started = {name: [one(name, seed) for seed in arguments.seeds] for name in arguments.only}
        results = {name: [each.result() for each in seeds] for name, seeds in started.items()}
    sys.exit(not all([*against_targets(results, limits), *what_unlabelled_scans_add(results)]))


if __name__ == "__main__":
    main()
