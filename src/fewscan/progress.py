"""Messages and progress bars. Both are silent until the `fewscan` logger is set to INFO."""

import logging
import math
import sys
import time
from functools import lru_cache

from tqdm import tqdm

log = logging.getLogger("fewscan")
log.addHandler(logging.NullHandler())
_SECONDS_BETWEEN_LINES = 15


@lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    """For remarks on a file, which one command may read several times."""
    log.warning("%s", message)


class _Lines:
    """A log file gets whole lines, where a terminal's bar would redraw itself.

    All bars share one, so that a run of short stages is neither silent nor a flood.
    """

    _last = -math.inf

    def write(self, text: str) -> None:
        if text.strip() and time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            sys.stderr.write(f"{text.strip()}\n")


_LINES = _Lines()


def progress_bar(label: str, total: int, *, done: int = 0) -> tqdm:
    """A bar with its finishing time. In a log file it writes four lines a minute."""
    redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
    bar = "{bar} " * redraws
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        file=sys.stderr if redraws else _LINES,
        bar_format="{desc} " + bar + "{n}/{total}, ends {eta:%H:%M:%S} (in {remaining}){postfix}",
        disable=not log.isEnabledFor(logging.INFO),
        mininterval=0.2,
        miniters=1,
        delay=1 if redraws else 3,
        smoothing=0,
        leave=False,
    )
