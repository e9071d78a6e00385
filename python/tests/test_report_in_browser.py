"""A trace's text reaches report.html, so the page is checked as a browser sees it."""

import csv
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import stacksim

HOSTILE_ACTIVITIES = ["</text></svg><script>ran=1</script>", "\"'><img src=x onerror=ran=1>&amp;"]
LABEL_FAULTS_SCRIPT = Path(__file__).with_name("label_faults.js").read_text()


@pytest.fixture
def page(request):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        refuse = pytest.fail if request.config.getoption("--require-browser") else pytest.skip
        refuse("there is no chromium on PATH, so the reports were not checked in a browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        # The page's own policy would block an injected script, and so hide a fault in escaping.
        yield browser.new_page(bypass_csp=True, offline=True)
        browser.close()


@pytest.fixture
def reports(tmp_path):
    activities = [*HOSTILE_ACTIVITIES, "log"]
    with (tmp_path / "trace.csv").open("w", newline="") as file:
        rows = [
            [index / 50, "read" if index % 4 else "write", index**2 % 997 << 20, 65536, activities[index % 3]]
            for index in range(3000)
        ]
        csv.writer(file).writerows([["time", "op", "offset", "size", "activity"], *rows])
    scenario = {
        "stack": ["cache", "hdd"],
        "workload": {"trace": tmp_path / "trace.csv"},
        "layers": {
            "cache": {"size": "4 MB", "flash": "ssd", "price_per_gb": 5},
            "ssd": {"capacity": "1 GB", "price_per_gb": 0.8},
            "hdd": {"price": 100},
        },
        "sweep": {"layers.cache.size": ["4 MB", "16 MB", "64 MB"], "layers.ssd.capacity": [0, "1 GB"]},
        "study": {"metrics": [f"workload.latency.by_activity.{name}.mean_s" for name in HOSTILE_ACTIVITIES]},
    }
    stacksim.run(scenario, out=tmp_path / "run")
    stacksim.sweep(scenario, out=tmp_path / "sweep")
    return {kind: tmp_path / kind / "report.html" for kind in ["run", "sweep"]}


def test_text_stays_text_and_labels_stay_readable(page, reports):
    label_faults = []
    for kind, report in reports.items():
        page.goto(report.as_uri())
        assert page.evaluate("window.ran") is None
        assert page.locator("script, img").count() == 0
        tables = " ".join(page.locator("table").all_inner_texts())
        assert all(activity in tables for activity in HOSTILE_ACTIVITIES)
        assert page.locator("svg text").count() > 0
        label_faults += [f"{kind}, {fault}" for fault in page.evaluate(LABEL_FAULTS_SCRIPT)]
    assert not label_faults, "\n".join(label_faults)


def test_a_purchase_leads_with_its_recommendation_and_fits_on_paper(page, tmp_path):
    drives = {"fast but dear": ("1 ms", 900), "good enough": ("3 ms", 300), "too slow": ("8 ms", 100)}
    scenario = {
        "stack": ["ideal"],
        "workload": {"generator": "synthetic", "warmup": 0, "requests": 100},
        "designs": {name: {"layers": {"ideal": {"latency": own[0], "price": own[1]}}} for name, own in drives.items()},
        "study": {"require": ["workload.latency.read.p99_s < 5 ms"]},
    }
    stacksim.sweep(scenario, out=tmp_path)
    page.emulate_media(media="print")
    # The width of A4 within its margins.
    page.set_viewport_size({"width": 700, "height": 1000})
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert text.index("good enough") < min(text.index("too slow"), text.index("fast but dear"))
    assert all(name in " ".join(page.locator("svg text").all_text_contents()) for name in drives)
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert not page.evaluate(LABEL_FAULTS_SCRIPT)
