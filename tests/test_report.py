"""The page: what it shows and hides, and how it behaves in a browser."""

import base64
import hashlib
import html
import json
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import SMALL, classify_on, detect_on, train_on

import fewscan
from fewscan.cli.commands import app
from fewscan.report.page import Page

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
PROBE = """
const viewer = document.querySelector(".viewer"), slider = viewer.querySelector("[type=range]");
const [scan, truth] = viewer.querySelectorAll("img"), top = () => scan.getBoundingClientRect().top;
slider.value = 0;
slider.dispatchEvent(new Event("input"));
const before = top();
scan.parentNode.dispatchEvent(new WheelEvent("wheel", {deltaY: 50}));
viewer.querySelector("[type=checkbox]").click();
document.title = JSON.stringify({
  moved: Math.round((before - top()) / scan.parentNode.clientHeight * 10) / 10,
  slice: viewer.querySelector("output").value,
  truth: truth.offsetHeight > 0,
  overflows: document.documentElement.scrollWidth > innerWidth,
});
"""


@pytest.fixture(params=["segment", "classify", "detect"])
def trainer(request):
    fixture, train = {
        "segment": ("rings", lambda *a, **k: train_on(*a, settings=SMALL, **k)),
        "classify": ("spots", classify_on),
        "detect": ("specks", detect_on),
    }[request.param]
    return request.getfixturevalue(fixture), train


def test_no_images_leaves_neither_pictures_nor_names(trainer, tmp_path):
    data, train = trainer
    model = train(data, tmp_path / "model", images=False)
    labels = next(
        p for p in (data / "masks", data / "points.csv", data / "labels.csv") if p.exists()
    )
    fewscan.predict(model, data / "scans", output=tmp_path / "results")
    for folder, images in (("hidden", False), ("shown", True)):
        fewscan.evaluate(
            tmp_path / "results", labels=labels, output=tmp_path / folder, images=images
        )
    for folder in ("model", "hidden", "shown"):
        page = (tmp_path / folder / "report.html").read_text()
        traces = ("phantom_", "image/jpeg", data.name, "page contains patient images")
        assert [trace in page for trace in traces] == [folder == "shown"] * 4
        assert not re.search(r'(src|href)="(?!data:|#)', page)
        assert page.index('class="verdict"') < page.index(">Methods</h2>") < page.index("<pre>")


def test_figures_download_as_svg_and_sources_are_cited(ring_model):
    page = (ring_model / "report.html").read_text()
    files = re.findall(r'download="[\w-]+\.svg" href="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(files) == 2
    assert all(ElementTree.fromstring(base64.b64decode(f)).tag.endswith("svg") for f in files)
    assert "Ronneberger" in page
    assert "ResNet" not in page  # it has no pretrained encoder


def test_the_reports_command_repeats_the_run(spots, tmp_path):
    options = {
        "task": "grade",
        "target": "severity",
        "order": ["none", "mild", "severe"],
        "seed": 3,
    }
    classify_on(spots, tmp_path / "a b", settings={"size": (32, 48)}, spacing=(0.5, 2), **options)
    page = (tmp_path / "a b" / "report.html").read_text()
    words = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))
    app([*words[1:], "-o", str(tmp_path / "again")], standalone_mode=False)
    first, second = ((tmp_path / n / "model.json").read_text() for n in ("a b", "again"))
    assert first == second


def test_scores_by_centre(rings, ring_model, tmp_path):
    lines = [f"phantom_{n:03},{'North' if n % 2 else 'south'}" for n in range(1, 15)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,centre", *lines]))
    fewscan.predict(ring_model, rings / "scans", output=tmp_path / "results")
    metrics = fewscan.evaluate(
        tmp_path / "results",
        labels=rings / "masks",
        cases=tmp_path / "cases.csv",
        output=tmp_path / "s",
    )
    north, south = (metrics["centres"][name][0] for name in ("North", "south"))
    assert (north["scans"], south["scans"]) == (2, 3)
    assert (2 * north["value"] + 3 * south["value"]) / 5 == pytest.approx(
        metrics["scores"][0]["value"]
    )
    assert "By centre" in (tmp_path / "s" / "report.html").read_text()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_viewer_works_in_a_narrow_browser(ring_model, tmp_path):
    """The probe joins the page's own script, so both must pass the page's security policy."""
    page = (ring_model / "report.html").read_text()
    digest = base64.b64encode(hashlib.sha256(PROBE.encode()).digest()).decode()
    page = page.replace("script-src ", f"script-src 'sha256-{digest}' ")
    (tmp_path / "page.html").write_text(
        page.replace("</body>", f'<script type="module">{PROBE}</script>')
    )
    flags = "headless no-sandbox disable-gpu disable-background-networking disable-component-update"
    flags += f" no-first-run dump-dom window-size=400,800 user-data-dir={tmp_path / 'profile'}"
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert found == {"moved": 1, "slice": "2", "truth": False, "overflows": False}


def test_a_verdicts_interval_is_set_apart(tmp_path):
    Page("t", "a (b): 0.5 (0.4 to 0.6)\nc: 1", "", []).write(tmp_path / "page.html")
    lines = re.findall('class="verdict">(.*)</p>', (tmp_path / "page.html").read_text())
    assert lines == ["a (b): 0.5 <span>(0.4 to 0.6)</span>", "c: 1"]
