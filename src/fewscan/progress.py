"""Messages and progress bars. Both are silent until the `fewscan` logger is set to INFO."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("fewscan")
log.addHandler(logging.NullHandler())


def progress_bar(label: str, total: int, *, done: int = 0) -> tqdm:
    """A bar with its finishing time. In a log file it writes a line every half minute."""
    interactive = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        bar_format="{desc} {bar} {n}/{total}, ends {eta:%H:%M:%S} (in {remaining}){postfix}",
        disable=not log.isEnabledFor(logging.INFO),
        mininterval=0.2 if interactive else 30,
        maxinterval=60,
        delay=1,
        smoothing=0,
        leave=False,
    )
