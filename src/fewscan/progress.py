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


class _Lines:
    """A log file gets whole lines, where a terminal's bar would redraw itself."""

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(f"{text.strip()}\n")


def progress_bar(label: str, total: int, *, done: int = 0) -> tqdm:
    """A bar with its finishing time. In a log file it writes a line every half minute."""
    redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
    bar = "{bar} " * redraws
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        file=sys.stderr if redraws else _Lines(),
        bar_format="{desc} " + bar + "{n}/{total}, ends {eta:%H:%M:%S} (in {remaining}){postfix}",
        disable=not log.isEnabledFor(logging.INFO),
        mininterval=0.2 if redraws else 30,
        maxinterval=60,
        delay=1 if redraws else 10,
        smoothing=0,
        leave=False,
    )
