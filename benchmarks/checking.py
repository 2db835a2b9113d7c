"""How fast 1,000 scans are checked. Exits with 1 on a miss.

python benchmarks/checking.py DATA
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import run_fewscan

SCANS, MOST_SECONDS = 1000, 30

data = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as name:
    work = Path(name)
    for kind in ("images", "labels"):
        files = sorted((data / "acdc" / kind).iterdir())
        (work / kind).mkdir()
        for number in range(SCANS if kind == "images" else SCANS // 10):
            shutil.copy(files[number % len(files)], work / kind / f"{number}.nii.gz")
    arguments = "segment", work / "images", "--labels", work / "labels", "-o", work / "checked"
    cost = run_fewscan("check", *arguments)
    print(f"check of {SCANS} ACDC volumes: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")
sys.exit(cost.seconds > MOST_SECONDS)
