"""Ways to search settings. Each asks `merit` for the ranking scores of one combination."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Space = Mapping[str, Sequence[Any]]
"""Each setting's candidates. Stepwise search takes the settings in this order."""
Merit = Callable[[dict[str, Any], str], tuple[float, ...]]
"""From settings, and the stage that tries them, to scores: higher is better, the first foremost."""


def stepwise(space: Space, start: Mapping[str, Any], merit: Merit) -> dict[str, Any]:
    """Try each setting's candidates with the rest fixed, keep the winner, and move on.

    A tie keeps the incumbent.
    """
    best = dict(start)
    for key, candidates in space.items():
        rivals = [best, *(best | {key: value} for value in candidates if value != best[key])]
        merits = [merit(settings, key) for settings in rivals]
        best = rivals[merits.index(max(merits))]
    return best


def stepwise_trials(space: Space, start: Mapping[str, Any]) -> int:
    return 1 + sum(value != start[key] for key, values in space.items() for value in values)


def sampled(
    space: Space, start: Mapping[str, Any], merit: Merit, trials: int, seed: int, *, learning: bool
) -> dict[str, Any]:
    """The start, then Optuna's tree-structured Parzen estimator or, unless `learning`, chance.

    The samplers are seeded, so the same scores lead to the same trials.
    """
    import optuna

    options = {key: [start[key], *(v for v in space[key] if v != start[key])] for key in space}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    samplers = optuna.samplers
    sampler = samplers.TPESampler(seed=seed, n_startup_trials=max(3, trials // 3))
    study = optuna.create_study(
        direction="maximize", sampler=sampler if learning else samplers.RandomSampler(seed)
    )
    optuna.logging.set_verbosity(verbosity)
    study.enqueue_trial(dict.fromkeys(space, 0))
    tried: dict[str, tuple[tuple[float, ...], dict[str, Any]]] = {}
    for _ in range(20 * trials):  # a repeat costs nothing, and is no trial
        trial = study.ask()
        settings = {k: v[trial.suggest_categorical(k, range(len(v)))] for k, v in options.items()}
        if repr(settings) not in tried:
            tried[repr(settings)] = merit(settings, "trials"), settings
        study.tell(trial, tried[repr(settings)][0][0])
        if len(tried) == trials:
            break
    return max(tried.values(), key=lambda each: each[0])[1]
