"""Messages and progress bars. Both are silent until the `fewscan` logger is set to INFO."""

import logging
import sys
from functools import lru_cache

from tqdm import tqdm

log = logging.getLogger("fewscan")
log.addHandler(logging.NullHandler())


@lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    """For remarks on a file, which one command may read several times."""
    log.warning("%s", message)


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
