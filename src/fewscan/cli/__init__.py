"""The `fewscan` command. Exit status: 0 done, 2 bad input or usage, 1 anything else."""

import logging
import sys

from fewscan.cli.commands import app
from fewscan.errors import FewscanError, InputError


def main() -> None:
    log = logging.getLogger("fewscan")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="fewscan")
    except FewscanError as error:
        log.error("Error: %s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        log.error("Error: %s. Check the disk's free space and the folder's permissions.", error)
        sys.exit(1)
    except MemoryError:
        log.error("Error: out of memory. Close other programs, or crop the largest scans.")
        sys.exit(1)
